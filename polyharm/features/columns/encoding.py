"""The map from values to the matrix. It runs wherever the values lie."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ...backends import Array, Backend, cached_method, home_of
from ..scaling import working_dtype
from .clock import DAY, YEAR

#: The kinds of feature, in their order in the matrix.
FEATURE_KINDS = ("value", "gap", "level", "weekday", "season", "hour", "lookup")
# 1 January 1970 was a Thursday, and weekdays count from Monday.
_FIRST_WEEKDAY = 3
_WEEK = 7 * DAY


class Feature(NamedTuple):
    """One column of the matrix.

    Attributes:
        kind: One of `FEATURE_KINDS`.
        owner: The column of values that it is a function of.
        fill: What it is where that value is NaN.
        constant: The level or the weekday that it marks, a wave's phase, or where its part of the table starts.
    """

    kind: str
    owner: int
    fill: float
    constant: float = 0.0


class _Placed(NamedTuple):
    """An encoding on a backend, in one dtype. Each run of features of one kind has its function of their values."""

    owners: Array
    fills: Array
    runs: list[tuple[slice, Callable[[Array], Array]]]


def _function(kind: str, constants: np.ndarray, table: np.ndarray, backend: Backend, dtype: str) -> Callable:
    """The function from values (r, k) to k features of one kind. What it gives for NaN is not used."""
    xp = backend.xp
    if kind == "value":
        return lambda values: values
    if kind == "gap":
        return xp.zeros_like
    if kind == "level":
        levels = backend.asarray(constants, "float64")
        return lambda values: backend.asarray(values == levels, dtype)
    if kind == "weekday":
        midnights = backend.asarray((constants - _FIRST_WEEKDAY) * DAY, "float64")
        return lambda seconds: backend.asarray((seconds - midnights) % _WEEK < DAY, dtype)
    if kind in ("season", "hour"):
        frequency = 2 * math.pi / (YEAR if kind == "season" else DAY)
        phases = backend.asarray(2 * math.pi * constants, "float64")
        return lambda seconds: backend.asarray(xp.cos(seconds * frequency - phases), dtype)
    starts, entries = backend.asarray(constants, "int64"), backend.asarray(table, dtype)

    def looked_up(values: Array) -> Array:
        places = backend.asarray(xp.where(xp.isnan(values), xp.zeros_like(values), values), "int64") + starts
        return xp.reshape(xp.take(entries, xp.reshape(places, (-1,))), values.shape)

    return looked_up


@dataclass(frozen=True, eq=False)
class Encoding:
    """values (r, count) -> the matrix (r, width). The first four arrays (width,) are those of its `Feature`s.

    Attributes:
        kinds: Places in `FEATURE_KINDS`.
        table: What the "lookup" features read: for each in turn, a number for every level of its owner.
    """

    kinds: np.ndarray
    owners: np.ndarray
    fills: np.ndarray
    constants: np.ndarray
    table: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.kinds, self.owners, self.fills, self.constants)}
        if shapes != {(self.width,)} or self.table.ndim != 1 or self.width == 0:
            raise ValueError("An encoding's arrays don't have matching shapes.")
        are_whole = self.kinds.dtype == self.owners.dtype == np.int64
        if not are_whole or not np.isin(self.kinds, range(len(FEATURE_KINDS))).all():
            raise ValueError("An encoding has a feature of an unknown kind.")
        if not all(np.isfinite(array).all() for array in (self.fills, self.constants, self.table)):
            raise ValueError("An encoding has numbers that are not finite.")

    @classmethod
    def of(cls, features: Sequence[Feature], table: Any = ()) -> "Encoding":
        """Features of one kind are put side by side, to be computed at once."""
        kinds, owners, fills, constants = zip(*sorted(features, key=lambda f: FEATURE_KINDS.index(f.kind)), strict=True)
        whole = np.array([[FEATURE_KINDS.index(kind) for kind in kinds], owners], dtype=np.int64)
        real = np.array([fills, constants], dtype=np.float64)
        return cls(whole[0], whole[1], real[0], real[1], np.asarray(table, dtype=np.float64))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.kinds)

    @property
    def features(self) -> list[Feature]:
        """The matrix's columns, in order."""
        kinds = [FEATURE_KINDS[kind] for kind in self.kinds]
        return list(map(Feature, kinds, self.owners.tolist(), self.fills.tolist(), self.constants.tolist()))

    def is_of_kind(self, kind: str) -> np.ndarray:
        """A mask (width,) of the features of one kind."""
        return self.kinds == FEATURE_KINDS.index(kind)

    @cached_method
    def _on(self, backend: Backend, dtype: str) -> _Placed:
        runs, start = [], 0
        for kind, features in groupby(self.kinds.tolist()):
            run = slice(start, start + len(list(features)))
            runs.append((run, _function(FEATURE_KINDS[kind], self.constants[run], self.table, backend, dtype)))
            start = run.stop
        return _Placed(backend.asarray(self.owners, "int64"), backend.asarray(self.fills, dtype), runs)

    def apply(self, values: Array, home: Backend | None = None) -> Array:
        """The matrix of some rows, where they lie. It is finite unless they hold infinity."""
        home, dtype = home or home_of(values), working_dtype(values, "float32")
        with home.scope():
            xp, own = home.xp, self._on(home, dtype)
            owned = home.asarray(values, dtype)
            if not self._has_each_column_once(values.shape[1]):
                owned = xp.take(owned, own.owners, axis=1)
            parts = [function(owned[:, run]) for run, function in own.runs]
            return xp.where(xp.isnan(owned), own.fills, xp.concat(parts, axis=1) if len(parts) > 1 else parts[0])

    @cached_method
    def _has_each_column_once(self, count: int) -> bool:
        return np.array_equal(self.owners, np.arange(count))

    def record(self) -> dict[str, Any]:
        """The fields by name. ``Encoding(**record)`` is the inverse."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self.record()  # without its copies on a device


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """A matrix that is never held whole: its rows are made when they are asked for.

    Attributes:
        values: (r, count), wherever the user has them.
        encoding: From them to the matrix.
    """

    values: Array
    encoding: Encoding

    @property
    def shape(self) -> tuple[int, int]:
        """(r, width)."""
        return self.values.shape[0], self.encoding.width
