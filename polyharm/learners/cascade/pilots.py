"""Short runs on an octahedron, which choose a cascade's scaling, loss and α on the held-out rows.

They show whether ramps help, where the targets jump, which inputs matter and how noisy the targets are. The final
cascade's points are then placed in the metric of the inputs that matter.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.splits import Folds
from ...data.targets import usual_scale
from ...features import fit_scaling
from ...features.steps import find_steps, with_steps
from ...uncertainty.probabilities import fit_logits
from . import defaults
from .member import MiniBatches
from ...estimators.fitting.side_by_side import SideBySide
from .trained import Start, Trained

_RELEVANCE_ROWS = 2000
# Steps are looked for on up to this many rows, and this many numbers, along up to this many columns.
_STEP_ROWS, _STEP_NUMBERS, _MOST_STEP_COLUMNS = 40_000, 2**22, 100
_STEP_WEIGHT = 0.35
_LEAST_EFFORT_FOR_VARIANTS = 0.5


class Findings(NamedTuple):
    """What the pilots chose, and their runs. After Ctrl-C there is no choice."""

    start: Start | None
    pilots: list[Trained]


def explore(stages: MiniBatches, folds: Folds) -> Findings:
    """Run the pilots. The `stages` are those of the only one of the `folds`."""
    scalings = stages.scalings()
    first = stages.first_guess(scalings[0])
    if not stages.validation or first.scaling.projects:
        return Findings(first, [])
    pilots = _Pilots(stages, folds)
    try:
        best = pilots.best_of([first._replace(scaling=scaling) for scaling in scalings])
        best = pilots.best_of(_variants(stages, best))
    except KeyboardInterrupt:
        return Findings(None, pilots.runs)
    stages = stages.with_loss(best.loss)
    ratio = defaults.ratio_for(best.result.best_score / _trivial_loss(stages), stages.task.n_outputs)
    scaling = best.scaling if stages.task.config.scaling == "none" else best.scaling.mixed(_relevance(stages, best))
    return Findings(Start(scaling, best.loss, ratio, first.norm), pilots.runs)


class _Pilots:
    def __init__(self, stages: MiniBatches, folds: Folds) -> None:
        self._stages, self._folds = stages, folds
        self.runs: list[Trained] = []
        self._scores: list[float] = []

    def best_of(self, starts: list[Start]) -> Trained:
        """Run more pilots, and return the best of all so far."""
        if starts:
            batch = SideBySide([(self._stages, partial(MiniBatches.pilot, start=start)) for start in starts])
            self.runs += batch.in_order()
            if batch.interrupted:
                raise KeyboardInterrupt
            self._scores += map(self._score, batch.in_order())
        return self.runs[self._folds.agreed(int(np.argmin(self._scores)))]

    def _score(self, pilot: Trained) -> float:
        """Losses of different kinds are compared by the log loss after calibration."""
        score, term = pilot.result.best_score, pilot.term
        if _chooses_loss(self._stages):
            outputs = self._folds.predictions(lambda _, rows: term.outputs(rows, term.dtype))
            score = fit_logits([outputs * usual_scale(pilot.loss)], self._folds).loss
        return score * defaults.ramp_margin(len(pilot.scaling.ramp_columns))


def _chooses_loss(stages: MiniBatches) -> bool:
    return stages.task.targets.classes is not None and stages.task.config.loss is None


def _variants(stages: MiniBatches, best: Trained) -> list[Start]:
    """The best pilot's start with sharp ramps where its errors jump, and with another loss."""
    if stages.task.config.effort < _LEAST_EFFORT_FOR_VARIANTS:
        return []
    start = stages.first_guess(best.scaling)
    variants = []
    if stages.task.config.scaling in (None, "ramps"):
        variants += _with_steps(stages, best, start)
    if _chooses_loss(stages):
        variants.append((variants[0] if variants else start)._replace(loss=defaults.OTHER_CLASS_LOSS))
    return variants


def _with_steps(stages: MiniBatches, pilot: Trained, start: Start) -> list[Start]:
    backend, data, config, term = stages.task.backend, stages.training, stages.task.config, pilot.term
    quantiles = fit_scaling.column_quantiles(backend, stages.sample.rows)
    columns = np.flatnonzero(np.count_nonzero(np.diff(quantiles, axis=0), axis=0) > 1)
    if not 0 < len(columns) <= _MOST_STEP_COLUMNS:
        return []
    most_rows = min(_STEP_ROWS, _STEP_NUMBERS // max(data.X.shape[1], 8 * term.n_outputs))
    rows, y = data.sample(most_rows, np.random.default_rng(config.seed))
    outputs = term.outputs_in_chunks(rows)
    errors = pilot.loss.evaluate(backend.xp, outputs, backend.asarray(data.encode(y), term.dtype)).gradient
    steps = data.agreed(find_steps(backend, rows, errors, columns))
    if not steps:
        return []
    # The pilot's factor for a column is the unit that its ramps' factors are in.
    scaling = with_steps(start.scaling, steps, _STEP_WEIGHT * float(start.scaling.mix[0]))
    return [start._replace(scaling=fit_scaling.centred(scaling, backend, stages.sample.rows, config.dtype)[0])]


def _trivial_loss(stages: MiniBatches) -> float:
    """The loss of the best constant, roughly."""
    xp, targets = stages.task.backend.xp, stages.sample.targets
    constant = xp.zeros_like(targets) + stages.task.targets.constant_for(xp, xp.mean(targets, axis=0))
    return float(xp.sum(stages.task.targets.loss.evaluate(xp, constant, targets).value)) / targets.shape[0] + 1e-12


def _relevance(stages: MiniBatches, pilot: Trained) -> np.ndarray:
    """A factor for each of the pilot's inputs: the root mean square of its outputs' gradient by it."""
    backend, cascade, rows = stages.task.backend, pilot.result.cascade, stages.sample.rows
    rows = rows[: min(_RELEVANCE_ROWS, rows.shape[0]), :]
    outputs, pullback = cascade.vjp(pilot.scaling.apply(rows, backend, cascade.dtype))
    # Random signs sum the outputs' squared gradients, on average, in one pass.
    gradients = pullback(np.random.default_rng(stages.task.config.seed).choice([-1.0, 1.0], outputs.shape))
    squares = backend.to_host(backend.xp.mean(gradients * gradients, axis=0)).astype(np.float64)
    return np.sqrt(squares / (squares.mean() + 1e-300) + 1e-3)
