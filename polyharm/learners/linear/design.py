"""A linear model's rows, as features on the backend in float64."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend
from ...backends.placement import on_host
from ...data.dataset import Dataset
from ...data.splits import Folds
from ...features import fit_scaling
from ...features.scaling import Scaling

# Axes with less than this share of the largest variance are rounding.
_LEAST_VARIANCE = 1e-14
# This close to 0, asinh is a straight line.
_STRAIGHT = 1e-8


class Rows(NamedTuple):
    """A sample that is the same on every process. A version of the model is fitted for each fold, and one to all.

    Attributes:
        X: (r, n), on the backend.
        targets: (r, s), encoded, on the backend.
        training: (folds + 1, r), on the host: each row's weight in each version's fit.
        testing: (folds + 1, r), likewise: its weight in judging that version.
    """

    X: Array
    targets: Array
    training: np.ndarray
    testing: np.ndarray


def sample_of(folds: Folds, most_rows: int, generator: np.random.Generator) -> Rows:
    """About `most_rows` rows. Rare classes and held-out rows are drawn more often, and weighted back."""
    data, xp = folds.data, folds.data.backend.xp
    positions, chances = _drawn(folds, most_rows, generator)
    chosen = data.subset(positions)
    X, y = chosen.gathered()
    weights = data.joined(chosen.host_weights() / chances)
    weights /= weights.mean()
    is_held = data.joined(folds.fold_of_row[positions]) == np.arange(folds.n_folds + 1)[:, None]
    rows = Rows(X, data.backend.asarray(data.encode(y), "float64"), weights * ~is_held, weights * is_held)
    if folds.given is None:
        return rows

    given = folds.given.subset(folds.given.sample_positions(most_rows // 2, generator))
    X, y = given.gathered()
    weights = given.joined(given.host_weights()) * np.array([[1.0], [0.0]])
    return Rows(
        xp.concat([rows.X, X]),
        xp.concat([rows.targets, data.backend.asarray(given.encode(y), "float64")]),
        np.concat([rows.training, 0 * weights], axis=1),
        np.concat([rows.testing, weights], axis=1),
    )


def _drawn(folds: Folds, most_rows: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The positions of some rows, and the chance that each had."""
    data = folds.data
    chances = np.full(len(data), most_rows / data.total_rows(), dtype=np.float32)
    chances[folds.held_positions] = max(float(chances[0]), most_rows / 4 / folds.n_held)
    if data.y.ndim == 1:
        np.maximum(chances, _chances_by_class(data, most_rows // 4), out=chances)
    own = np.random.default_rng([int(generator.integers(2**63)), data.processes.rank])
    drawn = own.random(len(data), dtype=np.float32) < chances
    drawn[0] = True  # no process is left with none
    return np.flatnonzero(drawn), np.minimum(chances[drawn], 1)


def _chances_by_class(data: Dataset, n_rows: int) -> np.ndarray:
    """The chance for each row that shares `n_rows` equally among the classes."""
    codes = on_host(data.take(data.y))
    sizes = data.total(np.bincount(codes, minlength=max(data.processes.gather(int(codes.max()))) + 1))
    return (n_rows / len(sizes) / np.maximum(sizes, 1)).astype(np.float32)[codes]


@dataclass(frozen=True, eq=False)
class Design:
    """The rows on their principal axes, of which there are k: at most their number, or that of the features.

    Attributes:
        rows: The sample.
        features: (r, k).
        axes: (the scaling's outputs, k), orthonormal.
        variances: (k,), on the host: the features' weighted sums of squares.
    """

    rows: Rows
    features: Array
    axes: Array
    variances: np.ndarray
    backend: Backend

    @classmethod
    def of(cls, rows: Rows, scaling: Scaling, backend: Backend) -> "Design":
        """The design for a scaling that centres the rows."""
        xp, inputs = backend.xp, fit_scaling.scaled(scaling, backend, rows.X, "float64")
        weighted = inputs * backend.asarray(np.sqrt(rows.training[-1])[:, None], "float64")
        is_tall = inputs.shape[0] >= inputs.shape[1]
        side = weighted if is_tall else weighted.mT
        variances, vectors = xp.linalg.eigh(backend.inner(side, side))
        variances = backend.to_host(variances)
        first = min(int(np.sum(variances <= _LEAST_VARIANCE * variances[-1])), len(variances) - 1)
        variances, axes = np.maximum(variances[first:], 1e-30), vectors[:, first:]
        if not is_tall:
            axes = (weighted.mT @ axes) / backend.asarray(np.sqrt(variances), "float64")
        return cls(rows, inputs @ axes, axes, variances, backend)

    def with_targets(self, targets: Array) -> "Design":
        """The same features, with other targets (r, s)."""
        return replace(self, rows=self.rows._replace(targets=targets))

    def outputs(self, coefficients: np.ndarray) -> Array:
        """Coefficients (versions, s, k + 1), with the intercept last -> outputs (versions, s, r)."""
        placed = self.backend.asarray(coefficients, "float64")
        return self.backend.product(placed[..., :-1], self.features.mT) + placed[..., -1:]

    def held_out_errors(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors (t, s) and weights (t,) of the rows that some version is judged on, on the host."""
        backend, testing = self.backend, self.rows.testing
        errors = self.outputs(coefficients) - self.rows.targets.mT
        errors = backend.xp.sum(errors * backend.asarray(testing[:, None, :] > 0, "float64"), axis=0)
        tested = np.flatnonzero(testing.any(axis=0))
        return backend.to_host(backend.take_columns(errors, tested)).T, testing.sum(axis=0)[tested]


def standard_scaling(rows: Rows, unused: np.ndarray, backend: Backend) -> Scaling:
    """The scaling that gives each column a mean of 0 and a spread of 1, or makes it 0 if it is constant or `unused`.

    It is straight, but for a column whose spread comes from one or two far rows. Later rows may lie far further out,
    and a slope that so few rows bear out must not follow them there.
    """
    xp, X = backend.xp, backend.asarray(rows.X, "float64")
    shares = backend.asarray(rows.training[-1:] / rows.training[-1].sum(), "float64")
    centre = shares @ X
    spread = np.sqrt(backend.to_host(shares @ xp.square(X - centre))[0])
    least, greatest = backend.to_host(xp.min(X, axis=0)), backend.to_host(xp.max(X, axis=0))
    varies = (fit_scaling.real_ranges(least, greatest, rows.X) > 0) & ~unused
    centre, unit = backend.to_host(centre)[0], fit_scaling.reciprocal(spread * varies)
    farthest = np.maximum(greatest - centre, centre - least) * unit
    leverage = np.minimum(farthest**2 / X.shape[0], 1)
    bend = np.maximum(leverage**2 * fit_scaling.reciprocal(farthest), _STRAIGHT)
    return Scaling.of_columns(centre, bend * unit, 1 / bend, squash=True)
