"""A sample of a regressor's rows on the host, for the quick Gaussian processes that prepare its targets."""

import numpy as np

from ..backends import Array, get_backend
from ..backends.placement import on_host
from ..data.hashes import row_hashes
from ..learners.task import Task
from ..learners.unit_columns import UnitColumns
from ..splines.tuning import Observations
from .components import curve_numbers

# More rows are drawn than are kept, since some may be copies of others.
_DRAWN_PER_KEPT = 4


class Sketch:
    """At most `most` rows that differ in X, in random order. They are the same on every process.

    Attributes:
        points: (k, live), their unit columns.
        y: (k, s), in the user's units, with NaN for unknown values.
        standardised: (k, s), the same as the task's output map has them.
        curves: The numbers of the outputs, in runs of neighbours that are points of one curve.
    """

    def __init__(self, task: Task, most: int) -> None:
        self.host, output_map, seed = get_backend("numpy"), task.targets.output_map, task.config.seed
        X, y = task.data.sample(_DRAWN_PER_KEPT * most, np.random.default_rng(seed))
        kept = np.unique(row_hashes([X], seed), return_index=True)[1][:most]
        X = task.backend.take_rows(X, kept)
        self.y = on_host(y).astype(np.float64)[kept]
        self.standardised = output_map.standardised(self.y, self.host)
        known = np.nan_to_num(self.standardised)
        self.columns = UnitColumns.of(task, X, task.backend.asarray(known, "float64"))
        self.points = self.points_of(X)

        is_pair = ~np.isnan(self.y[:, 1:] + self.y[:, :-1])
        squares = [np.sum(side**2 * is_pair, axis=0) for side in (known[:, 1:], known[:, :-1])]
        correlations = np.sum(known[:, 1:] * known[:, :-1], axis=0) / np.sqrt(squares[0] * squares[1] + 1e-300)
        numbers = curve_numbers(correlations, output_map.scale)
        self.curves = np.split(np.arange(len(numbers)), 1 + np.flatnonzero(np.diff(numbers)))

    def points_of(self, X: Array) -> np.ndarray:
        """Rows of the task's matrix -> their unit columns."""
        return self.columns.apply(on_host(X).astype(np.float64), self.host)

    def observations(self, rows: np.ndarray, values: np.ndarray) -> Observations:
        """Some of the rows, with `values` (rows, m) at them."""
        return Observations(self.points[None, rows], values[None], np.ones((1, len(rows), 1)), self.host)
