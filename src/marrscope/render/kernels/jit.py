"""Numba decorators, type aliases and float32 constants for compiled code.

A primitive computes one vertex, triangle or pixel. It allocates nothing, so `cuda_launcher` can compile the same
function for a GPU. A kernel is a CPU loop over primitives.

Numba invalidates a cached kernel only when the kernel's own file changes. After editing a primitive, delete the
`*.nbi` and `*.nbc` files in `__pycache__`.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Array = np.ndarray
Real = Any  # float32 in compiled code
Vector = tuple[Real, Real, Real]
Triangle = tuple[Vector, Vector, Vector]

# A Python literal is float64, and would promote the whole expression to float64.
ZERO: Real = np.float32(0)
HALF: Real = np.float32(0.5)
ONE: Real = np.float32(1)
EPSILON: Real = np.float32(1e-30)
UINT8_MAX: Real = np.float32(255)

# With Numba's runtime disabled (`_nrt`), passing an array to a primitive costs no atomic reference count.
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compile_primitive(function: Callable[..., Any]) -> Any:
    """Compile `function` lazily for inlining into kernels. The result cannot be called from Python."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_JIT_OPTIONS)(function)


def compile_inexact_primitive(function: Callable[..., Any]) -> Any:
    """As `compile_primitive`, but the compiler may reorder and fuse the arithmetic of `function`, and of no caller."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_JIT_OPTIONS)(
        function
    )


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` lazily as a CPU kernel that releases the GIL and is cached on disk."""
    return numba.njit(cache=True, **_JIT_OPTIONS)(function)
