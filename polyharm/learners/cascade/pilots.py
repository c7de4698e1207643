"""Short runs on an octahedron, which choose a cascade's scaling, loss and α on the held-out rows.

They show whether ramps help, which inputs matter and how noisy the targets are. The final
cascade's points are then placed in the metric of the inputs that matter.
"""

from functools import partial

import numpy as np

from ...data.splits import Folds
from ...data.targets import usual_scale
from ...uncertainty.probabilities import fit_logits
from ..jobs import run_jobs
from . import defaults
from .member import Member
from .trained import Start, Trained

_RELEVANCE_ROWS = 2000
_LEAST_EFFORT_FOR_LOSSES = 0.5


def explore(member: Member, folds: Folds) -> Start:
    """What the pilots choose. The member is that of the only one of the `folds`."""
    scalings = member.scalings()
    first = member.first_guess(scalings[0])
    if not member.validation or first.scaling.projects:
        return first
    pilots = _Pilots(member, folds)
    best = pilots.best_of([first._replace(scaling=scaling) for scaling in scalings])
    if _chooses_loss(member) and member.task.config.effort >= _LEAST_EFFORT_FOR_LOSSES:
        best = pilots.best_of([member.first_guess(best.scaling)._replace(loss=defaults.OTHER_CLASS_LOSS)])
    member = member.with_loss(best.loss)
    ratio = defaults.ratio_for(best.result.best_score / _trivial_loss(member), member.task.n_outputs)
    scaling = best.scaling if member.task.config.scaling == "none" else best.scaling.mixed(_relevance(member, best))
    return Start(scaling, best.loss, ratio, first.norm)


class _Pilots:
    def __init__(self, member: Member, folds: Folds) -> None:
        self._member, self._folds = member, folds
        self.runs: list[Trained] = []
        self._scores: list[float] = []

    def best_of(self, starts: list[Start]) -> Trained:
        """Run more pilots, and return the best of all so far."""
        runs = run_jobs(self._member.task, [partial(self._member.pilot, start) for start in starts])
        self.runs += runs
        self._scores += map(self._score, runs)
        return self.runs[self._folds.agreed(int(np.argmin(self._scores)))]

    def _score(self, pilot: Trained) -> float:
        """Losses of different kinds are compared by the log loss after calibration."""
        score, term = pilot.result.best_score, pilot.term
        if _chooses_loss(self._member):
            outputs = self._folds.predictions(lambda _, rows: term.outputs(rows, term.dtype))
            score = fit_logits([outputs * usual_scale(pilot.loss)], self._folds).loss
        return score * defaults.ramp_margin(len(pilot.scaling.ramp_columns))


def _chooses_loss(member: Member) -> bool:
    return member.task.targets.classes is not None and member.task.config.loss is None


def _trivial_loss(member: Member) -> float:
    """The loss of the best constant, roughly."""
    xp, targets = member.task.backend.xp, member.sample.targets
    constant = xp.zeros_like(targets) + member.task.targets.constant_for(xp, xp.mean(targets, axis=0))
    return float(xp.sum(member.task.targets.loss.evaluate(xp, constant, targets).value)) / targets.shape[0] + 1e-12


def _relevance(member: Member, pilot: Trained) -> np.ndarray:
    """A factor for each of the pilot's inputs: the root mean square of its outputs' gradient by it."""
    backend, cascade, rows = member.task.backend, pilot.result.cascade, member.sample.rows
    rows = rows[: min(_RELEVANCE_ROWS, rows.shape[0]), :]
    outputs, pullback = cascade.vjp(pilot.scaling.apply(rows, backend, cascade.dtype))
    # Random signs sum the outputs' squared gradients, on average, in one pass.
    gradients = pullback(np.random.default_rng(member.task.config.seed).choice([-1.0, 1.0], outputs.shape))
    squares = backend.to_host(backend.xp.mean(gradients * gradients, axis=0)).astype(np.float64)
    return np.sqrt(squares / (squares.mean() + 1e-300) + 1e-3)
