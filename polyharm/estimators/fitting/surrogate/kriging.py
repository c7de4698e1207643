"""One factorised spline system, which fits any values at the runs and predicts each run from the others."""

from dataclasses import replace

import numpy as np

from ....backends import Array, cached_property
from ....features.scaling import Scaling
from ....splines import ExactSpline
from ....splines.deviation import Noise
from ....splines.likelihood import Likelihood
from ....splines.samples import Samples
from ....splines.tuning import Observations, Setting
from ....terms.terms import SplineTerm
from .runs import Runs

_LEAST_STEADYING, _MOST_STEADYING = 1e-11, 1e3


def observations(runs: Runs, unit_points: Array, rows: np.ndarray) -> Observations:
    """Some runs, as a spline's setting is learned from them. `unit_points` has a row for every run."""
    backend = runs.backend
    points, values = (backend.take_rows(array, rows)[None, ...] for array in (unit_points, runs.Y))
    looseness = 1 / runs.weights[rows]
    return Observations(points, values, backend.asarray(looseness[None, :, None], "float64"), backend)


def _solvable(setting: Setting, data: Observations) -> tuple[Setting, Likelihood]:
    """The setting with as much smoothing as float64 needs. It may have been learned on fewer points than these."""
    likelihood = setting.likelihood(data)
    while likelihood.deviance == np.inf and setting.smoothing < _MOST_STEADYING:
        setting = replace(setting, smoothing=max(100 * setting.smoothing, _LEAST_STEADYING))
        likelihood = setting.likelihood(data)
    return setting, likelihood


class Kriging:
    """The spline with a `setting` whose points are the first `n_points` runs."""

    def __init__(self, runs: Runs, unit_points: Array, setting: Setting, n_points: int) -> None:
        self.runs, self.n_points, self._unit_points = runs, n_points, unit_points
        self.setting, likelihood = _solvable(setting, observations(runs, unit_points, np.arange(n_points)))
        self._system, self._radial, self.amplitude = likelihood.system, likelihood.radial, likelihood.amplitude

    def term(self, scaling: Scaling, values: Array) -> SplineTerm:
        """The spline of `values`, which have a row for every run. `scaling` is the setting's geometry."""
        backend, setting, values = self.runs.backend, self.setting, values[None, : self.n_points, :]
        parts = self._system.basis.points, values, self._system.smoothing[..., 0], *self._system.solve(values)
        points, values, smoothing, radial, tail = (backend.to_host(part)[0] for part in parts)
        samples, metric = Samples(points, values, smoothing), np.ones(points.shape[1])
        noise = Noise.of_unmerged(samples)
        spline = ExactSpline(
            samples, metric, setting.kernel, setting.degree, 0.0, noise=noise, backend=backend, radial=radial, tail=tail
        )
        return SplineTerm(scaling, spline)

    def held_out(self, values: Array, rows: np.ndarray) -> np.ndarray:
        """On the host: what the spline of `values` (k, m) predicts at some `rows` without them and their groups."""
        backend, own_values = self.runs.backend, values[None, : self.n_points, :]
        coefficients = self._system.solve(own_values)
        predictions, is_point = np.empty((len(rows), values.shape[1])), rows < self.n_points
        if is_point.any():
            residuals = self._left_out_residuals(backend.to_host(coefficients.radial)[0])
            predictions[is_point] = (backend.to_host(own_values)[0] - residuals)[rows[is_point]]
        if not is_point.all():
            positions = self._positions(backend.take_rows(self._unit_points, rows[~is_point]))
            predictions[~is_point] = backend.to_host(self._system.basis.values(positions, coefficients))[0]
        return predictions

    def held_out_variances(self, rows: np.ndarray) -> np.ndarray:
        """The posterior variance, without noise, behind each of `held_out`'s predictions."""
        backend, variances, is_point = self.runs.backend, np.empty(len(rows)), rows < self.n_points
        if is_point.any():
            with_noise = np.empty(self.n_points)
            for members, inverse in self._inverse_blocks:
                with_noise[members] = np.diagonal(inverse, axis1=1, axis2=2)
            noise = self.setting.smoothing / self.runs.weights[: self.n_points]
            variances[is_point] = np.maximum(with_noise - noise, 0)[rows[is_point]]
        if not is_point.all():
            variances[~is_point] = self.variances(backend.take_rows(self._unit_points, rows[~is_point]))
        return variances

    def variances(self, unit_points: Array) -> np.ndarray:
        """On the host: the posterior variance (r,), without noise, at points (r, n) in the unit columns."""
        return self.runs.backend.to_host(self._system.variance(self._positions(unit_points)))[0]

    def _positions(self, unit_points: Array) -> Array:
        return self.setting.geometry.apply(unit_points, self.runs.backend)[None, ...]

    def _left_out_residuals(self, radial: np.ndarray) -> np.ndarray:
        """Rippa's formula for groups: a group's residuals are its λ over its block of the system's inverse."""
        residuals = np.empty_like(radial)
        for members, inverse in self._inverse_blocks:
            residuals[members] = inverse @ radial[members]
        return residuals

    def without(self, sets: list[np.ndarray]) -> np.ndarray:
        """(sets, 2): the mean squared error and the mean variance at each set of points, were it left out whole."""
        radial, means = self.runs.backend.to_host(self._radial)[0], []
        for members, (inverse,) in zip(sets, self._inverses_of_blocks([one[None] for one in sets]), strict=True):
            means.append((np.mean((inverse @ radial[members]) ** 2), np.mean(np.diagonal(inverse))))
        return np.array(means)

    @cached_property
    def _inverse_blocks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each size of group: the groups' members (g, size), and the inverses (g, size, size) of their blocks."""
        groups = self.runs.groups[: self.n_points]
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        by_size = [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
        return list(zip(by_size, self._inverses_of_blocks(by_size), strict=True))

    def _inverses_of_blocks(self, stacks: list[np.ndarray]) -> list[np.ndarray]:
        """For each stack (g, size) of sets of points, the inverses of their blocks of the system's inverse."""
        backend = self.runs.backend
        flat = backend.xp.reshape(self._system.projected_inverse(), (-1,))  # too large to keep
        inverses = []
        for members in stacks:
            entries = members[:, :, None] * self.n_points + members[:, None, :]
            blocks = backend.to_host(backend.take_rows(flat, entries.ravel())).reshape(entries.shape)
            inverses.append(np.linalg.pinv(blocks, hermitian=True))
        return inverses
