"""The map from the sum of the terms to a user's outputs."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..backends import Array, Backend, cached_property
from .term import mix_outputs


@dataclass(frozen=True, eq=False)
class OutputMap:
    """sums (r, m) -> (sums @ basis) × scale + offset. They are a regressor's predictions, or a classifier's logits.

    Attributes:
        scale: (s,), in NumPy.
        offset: (s,), in NumPy.
        flat: Whether the one output is given without its axis.
        dtype: The results' dtype for float32 rows. Wider rows get float64.
        basis: (m, s), in NumPy, where many targets are mixtures of a few components. None is the identity.
        variance_map: (m + 1, s), with a basis. It takes the sums' variances, and 1, to those of the mixtures.
        exponential: Whether the sums are logarithms, so that their exponentials take their place.
    """

    scale: np.ndarray
    offset: np.ndarray
    flat: bool
    dtype: str
    basis: np.ndarray | None = None
    variance_map: np.ndarray | None = None
    exponential: bool = False

    def __post_init__(self) -> None:
        if self.scale.ndim != 1 or self.scale.shape != self.offset.shape or self.dtype not in ("float32", "float64"):
            raise ValueError("An output map's scale, offset and dtype don't match.")
        if self.basis is not None and self.basis.shape[1:] != self.scale.shape:
            raise ValueError("An output map's basis doesn't match its scale.")
        if self.variance_map is not None and self.variance_map.shape != (self.n_sums + 1, self.n_outputs):
            raise ValueError("An output map's variance map doesn't match its basis.")

    @property
    def n_outputs(self) -> int:
        """s."""
        return len(self.scale)

    @property
    def n_sums(self) -> int:
        """m."""
        return self.n_outputs if self.basis is None else len(self.basis)

    @cached_property
    def _placed(self) -> dict[tuple[Backend, str], tuple[Array, Array]]:
        return {}

    def _on(self, backend: Backend, dtype: str) -> tuple[Array, Array]:
        """The scale (1, s), or that times the basis, and the offset (1, s)."""
        own = self._placed.get((backend, dtype))
        if own is None:
            linear = self.scale[None] if self.basis is None else self.basis * self.scale
            own = backend.asarray(linear, dtype), backend.asarray(self.offset[None], dtype)
            self._placed[backend, dtype] = own
        return own

    def apply(self, sums: Array, backend: Backend, dtype: str) -> Array:
        """Sums (r, m) -> outputs (r, s)."""
        if self.exponential:
            sums = backend.xp.exp(sums)
        return self.stretch(sums, backend, dtype) + self._on(backend, dtype)[1]

    def stretch(self, changes: Array, backend: Backend, dtype: str) -> Array:
        """Derivatives (r, m, ...) of the sums, or of their exponentials -> those (r, s, ...) of the outputs."""
        linear, changes = self._on(backend, dtype)[0], backend.asarray(changes, dtype)
        if self.basis is not None:
            return mix_outputs(backend.xp, changes, linear)
        if changes.ndim == 2:
            return changes * linear
        return changes * backend.xp.reshape(linear, (-1,) + (1,) * (changes.ndim - 2))

    def deviations(self, of_sums: Array, backend: Backend) -> Array:
        """The sums' standard deviations (r, m) -> the outputs' (r, s), in float64."""
        scale = backend.asarray(self.scale, "float64")
        if self.basis is None:
            return of_sums * scale
        variance_map = self.variance_map
        if variance_map is None:
            variance_map = np.vstack([self.basis**2, np.zeros(self.n_outputs)])
        placed = backend.asarray(variance_map, "float64")
        return backend.xp.sqrt((of_sums * of_sums) @ placed[:-1, :] + placed[-1, :]) * scale

    def pull_back(self, cotangent: Array, backend: Backend) -> Array:
        """A gradient (r, s) by the outputs -> the gradient (r, m) by the sums, in float64."""
        linear, cotangent = self._on(backend, "float64")[0], backend.asarray(cotangent, "float64")
        return cotangent * linear if self.basis is None else cotangent @ linear.mT

    def shaped(self, result: Array) -> Array:
        """A result (r, s, ...), without its second axis if the outputs are flat."""
        return result[:, 0, ...] if self.flat else result

    def record(self) -> dict[str, Any]:
        """The fields by name. ``OutputMap(**record)`` is the inverse."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
