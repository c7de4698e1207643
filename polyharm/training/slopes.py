"""Known derivatives of the targets by the inputs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import positive
from ..backends import Array, home_of, spans
from ..backends.placement import admit
from ..model import Cascade


@dataclass(frozen=True, eq=False)
class Slopes:
    """The slopes that a cascade's s outputs should have at each of r rows, along d directions.

    Each known slope adds `weight` × (its error)² to its row's loss, whatever the loss on the targets is.

    Args:
        values: (r, s, d), or (r, d) for one output, with NaN where a slope is unknown.
        directions: (d, n) for all rows, or (r, d, n), of length near 1. By default the n inputs' axes,
            so that `values` is shaped like ``cascade.jacobian(X)``.
        weight: What a slope's squared error counts for beside a target's.
    """

    values: Any
    directions: Any = None
    weight: float = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", positive("weight", self.weight))

    def rows_of_each(self) -> np.ndarray:
        """For each row of checked slopes, the number of directions along which one is known, (r,) on the host."""
        home, xp = home_of(self.values), home_of(self.values).xp
        counts = []
        with home.scope():
            for piece in _pieces(self.values, "float32"):
                counts.append(home.to_host(xp.count_nonzero(xp.any(~xp.isnan(piece), axis=1), axis=1)))
        return np.concat(counts)

    def of_rows(self, rows: np.ndarray) -> "Slopes":
        """The checked slopes of some rows."""
        directions = self.directions
        if directions is not None and directions.ndim == 3:
            directions = home_of(directions).take_rows(directions, rows)
        return Slopes(home_of(self.values).take_rows(self.values, rows), directions, self.weight)


def checked_slopes(gradients: Any, cascade: Cascade, n_rows: int) -> Slopes | None:
    """A user's `Slopes` or bare gradients, checked and not moved, with values (r, s, d)."""
    if gradients is None:
        return None
    slopes = gradients if isinstance(gradients, Slopes) else Slopes(gradients)
    directions = _checked_directions(slopes.directions, cascade, n_rows)
    n_directions = cascade.widths[0] if directions is None else directions.shape[-2]

    values, _ = admit(slopes.values, cascade.backend, "gradients")
    shape, wanted = tuple(values.shape), (n_rows, cascade.widths[-1], n_directions)
    if len(shape) == 2:
        values = values[:, None, :]
    if tuple(values.shape) != wanted:
        last_axis = "inputs" if directions is None else "directions"
        raise ValueError(f"gradients has shape {shape}: give {wanted}, for rows, outputs and {last_axis}.")
    if _has_any(values, cascade.dtype, lambda xp, piece: xp.isinf(piece)):
        raise ValueError(
            f"gradients has an entry that is infinite in {cascade.dtype}: give finite slopes, and NaN for unknown ones."
        )
    return Slopes(values, directions, slopes.weight)


def _checked_directions(directions: Any, cascade: Cascade, n_rows: int) -> Array | None:
    if directions is None:
        return None
    directions, _ = admit(directions, cascade.backend, "directions")
    shape, n_inputs = tuple(directions.shape), cascade.widths[0]
    if len(shape) < 2 or shape[:-2] not in ((), (n_rows,)) or shape[-1] != n_inputs or 0 in shape:
        raise ValueError(
            f"directions has shape {shape}: give (d, {n_inputs}) for all rows, or ({n_rows}, d, {n_inputs})."
        )
    if _has_any(directions, cascade.dtype, lambda xp, piece: ~xp.isfinite(piece)):
        raise ValueError("directions has NaN or infinity: give finite directions, and mark unknown slopes with NaN.")
    return directions


def _pieces(array: Array, dtype: str) -> Iterator[Array]:
    """An array that may be memory-mapped, a few rows at a time."""
    most_rows = max(1, 2**22 // math.prod(array.shape[1:]))
    for rows in spans(array.shape[0], most_rows):
        yield home_of(array).asarray(array[rows, ...], dtype)


def _has_any(array: Array, dtype: str, is_bad: Callable[[Any, Array], Array]) -> bool:
    home = home_of(array)
    with home.scope():
        return any(home.xp.any(is_bad(home.xp, piece)) for piece in _pieces(array, dtype))
