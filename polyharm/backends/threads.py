"""Worker threads for NumPy.

ThreadPoolExecutor takes its locks in Python code, where Ctrl-C can leave them locked. A SimpleQueue and a plain lock
can't be left so.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from .blas import single_threaded_blas, spare_threads
from .heap import keep_room

_inside_map = ContextVar("inside_map", default=False)


class _Workers:
    """Threads that are started when first wanted, and then wait for jobs."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start with no threads, as a forked child does."""
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._count = 0

    def start(self, jobs: Sequence[Callable[[], None]]) -> None:
        while self._count < len(jobs):
            threading.Thread(target=self._serve, name="polyharm", daemon=True).start()
            self._count += 1
        for job in jobs:
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.forget)


class _Map:
    """One call of `parallel_map`. Each thread takes the next item until none is left."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.function = function
        self.pending = deque(enumerate(items))
        self.results: list[Any] = [None] * len(items)
        self.failures: list[BaseException] = []

    def work(self) -> None:
        _inside_map.set(True)
        keep_room()
        while True:
            try:
                position, item = self.pending.popleft()
            except IndexError:
                return
            self.results[position] = self.function(item)

    def help(self, busy: threading.Lock) -> None:
        """`work`, for a worker thread, which holds `busy` meanwhile."""
        with busy:
            if not self.pending:  # the caller may have returned already
                return
            try:
                with single_threaded_blas():
                    self.work()
            except BaseException as failure:
                self.failures.append(failure)
                self.pending.clear()


def parallel_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map on as many threads as BLAS was allowed. A nested call runs on its caller's thread."""
    if _inside_map.get():
        return [function(item) for item in items]
    call = _Map(function, items)
    with single_threaded_blas():
        helpers = min(spare_threads(), len(items)) - 1
        busy_locks = [threading.Lock() for _ in range(helpers)]
        try:
            _workers.start([partial(copy_context().run, call.help, busy) for busy in busy_locks])
            copy_context().run(call.work)
        finally:
            call.pending.clear()  # after a failure or Ctrl-C, the others stop too
            for busy in busy_locks:
                with busy:  # waits for the item that this helper is on
                    pass
    if call.failures:
        raise call.failures[0]
    return call.results
