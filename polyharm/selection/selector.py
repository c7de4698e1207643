"""The selector. It alone compares candidates, decides what work is done, and handles failures and Ctrl-C."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gmean

from ..data.splits import Folds
from ..errors import TrainingInterrupted
from ..learners.candidate import Candidate, Findings
from ..learners.cascade.mini_batches import mean_of
from ..learners.cascade.trained import Unfinished
from ..learners.chain import built_on
from ..learners.learner import Brief, Learner
from ..learners.scores import relative_errors
from ..learners.spline import Finish
from ..learners.task import Task
from ..learners.training_set import TrainingSets
from .blend import blend

_log = logging.getLogger("polyharm")
# What a learner raises when its numbers or its memory give out. Anything else is the user's to see.
_FAILURES = (ArithmeticError, np.linalg.LinAlgError, MemoryError)
# A candidate with over this many times the least error can add nothing to a blend.
_NEAR = 2.0
# A model through the rows may have this share of the least error of any, and of that of a plane with noise.
_PRICE_OF_EXACTNESS, _GAIN_ON_A_PLANE = 1.12, 0.8


class Selection(NamedTuple):
    """The chosen blend, the folds that its held-out predictions are for, and the Ctrl-C that cut it short, if any."""

    model: Candidate
    folds: Folds
    interruption: KeyboardInterrupt | None = None


def select(learners: Sequence[Learner], task: Task, folds: Folds) -> Selection:
    """Run the most promising stage until none promises a gain, and blend the candidates."""
    selector = _Selector(Brief(task, folds, TrainingSets(task, folds)))
    try:
        selector.run(list(learners))
    except KeyboardInterrupt as interruption:
        return selector.after_ctrl_c(interruption)
    return Selection(selector.blended(), folds)


class _Selector:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._candidates: dict[str, Candidate] = {}

    def run(self, waiting: list[Learner]) -> None:
        task, failures = self._brief.task, []
        caught: tuple[type[Exception], ...] = (*_FAILURES, *task.backend.memory_errors)
        while waiting:
            promises = [learner.promise(self._brief) for learner in waiting]
            if min(promises) >= 1:
                break
            learner = waiting.pop(int(np.argmin(promises)))
            try:
                candidates, sequels = learner.learn(self._brief)
            except caught as failure:
                if task.data.processes.size > 1:  # the others would wait for this one
                    raise
                _log.info("A learner failed, and the fit goes on without it.", exc_info=True)
                failures.append(failure)
                continue
            self._admit(candidates)
            for candidate in candidates:
                _log.debug("%s: held-out error %s", candidate.name, self._brief.errors.get(candidate.name))
            waiting += sequels
        if not self._candidates:
            raise failures[0] if failures else ValueError("None of the learners can learn from constant columns.")

    def _admit(self, candidates: Sequence[Candidate]) -> None:
        brief, admitted, errors = self._brief, dict(self._candidates), dict(self._brief.errors)
        for candidate in candidates:
            if brief.folds.agreed(bool(np.isfinite(candidate.held_out).all())):
                admitted[candidate.name] = candidate
                errors[candidate.name] = relative_errors(brief.task, brief.folds, candidate.held_out)
        ranked = sorted(admitted.values(), key=lambda candidate: np.log(errors[candidate.name]).mean())
        findings = next((candidate.findings for candidate in ranked if candidate.findings), None)
        self._brief = replace(brief, errors=errors, leader=next(iter(ranked), None), findings=findings)
        self._candidates = admitted

    def blended(self) -> Candidate:
        """The best mean of the candidates so far."""
        brief, candidates = self._brief, list(self._candidates.values())
        findings = brief.findings
        is_exact = False
        if findings is not None and findings.is_exact:
            exact = self._through_the_rows(candidates)
            # A poor fit can't tell noise from detail, so the held-out rows must bear the exactness out.
            planes, error = [one for one in candidates if one.name == "linear"], self._least_error(exact)
            is_exact = error <= _PRICE_OF_EXACTNESS * self._least_error(candidates)
            is_exact &= error <= _GAIN_ON_A_PLANE * self._least_error(planes)
            candidates, findings = exact if is_exact else candidates, findings._replace(is_exact=is_exact)
        model = blend(candidates, brief.task, brief.folds, is_exact=is_exact)
        if findings is not None and not any("spline" in name or name == "patches" for name in model.settings["blend"]):
            findings = findings._replace(posteriors=list)  # a model is calibrated on a spline only if it holds one
        return replace(model, findings=findings, settings=self._settings_of(brief.findings) | model.settings)

    def _least_error(self, candidates: list[Candidate]) -> float:
        task, folds = self._brief.task, self._brief.folds
        return min((gmean(relative_errors(task, folds, one.held_out)) for one in candidates), default=np.inf)

    def _through_the_rows(self, candidates: list[Candidate]) -> list[Candidate]:
        """The candidates, each with a spline on top if it has none. Any other would make the blend miss exact rows."""
        finished = [one for one in candidates if not one.versions and (not one.findings or one.findings.is_exact)]
        for base in candidates:
            if f"{base.name}_and_spline" not in self._candidates and self._brief.lag_of(base.name) < _NEAR:
                finished += built_on(base, Finish(), self._brief)
        return finished

    def _settings_of(self, findings: Findings | None) -> dict[str, Any]:
        """What the best spline chose. It says whether the rows are exact, even if it is not in the blend."""
        return next((one.settings for one in self._candidates.values() if findings and one.findings is findings), {})

    def after_ctrl_c(self, interruption: KeyboardInterrupt) -> Selection:
        """The best model so far: the blend, or a member that was being trained if that is already better."""
        task, folds = self._brief.task, self._brief.folds
        if task.data.processes.size > 1:  # calibrating would wait for the others
            raise interruption
        options = []
        if self._candidates:
            options.append(Selection(self.blended(), folds, interruption))
        if isinstance(interruption, Unfinished):
            own = folds.only(interruption.fold)
            member = replace(mean_of("mini_batches", [interruption.run], task, own), findings=None)
            options.append(Selection(blend([member], task, own), own, TrainingInterrupted(interruption.result)))
        if not options:
            raise interruption
        return min(options, key=lambda one: relative_errors(task, one.folds, one.model.held_out).mean())
