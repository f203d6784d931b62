"""Numba kernels: primitives shared by both devices, and the CPU and CUDA backends that loop over them.

The names exported here are for row kernels outside the renderer; see `marrscope.render.run_row_kernel`.
"""

from marrscope.render.kernels.jit import ONE, UINT8_MAX, ZERO, Array, Real, Vector, compile_kernel, compile_primitive
from marrscope.render.kernels.vector_math import (
    add_scaled,
    add_scaled_to_sum,
    add_to_sum,
    blend_vectors,
    clamp_value,
    cross_vectors,
    dot_vectors,
    get_sign,
    load_vector,
    normalize_vector,
    scale_vector,
    store_vector,
)

__all__ = [
    "ONE",
    "UINT8_MAX",
    "ZERO",
    "Array",
    "Real",
    "Vector",
    "add_scaled",
    "add_scaled_to_sum",
    "add_to_sum",
    "blend_vectors",
    "clamp_value",
    "compile_kernel",
    "compile_primitive",
    "cross_vectors",
    "dot_vectors",
    "get_sign",
    "load_vector",
    "normalize_vector",
    "scale_vector",
    "store_vector",
]
