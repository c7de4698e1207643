"""Lets a spline learn from gradients: each known slope becomes a run, a short step along its column.

Its value is y + h × slope + the rest of the Taylor series, which is taken from the spline so far. A few rounds of that
make the spline's slopes equal the known ones, as in gradient-enhanced kriging.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ..training_set import TrainingSet
from .kriging import Kriging
from .search import Search

# A step, as a share of the distance between runs. Shorter ones lose digits, and longer ones need more rounds.
_STEP = 0.05
_ROUNDS = 2
# A column whose slopes are under this share of the largest is not worth the room.
_NO_EFFECT = 1e-6


class _Steps(NamedTuple):
    """From which run, and along which column, each of q new runs lies. Both are (q,) on the host."""

    runs: np.ndarray
    columns: np.ndarray


def with_gradient_points(plain: Kriging, most_points: int, effort: float) -> Kriging:
    """A kriging of the runs and their neighbours, if that is better. With wrong gradients or noise it is not."""
    steps = _known_steps(plain, most_points - plain.rows.n_learnable)
    if steps is None:
        return plain
    first = Search(_extended(plain, plain, steps), plain.columns, effort).first(most_points)
    search = Search(_extended(plain, first, steps), plain.columns, effort)
    enhanced = search.refined(search.first(most_points), most_points)
    for _ in range(_ROUNDS):
        enhanced = replace(enhanced, rows=_extended(plain, enhanced, steps))
    return enhanced if enhanced.error < plain.error else plain


def _known_steps(kriging: Kriging, room: int) -> _Steps | None:
    """The slopes that are known for all outputs, of as many leading runs as there is `room` for."""
    runs, backend, xp = kriging.rows, kriging.rows.backend, kriging.rows.backend.xp
    if runs.slopes is None or room < runs.n_learnable // 2:
        return None
    unknown = xp.isnan(runs.slopes)
    sizes = xp.max(xp.abs(xp.where(unknown, xp.zeros_like(runs.slopes), runs.slopes)), axis=(0, 1))
    effects = (backend.to_host(sizes) * kriging.columns.reach)[kriging.columns.live]
    useful = kriging.columns.live[effects > _NO_EFFECT * effects.max()]
    rows, positions = np.nonzero(~backend.to_host(xp.any(unknown, axis=1))[:, useful])
    return _Steps(rows[:room], useful[positions[:room]]) if len(rows) else None


def _extended(plain: Kriging, model: Kriging, steps: _Steps) -> TrainingSet:
    """The plain kriging's runs, each followed by its neighbours, whose values owe their curvature to `model`."""
    runs, backend, xp = plain.rows, plain.rows.backend, plain.rows.backend.xp
    starts, offsets = backend.take_rows(runs.X, steps.runs), _offsets(plain, steps)

    def along_steps(slopes: Array) -> Array:
        slopes = backend.take_rows(slopes, steps.runs)
        return xp.sum(xp.where(offsets[:, None, :] != 0, slopes * offsets[:, None, :], xp.zeros_like(slopes)), axis=2)

    term = model.term_of(backend.take_rows(model.rows.Y, model.points))
    change = term.outputs(starts + offsets, "float64") - backend.take_rows(term.outputs(runs.X, "float64"), steps.runs)
    remainder = change - along_steps(term.jacobian(runs.X, "float64"))
    values = backend.take_rows(runs.Y, steps.runs) + along_steps(runs.slopes) + remainder

    parents = np.r_[np.arange(len(runs.folds)), steps.runs]
    order = np.argsort(parents, kind="stable")
    parents = parents[order]
    return TrainingSet(
        backend.take_rows(xp.concat([runs.X, starts + offsets]), order),
        backend.take_rows(xp.concat([runs.Y, values]), order),
        None,
        runs.weights[parents],
        runs.known[parents],
        runs.is_whole[parents],
        runs.groups[parents],  # so a run is left out together with its slopes
        runs.clusters[parents],
        runs.folds[parents],
        runs.n_learnable + len(steps.runs),
        np.searchsorted(parents, runs.held),
        backend,
    )


def _offsets(kriging: Kriging, steps: _Steps) -> Array:
    """(q, n). Each goes towards the middle of its column, so it stays within the data."""
    runs, columns, backend = kriging.rows, kriging.columns, kriging.rows.backend
    spacing = runs.n_learnable ** (-1 / kriging.setting.geometry.relevant.sum())
    robust_reach = np.divide(1, columns.robust.rate, out=columns.reach.copy(), where=columns.robust.rate > 0)
    lengths = _STEP * spacing * np.where(columns.squashed, robust_reach, columns.reach)
    offsets = backend.asarray(np.diag(lengths)[steps.columns], "float64")
    is_above = backend.take_rows(runs.X, steps.runs) > backend.asarray(columns.middle, "float64")
    return backend.xp.where(is_above, -offsets, offsets)
