"""The spline candidate for very many rows in a few columns: patches, in the geometry that a sample has taught."""

from dataclasses import replace

import numpy as np

from ...splines import Spline, fit_spline
from ...terms.terms import SplineTerm
from ...uncertainty.process import Posterior
from ..candidate import Candidate
from ..training_set import Runs
from .kriging import Study

# Patches take over from this size, where they are already much quicker.
_PATCHES_ABOVE = 2000


def patched_spline(study: Study, runs: Runs) -> tuple[Candidate, Posterior]:
    """A spline of all `runs`, of which the study has seen some."""
    backend, geometry = runs.backend, study.setting.geometry
    # Patches need only be told which way to look. They are badly shaped in a very unequal metric.
    geometry = replace(geometry, log_metric=0.5 * geometry.log_metric)
    scaling = study.columns.scaling(geometry, geometry.matrix)
    points = scaling.apply(runs.X, backend, "float64")
    is_smooth = study.is_exact and study.setting.kernel.name != "matern32"
    kernel = "quintic" if is_smooth else "thin_plate_spline"

    def fitted(rows: np.ndarray, smoothing: float | str) -> tuple[Spline, float]:
        arrays = backend.take_rows(points, rows), backend.take_rows(runs.Y, rows)
        options = {"weights": runs.weights[rows], "backend": backend, "patches_above": _PATCHES_ABOVE}
        return fit_spline(*arrays, kernel=kernel, smoothing=smoothing, **options)

    learnable = runs.training(None)
    trial, smoothing = fitted(learnable[runs.folds[learnable] < 0], "auto")
    held = backend.take_rows(points, runs.held)
    final = trial if runs.folds[learnable].max() < 0 else fitted(learnable, smoothing)[0]
    term = SplineTerm(scaling, final)
    variances = backend.to_host(backend.xp.mean(trial.deviation(held) ** 2, axis=1))
    settings = {"kernel": kernel, "smoothing": smoothing}
    candidate = Candidate((term,), backend.to_host(trial(held)), settings, name="patches")
    return candidate, Posterior(term, variances, 0.0, 1.0, is_calibrated=True)
