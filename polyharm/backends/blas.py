"""Holding BLAS to one thread, so that our own threads can have the cores.

NumPy and SciPy each bundle a BLAS, and the idle threads of one spin against the other.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from .override import Override


class _Libraries(NamedTuple):
    """The BLAS libraries in this process, by whom their limit holds for."""

    process_wide: list[LibController]
    per_thread: list[LibController]


@cache
def _libraries() -> _Libraries:
    libraries = _Libraries([], [])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if library.internal_api == "mkl" or library.info().get("threading_layer") == "openmp":
            libraries.per_thread.append(library)
        else:
            libraries.process_wide.append(library)
    return libraries


def _limits_above_one(libraries: list[LibController]) -> dict[LibController, int]:
    limits = {library: library.get_num_threads() for library in libraries}
    return {library: limit for library, limit in limits.items() if limit > 1}


class _ProcessWideLimit(Override):
    """threadpoolctl lets only one thread at a time set OpenBLAS's limit, and ignores the others.

    We take that control to set our limit, and give it up at once. If another thread has it when we leave, that thread
    opened a `threadpool_limits` block in the meantime. Its block will put our 1 back, so we restore after it ends.
    """

    def read(self) -> dict[LibController, int]:
        return _limits_above_one(_libraries().process_wide)

    def apply(self, original: dict[LibController, int]) -> None:
        if not original:
            return
        OpenBLASController.clear_controlling_thread(force=True)
        for library in original:
            library.set_num_threads(1)
        OpenBLASController.clear_controlling_thread()

    def restore(self, original: dict[LibController, int]) -> bool:
        if not original:
            return True
        restored = [self._restore_one(library, limit) for library, limit in original.items()]
        OpenBLASController.clear_controlling_thread()
        return all(restored)

    @staticmethod
    def _restore_one(library: LibController, limit: int) -> bool:
        """Returns whether we have control. The only way to ask is to change the limit, and see if that worked."""
        found = library.get_num_threads()
        if found == 1:
            library.set_num_threads(limit)
            return library.get_num_threads() != 1
        # Someone has chosen a limit since we set ours, and it stands.
        library.set_num_threads(1)
        in_control = library.get_num_threads() == 1
        library.set_num_threads(found)
        return in_control


_process_wide_limit = _ProcessWideLimit()
# What the libraries with a limit for each thread allowed this one, before we held them.
_own_allowance = ContextVar("own_allowance", default=1)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The context in which BLAS runs on its caller's thread alone."""
    own_limits = _limits_above_one(_libraries().per_thread)
    with _process_wide_limit.held():
        if not own_limits:
            yield
            return
        token = _own_allowance.set(min(own_limits.values()))
        to_restore = {}
        try:
            for library, limit in own_limits.items():
                # MKL returns the thread's own limit, which is 0 if it has none and follows the process's.
                replaced = library.set_num_threads(1)
                to_restore[library] = replaced if library.internal_api == "mkl" else limit
            yield
        finally:
            for library, limit in to_restore.items():
                library.set_num_threads(limit)
            _own_allowance.reset(token)


def single_threaded_host_blas() -> AbstractContextManager[Any]:
    """Holds only the libraries with threads of their own, as NumPy's and SciPy's have. torch's use OpenMP."""
    return _process_wide_limit.held()


def spare_threads() -> int:
    """Inside `single_threaded_blas`, the number of threads that BLAS would have run on."""
    libraries, limits = _libraries(), _process_wide_limit.original
    if _process_wide_limit.postponed:  # another thread's limit is in force, so BLAS is not held
        return 1
    allowances = [limits.get(library, 1) for library in libraries.process_wide]
    if libraries.per_thread:
        allowances.append(_own_allowance.get())
    return min(allowances) if allowances else _threads_of_the_environment()


def _threads_of_the_environment() -> int:
    """For a BLAS that threadpoolctl can't see, as Apple's Accelerate."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return max(1, int(asked)) if asked.isdecimal() else os.cpu_count() or 1
