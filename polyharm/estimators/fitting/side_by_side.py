"""Runs several trainings on threads. Ctrl-C reaches only one thread, so the others are told at their epoch's end."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from .mini_batches import MiniBatches
from .trained import Trained

#: A run's stages, and what to do with them.
Job = tuple[MiniBatches, Callable[[MiniBatches], Trained]]


class SideBySide:
    """Its results don't depend on the number of threads.

    Attributes:
        runs: By the jobs' numbers. After Ctrl-C, those that had begun.
        interrupted: Whether there was a Ctrl-C.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.runs: dict[int, Trained] = {}
        self.interrupted = False
        self._jobs, task = jobs, jobs[0][0].task
        # Processes must take their steps in one order, and a user's limit is for all that runs at once.
        self._at_once = task.data.processes.size == 1 and task.config.memory_limit is None
        try:
            if self._at_once:
                task.backend.map(self._run, range(len(jobs)), cost=math.inf)
            else:
                for number in range(len(jobs)):
                    self._run(number)
        except KeyboardInterrupt:
            self.interrupted = True

    def in_order(self) -> list[Trained]:
        """The runs, in the order of their jobs."""
        return [self.runs[number] for number in sorted(self.runs)]

    def _run(self, number: int) -> None:
        stages, train = self._jobs[number]
        task = stages.task
        if self._at_once:
            task = task.with_config(memory_limit=task.backend.memory_limit // len(self._jobs))
        self.runs[number] = train(replace(stages, task=task, callbacks=(self._stop_if_interrupted,)))
        if self.runs[number].interrupted:
            self.interrupted = True
            raise KeyboardInterrupt

    def _stop_if_interrupted(self, _: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
