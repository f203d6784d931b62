"""Process-wide settings for speed. Only the command line applies them: a library must not change its host process."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# OpenMP's default of 300,000 keeps an idle thread on a core that the working thread needs, if another program runs.
OPENMP_SPIN_COUNT = 1000
# Below these sizes glibc keeps freed activations, which otherwise cause page faults again in every batch.
MMAP_THRESHOLD_BYTES = 2**27
TRIM_THRESHOLD_BYTES = 2**29
# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def tune_process() -> None:
    """Limit OpenMP's busy waiting and the allocator's page faults. Call it before torch is imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(OPENMP_SPIN_COUNT))
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable garbage collection within the context, and exempt the objects that exist at its end from later ones.

    Importing torch and matplotlib creates about a million long-lived objects, which every collection would traverse.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
