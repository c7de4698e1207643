"""The real CuPy wheel, running on a CPU with two pretend GPUs.

CuPy's arrays, dtype rules, generated kernels, `fuse`, memory pool and linear algebra wrappers are its own.
What lies below them is replaced:

    runtime.py      the CUDA runtime and driver, on memory.py's devices
    kernels.py      the CUDA compiler, by g++ and the sources in native/
    cublas.py       cuBLAS, by NumPy and SciPy
    cusolver.py     cuSOLVER, likewise
    routines.py     sorting, FFTs and random numbers, which the wheel holds as GPU machine code

Everything runs at once and in order, so this shows nothing about speed or races between streams.
It relies on CuPy's private names, which is why the version is pinned. It needs Linux and g++.
"""

import os
import sys

from .counters import Counts, counting

__all__ = ["Counts", "counting", "install"]


def install():
    """Put the replacements in place, for the rest of the process. Call it before anything imports CuPy."""
    if "cupy" in sys.modules:
        raise RuntimeError("CuPy is already imported, and has bound itself to the real CUDA runtime.")
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is GPU machine code too

    from . import cublas, cusolver, kernels, routines, runtime

    runtime.install()
    cublas.install()
    cusolver.install()
    # The rest import CuPy itself, which looks up all of the above.
    kernels.install()
    routines.install()
    runtime.limit_memory()
