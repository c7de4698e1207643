"""A fit's rows. What several processes must add up over their rows is added up here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend, ceil_div, get_backend, home_of, spans
from ..backends.placement import on_host
from ..features.columns import EncodedRows
from ..features.fit_scaling import real_ranges
from ..features.scaling import Scaling, working_dtype
from ..model import Cascade
from ..training.clustering import sample_rows
from ..training.data.arrays import ArraySource
from ..training.processes import Processes
from .inputs import rows_with_weight

_CHUNK_ELEMENTS = 2**20


class Given(NamedTuple):
    """A call's rows before its targets are read.

    Attributes:
        X: The checked matrix (rows, n), as an array or as `EncodedRows`.
        y: As the user gave it.
        weights: Checked (rows,), or None for ones.
        used: A mask (rows,) on the host of the rows that count, or None for all. The others may hold anything.
    """

    X: Array
    y: Any
    weights: Array | None
    backend: Backend
    processes: Processes
    used: np.ndarray | None = None

    def dataset(self, y: Array, encode: Callable[[Array], Array]) -> "Dataset":
        """The used rows, with their targets as they were read."""
        rows = None if self.used is None else np.flatnonzero(self.used)
        return Dataset(self.X, y, self.weights, self.backend, self.processes, encode, rows)


@dataclass(frozen=True)
class Dataset:
    """This process's checked arrays, wherever the user has them. Nothing here copies one whole.

    Attributes:
        X: The matrix (rows, n). It may be `EncodedRows`, so read it by `take`, `pieces`, `sample` or `source`.
        y: Class numbers (rows,) or real targets (rows, s).
        weights: (rows,), or None for ones.
        backend: Where the fit runs.
        processes: Those that share the fit, each with its own rows.
        encode: Turns some rows of y into what the terms should sum to, (r, s) on the backend.
        rows: The numbers of the rows in use; all if None.
        unknown: A mask (rows, s) on the host of the real targets that were NaN and have been filled, if any were.
    """

    X: Array
    y: Array
    weights: Array | None
    backend: Backend
    processes: Processes
    encode: Callable[[Array], Array]
    rows: np.ndarray | None = None
    unknown: np.ndarray | None = None

    def __len__(self) -> int:
        return self.X.shape[0] if self.rows is None else len(self.rows)

    def total_rows(self) -> int:
        """The number of rows in use over all processes."""
        return sum(self.processes.counts(len(self)))

    def agreed(self, value: Any) -> Any:
        """The first process's `value`, for results that processors may round differently."""
        return self.processes.gather(value)[0]

    def total(self, numbers: Any) -> np.ndarray:
        """The sum of every process's host `numbers`."""
        return np.sum(self.processes.gather(numbers), axis=0)

    def joined(self, array: np.ndarray) -> np.ndarray:
        """Every process's host `array`, end to end in the order of their ranks."""
        return np.concat(self.processes.gather(array))

    def subset(self, positions: np.ndarray) -> "Dataset":
        """Some of the rows in use, by position or mask."""
        rows = np.flatnonzero(positions) if positions.dtype == bool else positions
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def on_host(self) -> "Dataset":
        """These rows on NumPy. They still need an encoding there."""
        X = replace(self.X, values=on_host(self.X.values)) if isinstance(self.X, EncodedRows) else on_host(self.X)
        return replace(self, X=X, y=on_host(self.y), weights=on_host(self.weights), backend=get_backend("numpy"))

    def take(self, array: Array) -> Array:
        """The rows in use of X, y or the weights."""
        if isinstance(array, EncodedRows):
            return array.encoding.apply(self.take(array.values))
        return array if self.rows is None else home_of(array).take_rows(array, self.rows)

    def pieces(self, array: Array, width: int | None = None) -> Iterator[Array]:
        """The rows in use of X or y, a few at a time. `width` is the work for a row, by default its columns."""
        if isinstance(array, EncodedRows):
            yield from map(array.encoding.apply, self.pieces(array.values, width or array.shape[1]))
            return
        for span in spans(len(self), max(1, _CHUNK_ELEMENTS // (width or array.shape[1]))):
            if self.rows is None:
                yield array[span, ...]
            else:
                yield home_of(array).take_rows(array, self.rows[span])

    def host_weights(self) -> np.ndarray:
        """The weights of the rows in use, on the host."""
        return np.ones(len(self)) if self.weights is None else on_host(self.take(self.weights))

    def with_unit_weights(self) -> "Dataset":
        """Those of the rows in use that have weight, with weights of mean 1."""
        if self.weights is None:
            return self
        used = rows_with_weight(self.take(self.weights))
        data = self if used is None else self.subset(used)
        xp, own = home_of(self.weights).xp, data.take(self.weights)
        largest = max(self.processes.gather(float(xp.max(own))))
        total = self.total(float(xp.sum(own / largest)))  # in units of the largest, so that it can't overflow
        return replace(data, weights=self.weights / largest * float(data.total_rows() / total))

    def sample(self, most: int, generator: np.random.Generator) -> tuple[Array, Array]:
        """Random rows of X, on the backend, and their y. They come from all processes, and are the same on each."""
        X, y = self.subset(self.sample_positions(most, generator)).gathered()
        order = generator.permutation(X.shape[0])
        return self.backend.take_rows(X, order), home_of(y).take_rows(y, order)

    def sample_positions(self, most: int, generator: np.random.Generator) -> np.ndarray:
        """The sorted positions of this process's part of about `most` random rows."""
        share = ceil_div(most * len(self), self.total_rows())
        # Each process draws its own numbers, so the shared generator must not be the one to do it.
        own = np.random.default_rng([int(generator.integers(2**63)), self.processes.rank])
        return sample_rows(len(self), share, own)

    def gathered(self) -> tuple[Array, Array]:
        """All processes' rows in use of X, on the backend, and of y. They must be few."""
        X, y = self.take(self.X), self.take(self.y)
        if self.processes.size > 1:
            X, y = self.joined(on_host(X)), self.joined(on_host(y))
        return self.backend.asarray(X, working_dtype(X, "float32")), y

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's least and greatest value over the rows in use, from one streaming pass."""
        found = []
        for piece in self.pieces(self.X):
            home = home_of(piece)
            rows = home.asarray(piece, working_dtype(piece, "float32"))
            found += [home.to_host(home.xp.min(rows, axis=0)), home.to_host(home.xp.max(rows, axis=0))]
        everyones = np.concat(self.processes.gather(np.array(found, dtype=np.float64)))
        return everyones.min(axis=0), everyones.max(axis=0)

    def target_extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Likewise for the known real targets."""
        least, greatest = np.outer([np.inf, -np.inf], np.ones(self.y.shape[1]))
        for piece in map(on_host, self.pieces(self.y)):
            least, greatest = np.fmin(least, np.fmin.reduce(piece)), np.fmax(greatest, np.fmax.reduce(piece))
        return np.min(self.processes.gather(least), axis=0), np.max(self.processes.gather(greatest), axis=0)

    def known(self, n_outputs: int) -> np.ndarray:
        """A mask (rows in use, n_outputs) on the host of the encoded targets that are the user's own.

        Components of y, which are fewer than its columns, count as such, since they rest mostly on known values.
        """
        if self.unknown is None or n_outputs < self.unknown.shape[1]:
            return np.ones((len(self), n_outputs), dtype=bool)
        return ~self.take(self.unknown)

    def ranges(self) -> np.ndarray:
        """Each column's range over the rows in use, or 0 if it is constant but for rounding."""
        return real_ranges(*self.extremes(), next(self.pieces(self.X)))

    def source(self, cascade: Cascade, scaling: Scaling, **options: Any) -> ArraySource:
        """These rows as the training loop's source of batches."""
        values, encoding = (self.X.values, self.X.encoding) if isinstance(self.X, EncodedRows) else (self.X, None)

        def prepare(rows: Array) -> Array:
            matrix = rows if encoding is None else encoding.apply(rows)
            return scaling.apply(matrix, cascade.backend, cascade.dtype)

        options |= {"rows": self.rows, "processes": self.processes}
        arrays = values, self.y, self.weights
        return ArraySource(cascade, *arrays, prepare_inputs=prepare, prepare_targets=self.encode, **options)
