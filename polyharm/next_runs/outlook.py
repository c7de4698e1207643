"""What a model expects of runs that have not been made: their outputs, their errors, and whether they will fail."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from ..backends import Array
from ..model.points import group_rows
from ..predictor.joint import joint_errors
from ..predictor.predictor import Predictor

_TREES = 50
# A run's worth is multiplied by this power of its chance of success. The model is least sure where runs fail, so
# with the chance alone, picks would crowd the edge of that region.
_CAUTION = 6


class Outlook:
    """Its methods take values (r, count) on the host, and are called inside the backend's scope.

    Args:
        failed_runs: Rows of the matrix, (f, width).

    Attributes:
        runs: The rows that the model was fitted to, or a sample of them. Only their columns of numbers mean anything.
    """

    def __init__(self, predictor: Predictor, failed_runs: np.ndarray | None, generator: np.random.Generator) -> None:
        self.backend, self._predictor = predictor.backend, predictor
        self._good = predictor.required_deviation.correlated(predictor.terms).runs
        if not len(self._good):
            raise ValueError("This model has been tested on too few rows to know where it is unsure. Fit it to more.")
        self.runs = self._good[:, predictor.columns.slope_columns]
        self._failed = self._good[:0] if failed_runs is None else failed_runs
        self._forest = None
        if len(self._failed):
            rows = np.concat([self._good, self._failed])
            # The trees work in float32, in which a large offset would swamp a column.
            self._origin, self._ranges = rows.min(axis=0), np.ptp(rows, axis=0) + 1e-300
            forest = ExtraTreesClassifier(_TREES, max_features=None, random_state=generator.integers(2**31))
            self._forest = forest.fit(self._in_unit_box(rows), np.arange(len(rows)) < len(self._good))

    def _in_unit_box(self, matrix: np.ndarray) -> np.ndarray:
        return np.clip(matrix - self._origin, 0, self._ranges) / self._ranges

    def has_failed(self, values: np.ndarray) -> np.ndarray:
        """A mask (r,) of the rows that are failed runs."""
        return is_among(self._predictor.columns.encode(values), self._failed)

    def weights(self, values: np.ndarray) -> np.ndarray:
        """(r,), from 0 to 1: the share of each run's worth that is left by the risk that it fails or is a repeat."""
        matrix = self._predictor.columns.encode(values)
        is_new = ~is_among(matrix, self._good)
        if self._forest is None:
            return 1.0 * is_new
        return is_new * self._forest.predict_proba(self._in_unit_box(matrix))[:, 1] ** _CAUTION

    def posterior(self, values: np.ndarray) -> tuple[Array, Array, Array]:
        """On the backend: the terms' first sum (r,), and over all sums, its covariance (r, r) and the noise (r,)."""
        xp, predictor = self.backend.xp, self._predictor
        matrix, errors = joint_errors(predictor, values)
        sums = predictor.evaluator.sums(matrix)
        covariance, noise = errors.covariance(np.ones(sums.shape[1])), xp.sum(errors.noise, axis=1)
        if predictor.output_map.exponential:  # a count's logarithm is the surer, the larger it is
            factors = xp.exp(-0.5 * sums[:, 0])
            covariance, noise = covariance * factors * factors[:, None], noise * factors**2
        return sums[:, 0], covariance, noise

    def stretches(self, values: np.ndarray) -> np.ndarray:
        """(r,): the mean factor by which undoing the outputs' warps multiplies a variance."""
        backend, predictor, output_map = self.backend, self._predictor, self._predictor.output_map
        if output_map.warps is None:
            return np.ones(len(values))
        sums = predictor.evaluator.sums(backend.asarray(predictor.columns.encode(values), "float64"))
        slopes, _ = output_map.slopes(output_map.mixed(sums, backend), backend)
        return np.mean(backend.to_host(slopes) ** 2, axis=1)

    def least_known(self, sign: float) -> float:
        """The least of `sign` times the first sum at the runs."""
        evaluator = self._predictor.evaluator
        return float(self.backend.xp.min(sign * evaluator.sums(self.backend.asarray(self._good, "float64"))[:, 0]))


def is_among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the `rows` that are equal to one of the `others`."""
    _, groups = group_rows(np.concat([rows, others]))
    return np.isin(groups[: len(rows)], groups[len(rows) :])
