"""Finds a small basis for many correlated targets, such as the points of a curve or a field."""

from dataclasses import replace

import numpy as np

from ..backends import Array, Backend, home_of
from ..data.targets import RealTargets
from ..learners.task import Task
from ..terms.term import mix_outputs
from ..training.losses import Squared

LEAST_OUTPUTS = 7
_SAMPLE_NUMBERS, _LEAST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 2**23, 1500, 10_000
# What the basis may leave out, as a share of the variance: of exact targets, and of a flat floor of noise.
_NEGLIGIBLE, _MOST_NOISE = 1e-9, 0.05
# The basis is used if, to a thousandth of the spread, it has at most this share of the targets' number.
_COMPRESSION = 0.6
# Neighbouring targets belong to one curve if they are this alike. A curve's quiet parts count at least this much.
_LEAST_CORRELATION, _MOST_SCALE_RATIO, _LEAST_IMPORTANCE = 0.7, 30.0, 0.05


def with_components(task: Task) -> Task:
    """The task with principal components as its outputs, if they are far fewer than the targets."""
    targets, backend, n_outputs = task.targets, task.backend, task.n_outputs
    if not isinstance(targets, RealTargets):
        return task
    if n_outputs < LEAST_OUTPUTS or targets.loss != Squared() or _has_gradients_for_only_some_targets(task):
        return task
    most_rows = int(np.clip(_SAMPLE_NUMBERS // n_outputs, _LEAST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS))
    sample = task.data.encode(task.data.sample(most_rows, np.random.default_rng(task.config.seed))[1])
    importance = _importance(sample, targets.output_map.scale, backend)
    variances, axes = _principal_axes(sample * backend.asarray(importance, "float64"), backend)
    count = _count_components(variances, sample.shape[0], n_outputs)
    needed = min(count, 1 + int(np.sum(_left_out(variances) > 1e-6)))
    basis = None
    if variances[0] > 0 and needed <= _COMPRESSION * n_outputs:
        basis = variances[0] ** 0.5 * backend.to_host(axes[:count, :]) / importance  # the first has a spread of 1
    basis = task.data.agreed(basis)
    if basis is None:
        return task
    targets = replace(targets, output_map=replace(targets.output_map, basis=basis))
    gradients = task.gradients
    if gradients is not None:
        gradients = mix_outputs(backend.xp, backend.asarray(gradients, "float64"), targets.projection(backend))
    return replace(task, gradients=gradients).with_targets(targets)


def _has_gradients_for_only_some_targets(task: Task) -> bool:
    """A component's gradient needs every target's."""
    if task.gradients is None:
        return False
    xp = home_of(task.gradients).xp
    unknown = xp.isnan(task.gradients)
    return bool(xp.any(xp.any(unknown, axis=1) != xp.all(unknown, axis=1)))


def curve_numbers(correlations: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(s,): the curve of each target, from its `scale` and the `correlations` (s − 1,) of neighbouring ones."""
    jumps = np.abs(np.diff(np.log(scale))) > np.log(_MOST_SCALE_RATIO)
    return np.cumsum(np.r_[0, jumps | (np.abs(correlations) < _LEAST_CORRELATION)])


def _importance(sample: Array, scale: np.ndarray, backend: Backend) -> np.ndarray:
    """A factor (s,) on each standardised target. Along a curve they share their units, so they keep their sizes."""
    correlations = backend.to_host(backend.xp.mean(sample[:, 1:] * sample[:, :-1], axis=0))
    curves = curve_numbers(correlations, scale)
    largest = np.zeros(curves[-1] + 1)
    np.maximum.at(largest, curves, scale)
    return np.maximum(scale / largest[curves], _LEAST_IMPORTANCE)


def _principal_axes(rows: Array, backend: Backend) -> tuple[np.ndarray, Array]:
    """For centred rows (r, s): the variances from the largest down, on the host, and the axes (min(r, s), s)."""
    xp, (n_rows, n_columns) = backend.xp, rows.shape
    squares, vectors = xp.linalg.eigh(rows.mT @ rows if n_columns <= n_rows else rows @ rows.mT)
    axes = xp.flip(vectors, axis=1).mT
    if n_columns > n_rows:
        axes = axes @ rows
        axes = axes / (xp.linalg.vector_norm(axes, axis=1, keepdims=True) + 1e-300)
    return np.maximum(backend.to_host(squares)[::-1], 0) / n_rows, axes


def _left_out(variances: np.ndarray) -> np.ndarray:
    """The share of the variance that is lost by stopping after each component."""
    return 1 - np.cumsum(variances) / (variances.sum() or 1.0)


def _count_components(variances: np.ndarray, n_rows: int, n_columns: int) -> int:
    """How many components are neither negligible nor part of a floor of noise."""
    left_out = _left_out(variances)
    count = min(len(variances), 1 + int(np.sum(left_out > _NEGLIGIBLE)))
    # Pure noise gives variances up to this multiple of their median, by the Marchenko–Pastur law.
    aspect = min(n_rows, n_columns) / max(n_rows, n_columns)
    edge = 1.3 * (1 + aspect**0.5) ** 2 / (1 - aspect / 3)
    above_noise = max(1, int(np.sum(variances > edge * np.median(variances))))
    floor = variances[above_noise:]
    is_flat = len(floor) >= LEAST_OUTPUTS and np.quantile(floor, 0.25) > np.median(floor) / edge
    if is_flat and left_out[above_noise - 1] < _MOST_NOISE:
        return min(count, above_noise)
    return count
