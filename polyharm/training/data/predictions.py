"""A cascade's outputs beside their targets."""

from typing import NamedTuple

from ...backends import Array, Backend
from ..processes import ALONE, Processes
from ..step.weights import column_means


class Predictions(NamedTuple):
    """A cascade's outputs (r, s) for this process's rows, with their targets (r, s) and weights (r, 1) or None."""

    outputs: Array
    targets: Array
    weights: Array | None
    processes: Processes = ALONE

    def mean(self, backend: Backend, terms: Array) -> float:
        """The weighted mean, over all processes' rows, of each row's sum of `terms` (r, m)."""
        return float(column_means(backend, self.processes, terms, self.weights).sum())
