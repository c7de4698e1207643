"""The map from the sum of the terms to a user's outputs."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ..backends import Array, Backend, cached_method
from . import warp
from .term import mix_outputs

#: 90% of a Gaussian lies within this many deviations of its mean.
Z_90 = 1.6449


class _Placed(NamedTuple):
    """A map's arrays on a backend, in one dtype. `linear` is the scale (1, s), or that times the basis."""

    scale: Array
    offset: Array
    linear: Array
    basis: Array | None
    warps: Array | None


@dataclass(frozen=True, eq=False)
class OutputMap:
    """sums (r, m) -> g(u) × scale + offset, with u = sums @ basis: a regressor's predictions, or a classifier's logits.

    g is the identity unless the map is `exponential` or has `warps`. Methods work inside the backend's scope.

    Attributes:
        scale: (s,), in NumPy.
        offset: (s,), in NumPy.
        flat: Whether the one output is given without its axis.
        dtype: The results' dtype for float32 rows. Wider rows get float64.
        basis: (m, s), in NumPy, where many targets are mixtures of a few components. None is the identity.
        variance_map: (m + 1, s), with a basis. It takes the sums' variances, and 1, to those of u.
        exponential: Whether g is exp, as for the means of counts.
        warps: (s,), in NumPy: the w of g(u) = exp(w u) / w, or 0 where g is the identity.
    """

    scale: np.ndarray
    offset: np.ndarray
    flat: bool
    dtype: str
    basis: np.ndarray | None = None
    variance_map: np.ndarray | None = None
    exponential: bool = False
    warps: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.scale.ndim != 1 or self.scale.shape != self.offset.shape or self.dtype not in ("float32", "float64"):
            raise ValueError("An output map's scale, offset and dtype don't match.")
        if self.basis is not None and self.basis.shape[1:] != self.scale.shape:
            raise ValueError("An output map's basis doesn't match its scale.")
        if self.variance_map is not None and self.variance_map.shape != (self.n_sums + 1, self.n_outputs):
            raise ValueError("An output map's variance map doesn't match its basis.")
        if self.warps is not None and (self.warps.shape != self.scale.shape or self.exponential):
            raise ValueError("An output map's warps don't match its outputs.")

    @property
    def n_outputs(self) -> int:
        """s."""
        return len(self.scale)

    @property
    def n_sums(self) -> int:
        """m."""
        return self.n_outputs if self.basis is None else len(self.basis)

    @property
    def is_linear(self) -> bool:
        """Whether g is the identity."""
        return self.warps is None and not self.exponential

    @cached_method
    def _on(self, backend: Backend, dtype: str) -> _Placed:
        scale = self.scale[None]
        linear = scale if self.basis is None else self.basis * scale
        warps = None if self.warps is None else self.warps[None]
        arrays = scale, self.offset[None], linear, self.basis, warps
        return _Placed(*(None if array is None else backend.asarray(array, dtype) for array in arrays))

    def mixed(self, sums: Array, backend: Backend) -> Array:
        """Sums (r, m, ...), or their derivatives -> u (r, s, ...), or its derivatives, in float64."""
        sums, basis = backend.asarray(sums, "float64"), self._on(backend, "float64").basis
        return sums if basis is None else mix_outputs(backend.xp, sums, basis)

    def in_own_units(self, u: Array, backend: Backend) -> Array:
        """Float64 u (..., s) -> outputs (..., s)."""
        own = self._on(backend, "float64")
        if self.exponential:
            u = backend.xp.exp(u)
        elif own.warps is not None:
            u = warp.expanded(backend.xp, u, own.warps)
        return u * own.scale + own.offset

    def standardised(self, targets: Array, backend: Backend) -> Array:
        """Targets (r, s) -> u (r, s), in float64. Counts are only scaled, since their loss takes the logarithm."""
        own = self._on(backend, "float64")
        scaled = (backend.asarray(targets, "float64") - own.offset) / own.scale
        return scaled if own.warps is None else warp.compressed(backend.xp, scaled, own.warps)

    def apply(self, sums: Array, backend: Backend, dtype: str) -> Array:
        """Sums (r, m) -> outputs (r, s)."""
        if self.is_linear:
            return self.stretch(sums, backend, dtype) + self._on(backend, dtype).offset
        return backend.asarray(self.in_own_units(self.mixed(sums, backend), backend), dtype)

    def stretch(self, changes: Array, backend: Backend, dtype: str) -> Array:
        """Changes (r, m, ...) in the sums -> those (r, s, ...) in the outputs, if g were the identity."""
        linear, changes = self._on(backend, dtype).linear, backend.asarray(changes, dtype)
        if self.basis is not None:
            return mix_outputs(backend.xp, changes, linear)
        if changes.ndim == 2:
            return changes * linear
        return changes * backend.xp.reshape(linear, (-1,) + (1,) * (changes.ndim - 2))

    def slopes(self, u: Array, backend: Backend) -> tuple[Array, Array]:
        """g′ and g″ at float64 u (r, s), for a map that is not linear."""
        if self.exponential:
            slope = backend.xp.exp(u)
            return slope, slope
        return warp.slopes(backend.xp, u, self._on(backend, "float64").warps)

    def pull_back(self, cotangent: Array, sums: Array, backend: Backend) -> Array:
        """A gradient (r, s) by the outputs at `sums` -> the gradient (r, m) by the sums, in float64."""
        linear, cotangent = self._on(backend, "float64").linear, backend.asarray(cotangent, "float64")
        if not self.is_linear:
            cotangent = cotangent * self.slopes(self.mixed(sums, backend), backend)[0]
        return cotangent * linear if self.basis is None else cotangent @ linear.mT

    @property
    def variance_weights(self) -> np.ndarray:
        """The `variance_map`, or where there is none, that for sums whose errors are independent."""
        if self.variance_map is not None:
            return self.variance_map
        return np.vstack([np.eye(self.n_outputs) if self.basis is None else self.basis**2, np.zeros(self.n_outputs)])

    @cached_method
    def _variance_map_on(self, backend: Backend) -> Array:
        return backend.asarray(self.variance_weights, "float64")

    def mixed_deviations(self, of_sums: Array, backend: Backend) -> Array:
        """The sums' standard deviations (r, m) -> those (r, s) of u."""
        if self.basis is None:
            return of_sums
        variance_map = self._variance_map_on(backend)
        return backend.xp.sqrt((of_sums * of_sums) @ variance_map[:-1, :] + variance_map[-1, :])

    def deviations(self, of_sums: Array, sums: Array | None, backend: Backend) -> Array:
        """The sums' standard deviations (r, m) -> the outputs' (r, s), in float64. A linear map needs no `sums`.

        Through a warp the errors are skewed. The deviation is then that of the Gaussian whose central 90% is as wide
        as theirs: ±1.645 of it holds 89% to 91% of them at any skew, unlike their true deviation or the tangent's.
        """
        xp, own = backend.xp, self._on(backend, "float64")
        deviations = self.mixed_deviations(of_sums, backend)
        if self.is_linear:
            return deviations * own.scale
        u = self.mixed(sums, backend)
        if self.exponential:  # a count's variance follows its mean
            return deviations * xp.exp(0.5 * u) * own.scale
        reach = Z_90 * deviations
        width = warp.expanded(xp, u + reach, own.warps) - warp.expanded(xp, u - reach, own.warps)
        return width * own.scale / (2 * Z_90)

    def quantiles(self, of_sums: Array, sums: Array, scores: Array, backend: Backend) -> Array:
        """The outputs' quantiles (r, s, q) in float64, given errors (1 or r, s, q) in units of their deviation."""
        xp, scores = backend.xp, backend.xp.permute_dims(scores, (2, 0, 1))
        if self.warps is not None:  # it keeps the order of values, so it takes quantiles to quantiles
            u = self.mixed(sums, backend) + self.mixed_deviations(of_sums, backend) * scores
            by_level = self.in_own_units(u, backend)
        else:
            by_level = self.apply(sums, backend, "float64") + self.deviations(of_sums, sums, backend) * scores
        if self.exponential:
            by_level = xp.maximum(by_level, xp.zeros_like(scores))
        return xp.permute_dims(by_level, (1, 2, 0))

    def shaped(self, result: Array) -> Array:
        """A result (r, s, ...), without its second axis if the outputs are flat."""
        return result[:, 0, ...] if self.flat else result

    def record(self) -> dict[str, Any]:
        """The fields by name. ``OutputMap(**record)`` is the inverse."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self.record()  # without its copies on a device
