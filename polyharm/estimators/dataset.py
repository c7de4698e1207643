"""A fit's rows, and their split into training and validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import Array, Backend, home_of, spans
from ..backends.placement import on_host
from ..model import Cascade
from ..training.clustering import sample_rows
from ..training.data.arrays import ArraySource
from ..training.processes import Processes
from .scaling import Scaling, working_dtype

_MOST_CANDIDATES = 40_000


@dataclass(frozen=True)
class Dataset:
    """Checked arrays, wherever the user has them. Nothing here copies one whole.

    Attributes:
        y: Class numbers (rows,) or real targets (rows, s).
        encode: Turns some rows of y into the cascade's targets.
        rows: The numbers of the rows in use; all if None.
    """

    X: Array
    y: Array
    weights: Array | None
    encode: Callable[[Array], Array]
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return self.X.shape[0] if self.rows is None else len(self.rows)

    def subset(self, positions: np.ndarray) -> "Dataset":
        """Some of the rows in use, by position or mask."""
        rows = np.flatnonzero(positions) if positions.dtype == bool else positions
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def take(self, array: Array) -> Array:
        """The rows in use of X, y or the weights."""
        return array if self.rows is None else home_of(array).take_rows(array, self.rows)

    def split(self, n_held: int, generator: np.random.Generator) -> tuple["Dataset", "Dataset | None"]:
        """Hold out rows spread evenly over the targets. Every class keeps a row in training."""
        if not n_held:
            return self, None
        candidates = generator.permutation(sample_rows(len(self), _MOST_CANDIDATES, generator))
        keys = self.subset(candidates).take(self.y)
        home = home_of(keys)
        keys = keys if keys.ndim == 1 else home.asarray(keys[:, 0], "float64")
        order = home.xp.argsort(keys, stable=True)
        picks = ((np.arange(n_held) + generator.random()) * len(candidates) / n_held).astype(np.int64)
        if self.y.ndim == 1:
            ordered = home.xp.take(keys, order)
            picks = picks[np.r_[False, on_host(ordered[1:] == ordered[:-1])][picks]]
        held = np.zeros(len(self), dtype=bool)
        held[candidates[on_host(order)[picks]]] = True
        return (self.subset(~held), self.subset(held)) if held.any() else (self, None)

    def sample(
        self, most: int, backend: Backend, processes: Processes, generator: np.random.Generator
    ) -> tuple[Array, Array]:
        """Random rows of X and their y, from all processes in proportion, and the same on each."""
        share = -(-most * len(self) // sum(processes.counts(len(self))))
        # Each process draws its own numbers, so the shared generator must not be the one to do it.
        own = np.random.default_rng([int(generator.integers(2**63)), processes.rank])
        chosen = self.subset(sample_rows(len(self), share, own))
        X, y = chosen.take(self.X), chosen.take(self.y)
        if processes.size > 1:
            X, y = (np.concat(processes.gather(on_host(array))) for array in (X, y))
        order = generator.permutation(X.shape[0])
        X, y = (home_of(array).take_rows(array, order) for array in (X, y))
        return backend.asarray(X, working_dtype(X, "float32")), y

    def ranges(self, processes: Processes) -> np.ndarray:
        """Each column's range over the rows in use, in one streaming pass. It is not finite if an entry isn't."""
        home, extremes = home_of(self.X), []
        for span in spans(len(self), max(1, 2**20 // self.X.shape[1])):
            rows = self.X[span, :] if self.rows is None else home.take_rows(self.X, self.rows[span])
            rows = home.asarray(rows, working_dtype(rows, "float32"))
            extremes += [home.to_host(home.xp.min(rows, axis=0)), home.to_host(home.xp.max(rows, axis=0))]
        return np.ptp(np.concat(processes.gather(np.array(extremes, dtype=np.float64))), axis=0)

    def table(self, cascade: Cascade, scaling: Scaling, **options: Any) -> ArraySource:
        """These rows as the training loop's source."""

        def prepare(rows: Array) -> Array:
            return scaling.apply(rows, cascade.backend, cascade.dtype)

        arrays = self.X, self.y, self.weights
        return ArraySource(
            cascade, *arrays, rows=self.rows, prepare_inputs=prepare, prepare_targets=self.encode, **options
        )
