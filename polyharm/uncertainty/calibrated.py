"""The deviation of every model that this release fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..backends import Array, Backend
from ..terms.term import Term, summed
from .column_doubts import ColumnDoubts
from .deviation import Deviation
from .process import ErrorProcess, Variances

_MOST_RUNS, _MOST_RUN_NUMBERS = 1000, 2**14


@dataclass(frozen=True, eq=False)
class CalibratedDeviation(Deviation):
    """The errors of a model's m sums, as Gaussian processes that were calibrated on held-out rows.

    Attributes:
        processes: One for all sums, or one for each.
        doubts: What is added beyond the data and for missing values, if anything.
        loadings: (any, m). Two sums' errors at one row are correlated by the product of their columns.
        runs: (any, n): the training rows, or a sample of them, which the next runs are chosen beside.
    """

    processes: tuple[ErrorProcess, ...]
    doubts: ColumnDoubts | None
    loadings: np.ndarray
    runs: np.ndarray
    kind = "calibrated"

    def __post_init__(self) -> None:
        m = self.loadings.shape[1]
        if self.served[-1].stop != m or (self.doubts and self.doubts.effects.shape != (self.runs.shape[1], m)):
            raise ValueError("A deviation's parts don't have matching shapes.")

    @property
    def served(self) -> list[slice]:
        """The sums that each process serves."""
        count = len(self.processes[0].floor)
        return [slice(number * count, (number + 1) * count) for number in range(len(self.processes))]

    @property
    def own_terms(self) -> Sequence[Term]:
        return [process.spline for process in self.processes if process.spline]

    def correlated(self, terms: Sequence[Term]) -> Self:
        return self

    def bind_variances(self, terms: Sequence[Term]) -> Callable[[Array], Variances]:
        """The function from float64 rows (r, n) to the processes' variances (r, m), without the `doubts`."""
        backend = terms[0].backend
        processes = [process.bind(backend) for process in self.processes]

        def variances(rows: Array) -> Variances:
            predictions = summed(terms, rows, "float64")
            parts = [process(rows, predictions[:, sums]) for process, sums in zip(processes, self.served, strict=True)]
            return Variances(*(backend.xp.concat(part, axis=1) for part in zip(*parts, strict=True)))

        return variances

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        backend, variances, doubts = terms[0].backend, self.bind_variances(terms), self.doubts
        if doubts is not None:
            distances, slopes = doubts.bind_distances(backend), backend.asarray(doubts.slopes, "float64")

        def deviation(rows: Array) -> Array:
            rows = backend.asarray(rows, "float64")
            smooth, noise = variances(rows)
            if doubts is not None:
                smooth = smooth + distances(rows) ** 2 @ slopes
            return backend.xp.sqrt(smooth + noise)

        return deviation

    @property
    def gap_variances(self) -> np.ndarray | None:
        return self.doubts.effects if self.doubts else None

    def to(self, backend: Backend) -> Self:
        return replace(self, processes=tuple(process.to(backend) for process in self.processes))

    def record(self) -> dict[str, Any]:
        doubts = self.doubts and dict(vars(self.doubts))
        return super().record() | {"processes": [process.record() for process in self.processes], "doubts": doubts}

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> Self:
        processes = tuple(ErrorProcess.from_record(process, backend) for process in record["processes"])
        doubts = record["doubts"] and ColumnDoubts(**record["doubts"])
        return cls(processes, doubts, record["loadings"], record["runs"])


def kept_runs(rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """As many of the host rows as a deviation keeps."""
    count = min(len(rows), _MOST_RUNS, 1 + _MOST_RUN_NUMBERS // rows.shape[1])
    return rows[generator.choice(len(rows), count, replace=False)]
