"""The one executor of a fit's jobs. Their results don't depend on where they run, or on how many run at once."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from threading import Event

from joblib import Parallel, delayed, effective_n_jobs

from ..backends import Backend
from .task import Task

# Under a `memory_limit`, jobs run side by side only if each can have this many bytes.
_LEAST_SHARE = 2**28
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def run_jobs[Result](task: Task, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results of picklable jobs: from the backend's threads, or with `n_jobs` from joblib's workers."""
    at_once, results = _jobs_at_once(task, len(jobs)), []
    for start in range(0, len(jobs), at_once):
        results += _side_by_side(task, jobs[start : start + at_once])
    return results


def with_share_of_memory(task: Task, n_jobs: int) -> Task:
    """The task for one of so many jobs. A memory limit is for all that runs at once."""
    limit = task.config.memory_limit or task.backend.memory_limit
    at_once = _jobs_at_once(task, n_jobs)
    return task if at_once == 1 else task.with_config(memory_limit=limit // at_once)


def stop_if_abandoned(_: object) -> None:
    """A callback for long jobs. Ctrl-C and failures reach only one thread, so the others must look."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise KeyboardInterrupt


def _jobs_at_once(task: Task, n_jobs: int) -> int:
    if task.data.processes.size > 1:  # they must all take their steps in one order
        return 1
    limit = task.config.memory_limit or task.backend.memory_limit
    return max(1, min(n_jobs, limit // _LEAST_SHARE))


def _side_by_side[Result](task: Task, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    n_jobs = task.config.n_jobs
    if len(jobs) == 1 or n_jobs == 1:
        return [job() for job in jobs]
    if n_jobs is None and effective_n_jobs(None) == 1:
        return _on_threads(task.backend, jobs)
    # joblib would map large arrays from a file, and a mapped array is read in another order and never cached.
    return Parallel(n_jobs, max_nbytes=None)(delayed(_in_scope)(task.backend, job) for job in jobs)


def _in_scope[Result](backend: Backend, job: Callable[[], Result]) -> Result:
    with backend.scope(own_threads=True):
        return job()


def _on_threads[Result](backend: Backend, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    abandoned, failures = Event(), []

    def run(job: Callable[[], Result]) -> Result:
        token = _abandoned.set(abandoned)
        try:
            return job()
        except BaseException as failure:
            failures.append(failure)
            abandoned.set()
            raise
        finally:
            _abandoned.reset(token)

    try:
        return backend.map(run, jobs, cost=math.inf)
    except BaseException as failure:
        raise (failures[0] if failures else failure) from None  # the others were only told to stop
