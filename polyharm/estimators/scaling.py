"""The smooth map from a user's columns to a cascade's inputs, and its derivative."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..backends import Array, Backend, home_of

_EXACT_IN_FLOAT32 = ("float32", "float16", "bool", "int8", "int16")


def working_dtype(data: Array, dtype: str) -> str:
    """The dtype to subtract centres in, so that an offset like a timestamp's swamps nothing."""
    return dtype if str(data.dtype).endswith(_EXACT_IN_FLOAT32) else "float64"


@dataclass(frozen=True, eq=False)
class Scaling:
    """x -> ([z, ramps] − mean) × mix, with z = gain asinh(rate (x − centre)). The arrays are NumPy's.

    Attributes:
        squash: Without it, the asinh is left out.
        ramp_columns: Ramp i is tanh(ramp_slopes[i] (z[ramp_columns[i]] − ramp_centres[i])).
        mix: A factor for each feature, or a matrix that projects them.
    """

    centre: np.ndarray
    rate: np.ndarray
    gain: np.ndarray
    squash: bool
    ramp_columns: np.ndarray
    ramp_centres: np.ndarray
    ramp_slopes: np.ndarray
    mean: np.ndarray
    mix: np.ndarray

    @classmethod
    def of_columns(cls, centre: np.ndarray, rate: np.ndarray, gain: np.ndarray, *, squash: bool) -> "Scaling":
        """With no ramps, and nothing done after z."""
        none = np.zeros(0)
        return cls(
            centre, rate, gain, squash, none.astype(np.int64), none, none, np.zeros(len(gain)), np.ones(len(gain))
        )

    @property
    def n_outputs(self) -> int:
        """The number of the cascade's inputs."""
        return self.mix.shape[-1]

    @property
    def has_ramps(self) -> bool:
        """Whether there are any ramps."""
        return len(self.ramp_columns) > 0

    @property
    def projects(self) -> bool:
        """Whether `mix` is a matrix."""
        return self.mix.ndim == 2

    def mixed(self, factors: Any) -> "Scaling":
        """With each output multiplied by a factor."""
        return replace(self, mix=self.mix * factors)

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self._fields()

    @cached_property
    def _placed(self) -> dict[tuple[Backend, str], dict[str, Array]]:
        return {}

    def _on(self, backend: Backend, dtype: str) -> dict[str, Array]:
        if (backend, dtype) not in self._placed:
            arrays = {name: value for name, value in self._fields().items() if name != "squash"}
            arrays["spread_ramps"] = self.ramp_columns[:, None] == np.arange(len(self.gain))
            self._placed[backend, dtype] = {
                name: backend.asarray(array, "int64" if name == "ramp_columns" else dtype)
                for name, array in arrays.items()
            }
        return self._placed[backend, dtype]

    def _stages(self, rows: Array, backend: Backend, dtype: str) -> tuple[Array, Array, Array | None]:
        """The argument of the asinh, z and the ramps."""
        wide = working_dtype(rows, dtype) if self._fits_float32 else "float64"
        xp, own, exact = backend.xp, self._on(backend, dtype), self._on(backend, wide)
        linear = backend.asarray(rows, wide) - exact["centre"]
        linear *= exact["rate"]
        z = backend.asarray(xp.asinh(linear) if self.squash else linear, dtype) * own["gain"]
        if not self.has_ramps:
            return linear, z, None
        ramps = xp.take(z, own["ramp_columns"], axis=1) - own["ramp_centres"]
        ramps *= own["ramp_slopes"]
        return linear, z, xp.tanh(ramps)

    @cached_property
    def _fits_float32(self) -> bool:
        with np.errstate(all="ignore"):
            lost = np.abs(self.centre - self.centre.astype(np.float32)) * self.rate
        return bool(np.all(lost < 1e-6) and np.all(self.rate < 1e30))

    def apply(self, rows: Array, backend: Backend, dtype: str) -> Array:
        """Rows (r, n), on the host or the backend -> the cascade's inputs on the backend."""
        own, (_, features, ramps) = self._on(backend, dtype), self._stages(rows, backend, dtype)
        if ramps is not None:
            features = backend.xp.concat([features, ramps], axis=1)
        features -= own["mean"]
        return features @ own["mix"] if self.projects else features * own["mix"]

    def pull_back(self, rows: Array, by_outputs: Array, dtype: str) -> Array:
        """Gradients (r, m, n_outputs) by the cascade's inputs -> gradients (r, m, n) by the rows."""
        backend = home_of(by_outputs)
        xp, own, n = backend.xp, self._on(backend, dtype), len(self.gain)
        linear, _, ramps = self._stages(rows, backend, dtype)
        by_features = _times(xp, by_outputs, own["mix"].mT) if self.projects else by_outputs * own["mix"]
        by_z = by_features[..., :n]
        if ramps is not None:
            by_ramps = by_features[..., n:] * ((1.0 - ramps * ramps) * own["ramp_slopes"])[:, None, :]
            by_z = by_z + _times(xp, by_ramps, own["spread_ramps"])
        slope = own["gain"] * own["rate"]
        if self.squash:
            slope = backend.asarray(1.0 / xp.hypot(linear, xp.ones_like(linear)), dtype)[:, None, :] * slope
        return by_z * slope


def _times(xp: Any, stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product."""
    return xp.reshape(xp.reshape(stack, (-1, stack.shape[-1])) @ matrix, (*stack.shape[:-1], matrix.shape[1]))
