"""The spline of a map: one of all the rows in a few columns, as `PolyharmonicSpline` would fit it."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gmean

from ...features.scaling import Scaling
from ...splines import Spline, fit_spline
from ...splines.grids import MOST_COLUMNS
from ...terms.terms import SplineTerm
from ...uncertainty.process import Posterior
from ..candidate import Candidate
from ..jobs import run_jobs
from ..learner import NEVER, Brief, Learner, Outcome
from ..training_set import TrainingSet
from .learner import joined, most_points

# Patches take over from this size, where they are already much quicker.
_PATCHES_ABOVE = 2000
_MOST_ROWS = 2_000_000
# One trial holds out several folds, up to this share of the rows.
_HELD_SHARE = 0.2
_PROMISE, _CHOICES = 0.3, 4
# More rows may show detail that a sample takes for noise. Each part's spline must gain this share of all parts' error.
_REACH_OF_DETAIL, _PRICE_OF_A_PART = 0.9, 0.02
# A kriging that comes this near the noise, in the targets' spreads, is tame enough.
_LEAST_ROOM = 0.01


@dataclass(frozen=True)
class MapSpline(Learner):
    """It has every row where a kriging has a sample, and stays tame between lines and clusters."""

    def promise(self, brief: Brief) -> float:
        if brief.findings is None or len(brief.training_sets.columns.live) > MOST_COLUMNS:
            return NEVER
        if brief.folds.clusters is not None and brief.room.max() > _LEAST_ROOM:
            return _PROMISE
        n_rows, krigings = len(brief.task.data), brief.findings.memo
        if n_rows <= most_points(brief.task):
            return NEVER
        reach = min(_REACH_OF_DETAIL, gmean([one.reach_of(n_rows) for one in krigings]))
        return _PROMISE if reach * (1 + _PRICE_OF_A_PART * len(krigings)) < 1 else NEVER

    def learn(self, brief: Brief) -> Outcome:
        task, findings = brief.task, brief.findings
        assert findings is not None
        rows = TrainingSet.of(task, brief.folds, _MOST_ROWS)
        n_trials = min(rows.n_folds, math.ceil(len(rows.held) / len(rows.folds) / _HELD_SHARE))
        of_parts, posteriors, every_row = [], [], np.arange(rows.n_learnable)
        columns, clusters = brief.training_sets.columns, brief.folds.clusters
        has_sweeps = clusters is not None and bool(clusters.is_whole.all())
        scaling = columns.linear if has_sweeps else columns.centred
        # The kernel, the metric and the blend are chosen with the held-out rows' help, which flatters their errors.
        optimism = 1 + (scaling.n_outputs + _CHOICES) / rows.n_whole_clusters
        # The kernel and the metric cost most to find, so all outputs share them.
        final, smoothing = _Recipe(rows, scaling, has_sweeps).fitted(every_row)
        # A design's few sweeps can make a column look idle by chance, so their metric is half believed.
        kernel, metric = ("auto", final.metric**0.5) if has_sweeps else (final.kernel.name, final.metric)
        for part in task.parts:
            recipe = _Recipe(rows.of_part(part), scaling, has_sweeps, metric, kernel)
            if has_sweeps or len(task.parts) > 1:
                final, smoothing = recipe.fitted(every_row)
            recipe = recipe._replace(kernel=final.kernel.name, smoothing=smoothing)
            trials = run_jobs(task, [partial(recipe.trial, turn, n_trials) for turn in range(n_trials)])
            predictions, variances = np.zeros((len(rows.folds), final.n_outputs)), np.zeros(len(rows.folds))
            for held, of_trial, variances_of_trial in trials:
                predictions[held], variances[held] = of_trial, variances_of_trial
            term, settings = SplineTerm(scaling, final), {"kernel": recipe.kernel, "smoothing": smoothing}
            of_parts.append(Candidate("patches", (term,), predictions[rows.held], settings=settings))
            posteriors.append(Posterior(term, variances[rows.held], 0.0, 1.0, optimism, is_calibrated=True))
        findings = findings._replace(is_exact=False, posteriors=lambda: posteriors)
        return Outcome([replace(joined("patches", of_parts, task), findings=findings)])


class _Recipe(NamedTuple):
    rows: TrainingSet
    scaling: Scaling
    has_sweeps: bool
    metric: Any = "auto"
    kernel: str = "auto"
    smoothing: float | str = "auto"

    def fitted(self, chosen: np.ndarray) -> tuple[Spline, float]:
        """The spline of some rows, and its smoothing."""
        rows, backend = self.rows, self.rows.backend
        chosen = chosen[rows.known[chosen].all(axis=1)]
        points = self.scaling.apply(backend.take_rows(rows.X, chosen), backend, "float64")
        options = {"weights": rows.weights[chosen], "backend": backend, "patches_above": _PATCHES_ABOVE}
        if self.has_sweeps and self.smoothing == "auto":
            options["groups"] = rows.clusters[chosen]
        values = backend.take_rows(rows.Y, chosen)
        fit = fit_spline(points, values, kernel=self.kernel, metric=self.metric, smoothing=self.smoothing, **options)
        return fit.spline, fit.smoothing

    def trial(self, turn: int, n_turns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some held-out rows, and the means and variances that a spline of the others gives them."""
        backend = self.rows.backend
        learned, held = self.rows.split(turn, n_turns)
        spline, _ = self.fitted(learned)
        queries = self.scaling.apply(backend.take_rows(self.rows.X, held), backend, "float64")
        variances = backend.xp.mean(spline.deviation(queries) ** 2, axis=1)
        return held, backend.to_host(spline(queries)), backend.to_host(variances)
