"""Brings a training set's columns to about −1 to 1, and writes a learned geometry as a `Scaling`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import Array, Backend
from ..features import fit_scaling
from ..features.scaling import Scaling
from ..splines.geometry import POLE_WIDTH, Geometry
from .task import Task

# A column that reaches this far into the robust scaling's logarithmic part has outliers, and keeps that scaling.
_HEAVY_TAILS = 15.0
# The spread of a column that is uniform from −1 to 1.
_UNIFORM_SPREAD = 0.58
# With fewer different values, a column's bend could be tuned to fit them by chance.
_LEAST_LEVELS_TO_BEND = 7
# How far from the middle a median must lie, in half-ranges, besides what chance gives.
_CLEARLY_CROWDED = 0.2
_MOST_COLUMNS, _SCREENED_ROWS = 300, 4000
# This close to 0, asinh is a straight line.
_STRAIGHT_PART = 1e-6


@dataclass(frozen=True, eq=False)
class UnitColumns:
    """The columns that vary. Those with outliers are squashed, and the rest are only shifted and stretched.

    Attributes:
        robust: The robust scaling of all n columns.
        middle: (n,), the middle of each column's range.
        reach: (n,), a little over half of its range.
        live: The numbers of the columns that are used: those that vary, or the most useful of very many.
        squashed: (n,), which have outliers.
        bendable: (n,), which the spline's geometry may bend.
        discrete: (n,), those between whose values no row can lie.
        medians: (n,), in units of the reach, for columns that clearly crowd at one end, and otherwise 0.
        optimism: The log-likelihood that held-out rows may gain by chance, since they helped to pick the columns.
    """

    robust: Scaling
    middle: np.ndarray
    reach: np.ndarray
    live: np.ndarray
    squashed: np.ndarray
    bendable: np.ndarray
    discrete: np.ndarray
    medians: np.ndarray
    optimism: float

    @classmethod
    def of(cls, task: Task, X: Array, Y: Array, idle: tuple[int, ...] = ()) -> "UnitColumns":
        """The columns of a task, from some of its rows and their targets. The `idle` ones are not used."""
        backend, n_rows = task.backend, X.shape[0]
        least, greatest = task.data.extremes()
        ranges = fit_scaling.real_ranges(least, greatest, next(task.data.pieces(task.data.X)))
        quantiles = fit_scaling.column_quantiles(backend, X)
        robust = fit_scaling.robust_columns(quantiles, ranges)
        farthest = np.maximum(greatest - robust.centre, robust.centre - least)
        # A process holds rows out by algebra, which can't take their targets out of the other rows' features.
        live = (ranges > 0) & ~task.target_features
        live[list(idle)] = False
        optimism = _MOST_COLUMNS * np.log(max(1, live.sum() / _MOST_COLUMNS))
        if optimism:
            live &= _usefulness_ranks(robust, X, Y, live, backend) < _MOST_COLUMNS
        # A design that was drawn in a column's logarithm says that the logarithm is what acts.
        middle = least / 2 + greatest / 2
        medians = 2 * (np.median(quantiles, axis=0) - middle) / np.where(live, ranges, 1.0)
        medians = np.where(live & (np.abs(medians) > _CLEARLY_CROWDED + 2 / n_rows**0.5), medians, 0.0)
        # A design seldom has runs on the very edges of its box, but for an edge that they crowd at.
        reach = np.where(live, ranges * (0.5 + (1 - np.abs(medians)) ** 2 / n_rows), 1.0)
        squashed = (farthest * robust.rate > _HEAVY_TAILS) | ~live
        n_levels = 1 + np.count_nonzero(np.diff(quantiles, axis=0), axis=0)
        bendable = ~squashed & (n_levels >= min(_LEAST_LEVELS_TO_BEND, n_rows))
        discrete = task.columns.are_discrete
        return cls(robust, middle, reach, np.flatnonzero(live), squashed, bendable, discrete, medians, optimism)

    @property
    def plain_geometry(self) -> Geometry:
        """Where learning starts."""
        return Geometry.plain(len(self.live), self.bendable[self.live], self.medians[self.live])

    @property
    def linear(self) -> Scaling:
        """The live columns, with none squashed."""
        return replace(Scaling.linear(self.middle, 1 / self.reach), mix=self._selection)

    @property
    def centred(self) -> Scaling:
        """The live columns in one unit, so that a map keeps its shape."""
        unit = np.full(len(self.middle), self.reach[self.live].max())
        return replace(Scaling.linear(self.middle, 1 / unit), mix=self._selection)

    @property
    def _selection(self) -> np.ndarray:
        return np.eye(len(self.middle))[:, self.live]

    def apply(self, X: Array, backend: Backend) -> Array:
        """Rows (r, n) -> the live columns (r, live), before any geometry."""
        squashed = backend.asarray(self.squashed[self.live], "float64") > 0
        robust = replace(self.robust, mix=_UNIFORM_SPREAD * self._selection).apply(X, backend, "float64")
        return backend.xp.where(squashed, robust, self.linear.apply(X, backend, "float64"))

    def scaling(self, geometry: Geometry, matrix: np.ndarray) -> Scaling:
        """`apply`, then the geometry's bends, then a `matrix` (live, outputs), as one map."""
        tilts = np.ones(len(self.middle))
        tilts[self.live] = geometry.tilts
        robust, middle, reach = self.robust, self.middle, self.reach

        def by_kind(squashed: Any, bent: Any, straight: Any) -> np.ndarray:
            return np.select([self.squashed, self.bendable], [squashed, bent], straight)

        # A bend is asinh((1 + t u) / width) / t, less its value at u = 0.
        return replace(
            robust,
            centre=by_kind(robust.centre, middle - reach / tilts, middle),
            rate=by_kind(robust.rate, tilts / (reach * POLE_WIDTH), _STRAIGHT_PART / reach),
            gain=by_kind(_UNIFORM_SPREAD * robust.gain, 1 / tilts, 1 / _STRAIGHT_PART),
            mean=by_kind(0.0, np.arcsinh(1 / POLE_WIDTH) / tilts, 0.0),
            mix=self._selection @ matrix,
        )


def _usefulness_ranks(robust: Scaling, X: Array, Y: Array, live: np.ndarray, backend: Backend) -> np.ndarray:
    """(n,), from 0: by how well each column or its square follows the targets or the sum of their squares."""
    xp, some = backend.xp, (slice(0, min(_SCREENED_ROWS, X.shape[0])), slice(None))

    def standardised(array: Array) -> Array:
        array = array - xp.mean(array, axis=0)
        return array / (xp.linalg.vector_norm(array, axis=0) + 1e-300)

    columns, targets = standardised(robust.apply(X[some], backend, "float64")), standardised(Y[some])
    # A column that acts only together with another shows in the size of the targets.
    targets = xp.concat([targets, standardised(xp.sum(targets * targets, axis=1, keepdims=True))], axis=1)
    scores = sum(xp.sum((features.mT @ targets) ** 2, axis=1) for features in (columns, standardised(columns**2)))
    return np.argsort(np.argsort(-np.where(live, backend.to_host(scores), -1), kind="stable"))
