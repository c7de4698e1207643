"""Where the next runs may lie: in a box, or among candidates. Rows are values (r, count) on the host."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import qmc

from ..features.columns import Columns
from ..model.points import group_rows
from .outlook import Outlook

#: A sample has this many rows. It is a power of 2, as Sobol's sequence needs.
SAMPLE_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Box:
    """Each column of numbers anywhere from `low` to `high`."""

    low: np.ndarray
    high: np.ndarray
    generator: np.random.Generator

    @classmethod
    def of(cls, bounds: np.ndarray, columns: Columns, generator: np.random.Generator) -> Self:
        """The box of a user's bounds."""
        for position in range(columns.count):
            if columns.kind_of(position) != "number":
                raise ValueError(
                    f"Column {columns.name_of(position)!r} is read as {columns.kind_of(position)!r}, and bounds serve "
                    "only for numbers. Give candidates instead: a table of the runs that could be made."
                )
        if bounds.shape != (columns.count, 2):
            raise ValueError(f"bounds has shape {bounds.shape}: give ({columns.count}, 2), a pair for each column.")
        low, high = bounds.astype(np.float64).T
        if not np.all(np.isfinite(low) & np.isfinite(high) & (low <= high)) or np.all(low == high):
            raise ValueError("Give finite bounds, each column's least value first. At least one column must be free.")
        return cls(low, high, generator)

    def sample(self) -> np.ndarray:
        """Rows that stand for the whole space."""
        return self._from_unit(self._sobol())

    def outskirts(self) -> np.ndarray:
        """Further rows to pick from, which crowd towards the faces as Chebyshev's points do."""
        return self._from_unit(np.sin(0.5 * np.pi * self._sobol()[: SAMPLE_ROWS // 2]) ** 2)

    def starts(self, runs: np.ndarray) -> np.ndarray:
        """The rows from which a search for an optimum starts."""
        return np.concat([self.sample(), np.clip(runs, self.low, self.high)])

    def near(self, rows: np.ndarray, reach: float) -> np.ndarray:
        """A row beside each of these, up to about `reach` times the box away in some of the columns."""
        sizes = reach * self.generator.uniform(0.1, 1, (len(rows), 1)) ** 2
        is_moved = self.generator.random(rows.shape) < self.generator.uniform(0.3, 1.3, (len(rows), 1))
        steps = sizes * is_moved * self.generator.standard_normal(rows.shape)
        return np.clip(rows + steps * (self.high - self.low), self.low, self.high)

    def _sobol(self) -> np.ndarray:
        return qmc.Sobol(len(self.low), seed=self.generator).random(SAMPLE_ROWS)

    def _from_unit(self, unit: np.ndarray) -> np.ndarray:
        return np.minimum(self.low + unit * (self.high - self.low), self.high)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The distinct rows of a user's table that are not failed runs, shuffled, and their positions in it."""

    rows: np.ndarray
    positions: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, outlook: Outlook, n_picks: int, generator: np.random.Generator) -> Self:
        """The candidates among some values. They must be enough."""
        values = values.astype(np.float64)
        first, _ = group_rows(values)
        positions = generator.permutation(first[~outlook.has_failed(values[first])])
        if len(positions) < n_picks:
            raise ValueError(f"n is {n_picks}, but only {len(positions)} candidates differ and are not failed runs.")
        return cls(values[positions], positions)

    def sample(self) -> np.ndarray:
        """Rows that stand for the whole space."""
        return self.rows[: 2 * SAMPLE_ROWS]

    def outskirts(self) -> np.ndarray:
        """No further rows."""
        return self.rows[:0]

    def starts(self, runs: np.ndarray) -> np.ndarray:
        """All rows."""
        return self.rows

    def near(self, rows: np.ndarray, reach: float) -> np.ndarray:
        """No further rows."""
        return self.rows[:0]

    def positions_of(self, picks: np.ndarray) -> np.ndarray:
        """Where some of the rows were in the user's table."""
        _, groups = group_rows(np.concat([self.rows, picks]))
        return self.positions[np.argsort(groups[: len(self.rows)])[groups[len(self.rows) :]]]
