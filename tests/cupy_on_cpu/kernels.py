"""Builds the CUDA C that CuPy generates with g++, and runs it.

What is built is kept in build/cupy_on_cpu/, since a kernel takes a fraction of a second and the tests use many.
"""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from .counters import count_launch

NATIVE = Path(__file__).parent / "native"
CUPY_HEADERS = Path(find_spec("cupy").origin).parent / "_core" / "include"
FLAGS = [
    *["-std=c++17", "-O1", "-fPIC", "-pipe", "-fno-exceptions", "-fcf-protection=none"],
    *["-w", "-fpermissive", "-fno-strict-aliasing"],  # CUDA's compiler is laxer than g++
    *[f"-I{NATIVE}", f"-I{CUPY_HEADERS}"],
]


class Kernel(NamedTuple):
    name: str
    entry: Callable
    #: Whether it needs its real threads. Any other is a loop with the grid's stride, which one thread can do.
    needs_threads: bool


#: The name of each kernel that CuPy has generated so far, by its source.
SOURCES = {}
_kernels = [None]  # by their numbers, which CuPy takes for pointers, so none is 0


def _digest(*texts):
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]


@cache
def _folder():
    """Where to build. A change to the native sources, the flags or CuPy starts a new folder."""
    import cupy

    sources = [path.read_text(encoding="utf-8") for path in sorted(NATIVE.rglob("*.*"))]
    folder = Path(__file__).parents[2] / "build" / "cupy_on_cpu" / _digest(cupy.__version__, *FLAGS[:-2], *sources)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _build(name, *arguments, source=None):
    """Run g++ to make the file `name`, unless it is there. Several processes may do so at once."""
    path = _folder() / name
    if not path.exists():
        unfinished = _folder() / f"unfinished-{os.getpid()}"
        command = ["g++", *FLAGS, *arguments, "-o", unfinished]
        finished = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
        if finished.returncode:
            raise RuntimeError(f"g++ could not build {name}:\n{finished.stderr[:3000]}\n{source or ''}")
        unfinished.replace(path)
    return path


@cache
def _scheduler():
    path = _build("scheduler.so", "-O2", "-U_FORTIFY_SOURCE", "-shared", NATIVE / "scheduler.cpp")
    # PyDLL keeps the interpreter lock, which guards the scheduler's globals.
    scheduler = ctypes.PyDLL(str(path), mode=ctypes.RTLD_GLOBAL)
    sizes = ctypes.c_uint * 3
    scheduler.run_kernel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, sizes, sizes]
    scheduler.run_kernel.restype = None
    return scheduler


def _compile(source, *_options, **_keywords):
    """Stands in for CuPy's call to NVRTC."""
    import cupy

    name = re.search(r"__global__\s+void\s+(\w+)", source)[1]
    SOURCES[source] = name
    # Shared memory whose size is given at the launch becomes an array of the most that CUDA allows.
    source = re.sub(r"extern __shared__ (.*?) (\w+)\[\]", r"__shared__ \1 \2[49152 / sizeof(\1)]", source)
    source += f'\nextern "C" void entry(void** arguments) {{ call_with(&{name}, arguments); }}\n'

    _scheduler()
    header = _build("cuda.h.gch", "-x", "c++-header", NATIVE / "cuda.h").with_suffix("")
    options = ["-include", header, "-shared", "-nostdlib", "-x", "c++", "-", "-lgcc"]
    path = _build(f"{name[:40]}-{_digest(source)}.so", *options, source=source)
    # A kernel that returns from inside its loop counts on a thread for each element, as searchsorted's does.
    needs_threads = re.search(r"threadIdx|blockIdx|__sync|__shfl|\breturn;", source) is not None
    _kernels.append(Kernel(name, ctypes.CDLL(str(path)).entry, needs_threads))

    module = cupy.cuda.function.Module()
    module.load(str(len(_kernels) - 1).encode())
    return module


def launch(number, grid_x, grid_y, grid_z, block_x, block_y, block_z, _shared_bytes, _stream, arguments):
    kernel = _kernels[number]
    count_launch(kernel.name)
    sizes = ctypes.c_uint * 3
    if kernel.needs_threads:
        grid, block = sizes(grid_x, grid_y, grid_z), sizes(block_x, block_y, block_z)
    else:
        grid = block = sizes(1, 1, 1)
    _scheduler().run_kernel(kernel.entry, arguments, grid, block)


def install():
    import cupy

    if shutil.which("g++") is None:
        raise RuntimeError("Running CuPy on a CPU needs g++.")
    cupy.cuda.compiler._compile_module_with_cache = _compile
