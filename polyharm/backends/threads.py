"""Worker threads for NumPy, and the one guard on BLAS's process-wide thread limit."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_inside_map = ContextVar("inside_map", default=False)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasGuard:
    """Holds BLAS to one thread while any caller is inside, and lends its threads to `parallel_map`.

    NumPy and SciPy each bundle a BLAS, and the idle threads of one spin against the other.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limits: list[int] = []

    def __enter__(self) -> int:
        with self._lock:
            if self._callers == 0:
                self._limits = [library.get_num_threads() for library in _blas_libraries()]
                self._apply([1] * len(self._limits))
            self._callers += 1
            return min(self._limits, default=1)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._apply(self._limits)

    @staticmethod
    def _apply(limits: list[int]) -> None:
        for library, limit in zip(_blas_libraries(), limits, strict=True):
            library.set_num_threads(limit)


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
