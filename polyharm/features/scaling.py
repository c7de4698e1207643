"""The smooth map from numeric columns to a term's inputs, and its derivatives."""

from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend, cached_method

_EXACT_IN_FLOAT32 = ("float32", "float16", "bool", "int8", "int16")


def working_dtype(data: Array, dtype: str) -> str:
    """The dtype to subtract centres in, so that an offset like a timestamp's swamps nothing."""
    return dtype if _is_exact_in_float32(data.dtype.__class__, data.dtype) else "float64"


@cache
def _is_exact_in_float32(library: Any, dtype: Any) -> bool:
    """Printing a dtype is slow. The library comes first in the key, so two libraries' dtypes are never compared."""
    return str(dtype).endswith(_EXACT_IN_FLOAT32)


class _Placed(NamedTuple):
    """A scaling's arrays on a backend, in one dtype. Vectors are rows, since NumPy is faster on equal shapes."""

    centre: Array
    rate: Array
    gain: Array
    ramp_columns: Array
    ramp_centres: Array
    ramp_slopes: Array
    ramp_owners: Array  # (ramps, n), with a 1 at each ramp's column
    mean: Array
    mix: Array


class _Stages(NamedTuple):
    """What a scaling computes on its way, for r rows."""

    linear: Array  # (r, n), the argument of the asinh
    z: Array  # (r, n)
    ramps: Array | None  # (r, ramps)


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

    def __post_init__(self) -> None:
        n, n_ramps = len(self.centre), len(self.ramp_columns)
        by_column = {array.shape for array in (self.centre, self.rate, self.gain)}
        by_ramp = {array.shape for array in (self.ramp_columns, self.ramp_centres, self.ramp_slopes)}
        by_feature = {self.mean.shape, self.mix.shape[:1]}
        if (by_column, by_ramp, by_feature) != ({(n,)}, {(n_ramps,)}, {(n + n_ramps,)}):
            raise ValueError("A scaling's arrays don't have matching shapes.")
        if not np.all((self.ramp_columns >= 0) & (self.ramp_columns < n)):
            raise ValueError("A scaling has a ramp on a column that it lacks.")

    @classmethod
    def of_columns(cls, centre: np.ndarray, rate: np.ndarray, gain: np.ndarray, *, squash: bool) -> "Scaling":
        """With no ramps, and nothing done after z."""
        n, none = len(gain), np.zeros(0)
        return cls(centre, rate, gain, squash, none.astype(np.int64), none, none, np.zeros(n), np.ones(n))

    @classmethod
    def linear(cls, centre: np.ndarray, rate: np.ndarray) -> "Scaling":
        """x -> rate (x − centre)."""
        return cls.of_columns(centre, rate, np.ones(len(centre)), squash=False)

    @property
    def n_inputs(self) -> int:
        """The number of columns."""
        return len(self.centre)

    @property
    def n_features(self) -> int:
        """The number of columns and ramps."""
        return len(self.mean)

    @property
    def n_outputs(self) -> int:
        """The number of the term's inputs."""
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

    def record(self) -> dict[str, Any]:
        """The fields by name. ``Scaling(**record)`` is the inverse."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self.record()  # processes exchange scalings, and not their copies on a device

    @cached_method
    def _on(self, backend: Backend, dtype: str) -> _Placed:
        arrays = self.record() | {"ramp_owners": self.ramp_columns[:, None] == np.arange(self.n_inputs)}
        placed = {name: backend.asarray(np.atleast_2d(arrays[name]), dtype) for name in _Placed._fields}
        placed["ramp_columns"] = backend.asarray(self.ramp_columns, "int64")
        return _Placed(**placed)

    @cached_property
    def _fits_float32(self) -> bool:
        with np.errstate(all="ignore"):
            lost = np.abs(self.centre - self.centre.astype(np.float32)) * self.rate
        return bool(np.all(lost < 1e-6) and np.all(self.rate < 1e30))

    def _stages(self, rows: Array, backend: Backend, dtype: str, own: _Placed) -> _Stages:
        xp, wide, exact = backend.xp, dtype, own
        if dtype == "float32" and not (self._fits_float32 and working_dtype(rows, dtype) == dtype):
            wide, exact = "float64", self._on(backend, "float64")
        linear = backend.asarray(rows, wide) - exact.centre
        linear *= exact.rate
        z = backend.asarray(xp.asinh(linear) if self.squash else linear, dtype) * own.gain
        if not self.has_ramps:
            return _Stages(linear, z, None)
        ramps = xp.take(z, own.ramp_columns, axis=1) - own.ramp_centres
        ramps *= own.ramp_slopes
        return _Stages(linear, z, xp.tanh(ramps))

    def apply(self, rows: Array, backend: Backend, dtype: str) -> Array:
        """Rows (r, n), on the host or the backend -> the term's inputs (r, n_outputs) on the backend."""
        own = self._on(backend, dtype)
        _, features, ramps = self._stages(rows, backend, dtype, own)
        if ramps is not None:
            features = backend.xp.concat([features, ramps], axis=1)
        features -= own.mean
        return features @ own.mix if self.projects else features * own.mix

    def pull_back(self, rows: Array, by_outputs: Array, backend: Backend, dtype: str) -> Array:
        """Gradients (r, m, n_outputs) by the term's inputs -> gradients (r, m, n) by the rows."""
        own = self._on(backend, dtype)
        by_features = self._unmixed(by_outputs, backend, own)
        if not self.squash and not self.has_ramps:
            return by_features * (own.gain * own.rate)
        stages = self._stages(rows, backend, dtype, own)
        return self._by_z(by_features, stages, backend, own) * self._slope_of_z(stages, backend, dtype)

    def tangents(self, rows: Array, wanted: np.ndarray, backend: Backend, dtype: str) -> Array:
        """The derivatives (r, w, n_outputs) of the term's inputs by the `wanted` (w,) columns of the rows."""
        xp, own = backend.xp, self._on(backend, dtype)
        stages = self._stages(rows, backend, dtype, own)
        slopes = xp.ones_like(stages.z[:, None, :]) * self._slope_of_z(stages, backend, dtype)
        if stages.ramps is not None:
            of_ramps = ((1.0 - stages.ramps * stages.ramps) * own.ramp_slopes)[:, None, :]
            slopes = xp.concat([slopes, of_ramps * xp.take(slopes, own.ramp_columns, axis=2)], axis=2)
        owners = np.r_[np.arange(self.n_inputs), self.ramp_columns]
        tangents = slopes * backend.asarray(wanted[:, None] == owners, dtype)
        return _times(xp, tangents, own.mix) if self.projects else tangents * own.mix

    def pull_back_twice(self, rows: Array, second: Array, wanted: np.ndarray, backend: Backend, dtype: str) -> Array:
        """The chain rule on both last axes of (r, m, n_outputs, n_outputs), for the `wanted` columns: (r, m, w, w)."""
        xp, (r, m, width, _) = backend.xp, second.shape
        for _ in range(2):
            pulled = self.pull_back(rows, xp.reshape(second, (r, -1, width)), backend, dtype)
            second = xp.reshape(backend.take_columns(pulled, wanted), (r, m, -1, len(wanted))).mT
        return second

    def curvatures(self, rows: Array, by_outputs: Array, backend: Backend, dtype: str) -> Array:
        """What its own bending adds to second derivatives, given gradients (r, m, n_outputs) by the term's inputs.

        Each feature depends on one column, so that is the diagonal (r, m, n) alone.
        """
        xp, own, n = backend.xp, self._on(backend, dtype), self.n_inputs
        stages, by_features = self._stages(rows, backend, dtype, own), self._unmixed(by_outputs, backend, own)
        slope, diagonal = self._slope_of_z(stages, backend, dtype), xp.zeros_like(by_features[..., :n])
        if self.squash:
            length = xp.hypot(stages.linear, xp.ones_like(stages.linear))
            bend = backend.asarray(stages.linear / length / length, dtype)[:, None, :] * own.rate
            diagonal -= self._by_z(by_features, stages, backend, own) * slope * bend
        if stages.ramps is not None:
            bend = -2.0 * stages.ramps * (1.0 - stages.ramps * stages.ramps) * own.ramp_slopes * own.ramp_slopes
            diagonal += _times(xp, by_features[..., n:] * bend[:, None, :], own.ramp_owners) * slope * slope
        return diagonal

    def _unmixed(self, by_outputs: Array, backend: Backend, own: _Placed) -> Array:
        """Gradients by the outputs -> gradients by [z, ramps]."""
        return _times(backend.xp, by_outputs, own.mix.mT) if self.projects else by_outputs * own.mix

    def _by_z(self, by_features: Array, stages: _Stages, backend: Backend, own: _Placed) -> Array:
        """Gradients by [z, ramps] -> gradients by z."""
        n, ramps = self.n_inputs, stages.ramps
        if ramps is None:
            return by_features
        by_ramps = by_features[..., n:] * ((1.0 - ramps * ramps) * own.ramp_slopes)[:, None, :]
        return by_features[..., :n] + _times(backend.xp, by_ramps, own.ramp_owners)

    def _slope_of_z(self, stages: _Stages, backend: Backend, dtype: str) -> Array:
        """dz/dx, to broadcast against (r, m, n)."""
        xp, own = backend.xp, self._on(backend, dtype)
        slope = own.gain * own.rate
        if not self.squash:
            return slope
        return backend.asarray(1.0 / xp.hypot(stages.linear, xp.ones_like(stages.linear)), dtype)[:, None, :] * slope


def _times(xp: Any, stack: Array, matrix: Array) -> Array:
    """stack @ matrix as one product."""
    return xp.reshape(xp.reshape(stack, (-1, stack.shape[-1])) @ matrix, (*stack.shape[:-1], matrix.shape[1]))
