"""Worker threads for NumPy, and the one guard on BLAS's process-wide thread limit."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_inside_map = ContextVar("inside_map", default=False)


@cache
def _blas_libraries() -> tuple[list[Any], list[Any]]:
    """Those whose limit holds for the whole process, and those that keep one for each thread."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    per_thread = [
        lib for lib in libraries if lib.internal_api == "mkl" or lib.info().get("threading_layer") == "openmp"
    ]
    return [library for library in libraries if library not in per_thread], per_thread


def _swap_limits(libraries: list[Any], limits: list[int]) -> list[int]:
    """Set the libraries' limits, and return the old ones."""
    old = [library.get_num_threads() for library in libraries]
    if old != limits:
        # threadpoolctl ignores all threads but one, and our last caller to leave may not be the first that came.
        OpenBLASController.clear_controlling_thread(force=True)
        for library, limit in zip(libraries, limits, strict=True):
            library.set_num_threads(limit)
        OpenBLASController.clear_controlling_thread()
    return old


class _ThisThread(threading.local):
    depth = 0
    limits: list[int]


class _BlasGuard:
    """Holds BLAS to one thread while any caller is inside, and lends its threads to `parallel_map`.

    NumPy and SciPy each bundle a BLAS, and the idle threads of one spin against the other.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_inside = 0
        self._limits: list[int] = []
        self._mine = _ThisThread()

    def __enter__(self) -> int:
        (shared, own), mine = _blas_libraries(), self._mine
        if mine.depth == 0:
            with self._lock:
                mine.limits = _swap_limits(own, [1] * len(own))
                if self._threads_inside == 0:
                    self._limits = _swap_limits(shared, [1] * len(shared))
                self._threads_inside += 1
        mine.depth += 1
        return min(self._limits + mine.limits, default=1)

    def __exit__(self, *exception: object) -> None:
        (shared, own), mine = _blas_libraries(), self._mine
        mine.depth -= 1
        if mine.depth == 0:
            with self._lock:
                _swap_limits(own, mine.limits)
                self._threads_inside -= 1
                if self._threads_inside == 0:
                    _swap_limits(shared, self._limits)


single_threaded_blas = _BlasGuard()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="polyharm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def parallel_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map on as many threads as BLAS was allowed. A nested call runs on its caller's thread."""
    if _inside_map.get():
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = list(enumerate(items))[::-1]

    def work() -> None:
        _inside_map.set(True)
        try:
            with single_threaded_blas:
                while True:
                    try:
                        position, item = pending.pop()
                    except IndexError:
                        return
                    results[position] = function(item)
        finally:
            pending.clear()  # after a failure or Ctrl-C, the others stop too

    with single_threaded_blas as threads:
        helpers = [_pool().submit(copy_context().run, work) for _ in range(min(threads, len(items)) - 1)]
        try:
            copy_context().run(work)
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
    for helper in started:
        helper.result()
    return results
