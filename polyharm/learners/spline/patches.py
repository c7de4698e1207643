"""The spline of a map: one of all the rows in a few columns, as `PolyharmonicSpline` would fit it."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...features.scaling import Scaling
from ...splines import Spline, fit_spline
from ...splines.grids import MOST_COLUMNS
from ...terms.terms import SplineTerm
from ...uncertainty.process import Posterior
from ..candidate import Candidate
from ..jobs import run_jobs
from ..learner import NEVER, Brief, Learner, Outcome
from ..training_set import TrainingSet
from .kriging import Kriging
from .learner import joined, most_points

# Patches take over from this size, where they are already much quicker.
_PATCHES_ABOVE = 2000
_MOST_ROWS = 2_000_000
# One trial holds out several folds, up to this share of the rows.
_HELD_SHARE = 0.2
_PROMISE = 0.3


@dataclass(frozen=True)
class MapSpline(Learner):
    """It has every row where a kriging has a sample, and stays tame between lines and clusters."""

    def promise(self, brief: Brief) -> float:
        if brief.findings is None or len(brief.training_sets.columns.live) > MOST_COLUMNS:
            return NEVER
        is_needed = len(brief.task.data) > most_points(brief.task) or brief.folds.clusters is not None
        return _PROMISE if is_needed else NEVER

    def learn(self, brief: Brief) -> Outcome:
        task, findings = brief.task, brief.findings
        assert findings is not None
        rows = TrainingSet.of(task, brief.folds, _MOST_ROWS)
        n_trials = min(rows.n_folds, math.ceil(len(rows.held) / len(rows.folds) / _HELD_SHARE))
        of_parts, posteriors = [], []
        for part, kriging in zip(task.parts, findings.memo, strict=True):
            recipe = _Recipe.of(rows.of_part(part), kriging, brief.folds.clusters is not None)
            final, smoothing = recipe.fitted(np.arange(rows.n_learnable), "auto")
            trials = run_jobs(task, [partial(recipe.trial, turn, n_trials, smoothing) for turn in range(n_trials)])
            predictions, variances = np.zeros((len(rows.folds), final.n_outputs)), np.zeros(len(rows.folds))
            for held, of_trial, variances_of_trial in trials:
                predictions[held], variances[held] = of_trial, variances_of_trial
            term, settings = SplineTerm(recipe.scaling, final), {"kernel": recipe.kernel, "smoothing": smoothing}
            of_parts.append(Candidate("patches", (term,), predictions[rows.held], settings=settings))
            posteriors.append(Posterior(term, variances[rows.held], 0.0, 1.0, is_calibrated=True))
        findings = findings._replace(is_exact=False, posteriors=lambda: posteriors)
        return Outcome([replace(joined("patches", of_parts, task), findings=findings)])


class _Recipe(NamedTuple):
    rows: TrainingSet
    scaling: Scaling
    kernel: str

    @classmethod
    def of(cls, rows: TrainingSet, kriging: Kriging, has_clusters: bool) -> "_Recipe":
        """In the geometry that a sample has taught, but less unequal, since patches would be badly shaped."""
        geometry = kriging.setting.geometry
        geometry = replace(geometry, log_metric=0.5 * geometry.log_metric)
        is_smooth = kriging.is_exact and kriging.setting.kernel.name != "matern32" and not has_clusters
        kernel = "quintic" if is_smooth else "thin_plate_spline"
        return cls(rows, kriging.columns.scaling(geometry, geometry.matrix), kernel)

    def fitted(self, chosen: np.ndarray, smoothing: float | str) -> tuple[Spline, float]:
        """The spline of some rows, and its smoothing."""
        rows, backend = self.rows, self.rows.backend
        chosen = chosen[rows.known[chosen].all(axis=1)]
        points = self.scaling.apply(backend.take_rows(rows.X, chosen), backend, "float64")
        options = {"weights": rows.weights[chosen], "backend": backend, "patches_above": _PATCHES_ABOVE}
        values = backend.take_rows(rows.Y, chosen)
        return fit_spline(points, values, kernel=self.kernel, smoothing=smoothing, **options)[:2]

    def trial(self, turn: int, n_turns: int, smoothing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some held-out rows, and the means and variances that a spline of the others gives them."""
        backend = self.rows.backend
        learned, held = self.rows.split(turn, n_turns)
        spline, _ = self.fitted(learned, smoothing)
        queries = self.scaling.apply(backend.take_rows(self.rows.X, held), backend, "float64")
        variances = backend.xp.mean(spline.deviation(queries) ** 2, axis=1)
        return held, backend.to_host(spline(queries)), backend.to_host(variances)
