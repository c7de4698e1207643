"""Lets a spline learn from gradients: each known slope becomes a run, a short step along its column.

Its value is y + h × slope + the rest of the Taylor series, which is taken from the spline so far. A few rounds of that
make the spline's slopes equal the known ones, as in gradient-enhanced kriging.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ..training_set import Runs
from .kriging import Study

# A step, as a share of the distance between runs. Shorter ones lose digits, and longer ones need more rounds.
_STEP = 0.05
_ROUNDS = 2
# A column whose slopes are under this share of the largest is not worth the room.
_NO_EFFECT = 1e-6


class _Steps(NamedTuple):
    """From which run, and along which column, each of q new runs lies. Both are (q,) on the host."""

    runs: np.ndarray
    columns: np.ndarray


def with_neighbours(study: Study, most_points: int, effort: float) -> Study | None:
    """A study of the runs and their neighbours, or None if there is no room for any."""
    steps = _known_steps(study, most_points - study.runs.n_learnable)
    if steps is None:
        return None
    enhanced = Study.of(_extended(study, study, steps), study.columns, most_points, effort, probes=True)
    enhanced = Study.of(_extended(study, enhanced, steps), study.columns, most_points, effort, probes=False)
    for _ in range(_ROUNDS):
        enhanced = replace(enhanced, runs=_extended(study, enhanced, steps))
    return enhanced


def _known_steps(study: Study, room: int) -> _Steps | None:
    """The slopes that are known for all outputs, of as many leading runs as there is `room` for."""
    runs, backend, xp = study.runs, study.runs.backend, study.runs.backend.xp
    if runs.slopes is None or room < runs.n_learnable // 2:
        return None
    unknown = xp.isnan(runs.slopes)
    sizes = xp.max(xp.abs(xp.where(unknown, xp.zeros_like(runs.slopes), runs.slopes)), axis=(0, 1))
    effects = (backend.to_host(sizes) * study.columns.reach)[study.columns.live]
    useful = study.columns.live[effects > _NO_EFFECT * effects.max()]
    rows, positions = np.nonzero(~backend.to_host(xp.any(unknown, axis=1))[:, useful])
    return _Steps(rows[:room], useful[positions[:room]]) if len(rows) else None


def _extended(plain: Study, model: Study, steps: _Steps) -> Runs:
    """The plain study's runs, each followed by its neighbours, whose values owe their curvature to `model`."""
    runs, backend, xp = plain.runs, plain.runs.backend, plain.runs.backend.xp
    starts, offsets = backend.take_rows(runs.X, steps.runs), _offsets(plain, steps)

    def along_steps(slopes: Array) -> Array:
        slopes = backend.take_rows(slopes, steps.runs)
        return xp.sum(xp.where(offsets[:, None, :] != 0, slopes * offsets[:, None, :], xp.zeros_like(slopes)), axis=2)

    term = model.spline_of(model.runs.Y)
    change = term.outputs(starts + offsets, "float64") - backend.take_rows(term.outputs(runs.X, "float64"), steps.runs)
    remainder = change - along_steps(term.jacobian(runs.X, "float64"))
    values = backend.take_rows(runs.Y, steps.runs) + along_steps(runs.slopes) + remainder

    parents = np.r_[np.arange(len(runs.folds)), steps.runs]
    order = np.argsort(parents, kind="stable")
    parents = parents[order]
    return Runs(
        backend.take_rows(xp.concat([runs.X, starts + offsets]), order),
        backend.take_rows(xp.concat([runs.Y, values]), order),
        None,
        runs.weights[parents],
        runs.groups[parents],  # so a run is left out together with its slopes
        runs.folds[parents],
        runs.n_learnable + len(steps.runs),
        np.searchsorted(parents, runs.held),
        backend,
    )


def _offsets(study: Study, steps: _Steps) -> Array:
    """(q, n). Each goes towards the middle of its column, so it stays within the data."""
    runs, columns, backend = study.runs, study.columns, study.runs.backend
    spacing = runs.n_learnable ** (-1 / study.setting.geometry.relevant.sum())
    robust_reach = np.divide(1, columns.robust.rate, out=columns.reach.copy(), where=columns.robust.rate > 0)
    lengths = _STEP * spacing * np.where(columns.squashed, robust_reach, columns.reach)
    offsets = backend.asarray(np.diag(lengths)[steps.columns], "float64")
    is_above = backend.take_rows(runs.X, steps.runs) > backend.asarray(columns.middle, "float64")
    return backend.xp.where(is_above, -offsets, offsets)
