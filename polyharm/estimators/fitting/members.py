"""The mini-batch candidate: the mean of a cascade for each fold, trained side by side."""

import math
from dataclasses import replace

import numpy as np

from ..data.splits import Folds
from ..data.targets import usual_scale
from .candidate import Candidate, Member
from .mini_batches import Findings, MiniBatches, Trained, best_so_far
from .one_cascade import give_up
from .task import Task


def mini_batch_candidate(task: Task, folds: Folds) -> Candidate:
    """The mean of cascades that share one set of pilots. Ctrl-C raises a `FitInterrupted`, with the best one so far."""
    task = task.with_config(effort=task.config.effort * min(1, 2 / folds.n_folds))
    findings = MiniBatches(task, folds.training(0), folds.validation(0)).explore()
    if findings.interrupted:
        give_up(task, folds.only(0), best_so_far(findings.pilots))
    members = _Members(task, folds, findings).trained()

    scale = 1.0 if task.targets.classes is None else usual_scale(members[0].optimizer.loss)
    terms = [member.term for member in members]
    held_out = scale * folds.predictions(lambda fold, rows: terms[fold].outputs(rows, terms[fold].dtype))
    if scale != 1 or len(terms) > 1:
        terms = [term.remixed(np.eye(task.n_outputs) * scale / len(terms)) for term in terms]
    first = members[0]
    settings = first.reported_settings() | {"members": len(members)}
    member = Member(terms[0].function, 0, first.result.state.step)
    return Candidate(tuple(terms), held_out, settings, first.result.history, "mini_batches", member)


class _Members:
    """Trains a cascade for each fold. Ctrl-C reaches only one thread, so the others are told at their epoch's end."""

    def __init__(self, task: Task, folds: Folds, findings: Findings) -> None:
        self._task, self._folds, self._findings = task, folds, findings
        self._done: dict[int, Trained] = {}
        self._interrupted = False
        # Processes must take their steps in one order, and a user's limit is for all that runs at once.
        alone = task.data.processes.size == 1
        self._side_by_side = alone and task.config.memory_limit is None

    def trained(self) -> list[Trained]:
        folds, backend = self._folds, self._task.backend
        try:
            if self._side_by_side:
                backend.map(self._train, range(folds.n_folds), cost=math.inf)
            else:
                for fold in range(folds.n_folds):
                    self._train(fold)
        except KeyboardInterrupt:
            self._interrupted = True
            self._give_up_if_any_is_usable()
            raise
        return [self._done[fold] for fold in range(folds.n_folds)]

    def _train(self, fold: int) -> None:
        task = self._task.with_config(seed=self._task.config.seed + fold)
        if fold:
            task = task.with_own_checkpoint(f"member{fold}")
        if self._side_by_side:
            task = task.with_config(memory_limit=task.backend.memory_limit // self._folds.n_folds)
        stages = MiniBatches(task, self._folds.training(fold), self._folds.validation(fold))
        trained = stages.final(self._findings, [self._stop_if_interrupted])
        self._done[fold] = trained
        if trained.interrupted:
            self._interrupted = True
            raise KeyboardInterrupt

    def _stop_if_interrupted(self, _: object) -> None:
        if self._interrupted:
            raise KeyboardInterrupt

    def _give_up_if_any_is_usable(self) -> None:
        runs = [(0, pilot) for pilot in self._findings.pilots] + list(self._done.items())
        if runs:
            fold, best = min(runs, key=lambda pair: pair[1].result.best_score)
            best = replace(best, result=replace(best.result, stopped="interrupted"))
            give_up(self._task, self._folds.only(fold), best)
