"""What `partial_fit` remembers of the rows that have gone by. All of it is bounded."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend
from ..data.seen import Seen


class Reservoir(NamedTuple):
    """A stream's first rows, on the backend. While they are few, the model is scaled and trained on them anew.

    Attributes:
        X: (r, n).
        y: Class numbers (r,), or targets (r, s) in the user's units.
        weights: (r,).
    """

    X: Array
    y: Array
    weights: Array

    def converted(self, convert: Any) -> "Reservoir":
        """With ``convert(array, dtype)`` for each array."""
        y_dtype = "int32" if self.y.ndim == 1 else "float64"
        return Reservoir(convert(self.X, "float64"), convert(self.y, y_dtype), convert(self.weights, "float64"))


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The latest predictions that were made of rows before they were learned, on the host.

    Attributes:
        sums: (v, s).
        targets: (v, s), encoded.
        given_weights: (v,).
    """

    sums: np.ndarray
    targets: np.ndarray
    given_weights: np.ndarray

    @classmethod
    def none(cls, n_outputs: int) -> "Forecasts":
        """With no rows."""
        return cls(np.zeros((0, n_outputs)), np.zeros((0, n_outputs)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def weights(self) -> np.ndarray:
        """(v,), of mean 1."""
        return self.given_weights / self.given_weights.mean()

    def extended(self, later: "Forecasts", most: int) -> "Forecasts":
        """The last `most` of these and the later ones."""
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Forecasts(*(np.concat(pair)[-most:] for pair in pairs))


@dataclass(frozen=True, eq=False)
class Stream:
    """The state of a series of calls of `partial_fit`.

    Attributes:
        forecasts: What the model is calibrated on.
        seen: The rows learned so far. Predictions of those would flatter the model.
        repeats: Whether the last rows that could be checked were mostly such rows.
        extremes: (2, n): each column's least and greatest value so far.
        n_rows: The new rows so far.
        scaled_at: How many there were when the scaling was chosen.
        calibrated_at: Likewise for the calibration.
        reservoir: All of the rows, until there are enough to settle the scaling.
    """

    forecasts: Forecasts
    seen: Seen
    repeats: bool
    extremes: np.ndarray
    n_rows: int = 0
    scaled_at: int = 0
    calibrated_at: int = 0
    reservoir: Reservoir | None = None

    def moved(self, source: Backend, target: Backend) -> "Stream":
        """This stream on another backend."""
        if self.reservoir is None:
            return self
        reservoir = self.reservoir.converted(lambda array, dtype: target.asarray(source.to_host(array), dtype))
        return replace(self, reservoir=reservoir)

    def record(self, backend: Backend) -> dict[str, Any]:
        """The stream as plain values and host arrays."""
        reservoir = self.reservoir and list(self.reservoir.converted(lambda array, _: backend.to_host(array)))
        parts = {"forecasts": dict(vars(self.forecasts)), "seen": dict(vars(self.seen)), "reservoir": reservoir}
        return vars(self) | parts

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> "Stream":
        """The inverse of `record`."""
        parts: dict[str, Any] = {
            "forecasts": Forecasts(**record["forecasts"]),
            "seen": Seen(**record["seen"]),
            "reservoir": record["reservoir"] and Reservoir(*record["reservoir"]).converted(backend.asarray),
        }
        return cls(**record | parts)
