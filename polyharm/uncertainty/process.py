"""A Gaussian process for a model's errors: a spline's variance, scaled to held-out errors and to the place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..backends import Array, Backend
from ..terms.terms import SplineTerm
from .local_factor import LocalFactor


class Posterior(NamedTuple):
    """A spline's process, for unit amplitude.

    Attributes:
        term: The spline.
        held_out: (v,), its variance at each held-out row, had that row been left out. NaN for one that it never had.
        noise: The variance of the targets' noise.
        amplitude: The likeliest factor on both, for the spline alone.
        optimism: The factor by which new rows' squared errors are expected to exceed held-out ones.
        is_calibrated: Whether the variance is the square of the spline's own deviation, with noise and amplitude.
    """

    term: SplineTerm
    held_out: np.ndarray
    noise: float
    amplitude: float
    optimism: float = 1.0
    is_calibrated: bool = False


class Variances(NamedTuple):
    """The parts (r, o) of the errors' variance: one that varies smoothly from row to row, and one that is noise."""

    smooth: Array
    noise: Array


@dataclass(frozen=True, eq=False)
class ErrorProcess:
    """The errors of o outputs. For a spline's variance v, theirs is (floor + level × v) × the local factor².

    The level is set by held-out errors, which may be far below the spline's own. They say little about rows that are
    stranger than nearly all held-out ones, so what v exceeds `familiar` by counts at least `far_level` times. The
    arrays are (o,).

    Attributes:
        spline: The source of v. Without one, v is 0.
        is_calibrated: Whether v is in the units of the spline's values, by the spline's own calibration.
    """

    spline: SplineTerm | None
    is_calibrated: bool
    floor: np.ndarray
    level: np.ndarray
    far_level: np.ndarray
    familiar: np.ndarray
    local: LocalFactor

    def __post_init__(self) -> None:
        if {array.shape for array in self._arrays} != {self.local.offset.shape}:
            raise ValueError("An error process's arrays don't have matching shapes.")

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.floor, self.level, self.far_level, self.familiar

    def bind(self, backend: Backend) -> Callable[[Array, Array], Variances]:
        """The function from float64 rows (r, n), and the model's predictions (r, o) there, to the variances."""
        xp, local = backend.xp, self.local.bind(backend)
        source = bind_source(self.spline, self.is_calibrated, backend)
        floor, level, far_level, familiar = (backend.asarray(array, "float64") for array in self._arrays)

        def variances(rows: Array, predictions: Array) -> Variances:
            places, variance = source(rows)
            near = xp.minimum(variance, familiar)
            factor = local(signs_of(xp, variance, predictions, rows), places) ** 2
            far = xp.maximum(factor * level, far_level) * (variance - near)
            return Variances(factor * level * near + far, factor * floor)

        return variances

    def to(self, backend: Backend) -> Self:
        """A copy on another backend."""
        return replace(self, spline=self.spline and self.spline.to(backend))

    def record(self) -> dict[str, Any]:
        """The process as plain values and host arrays."""
        return vars(self) | {"spline": self.spline and self.spline.record(), "local": dict(vars(self.local))}

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> Self:
        """The inverse of `record`."""
        spline = record["spline"] and SplineTerm.from_record(record["spline"], backend)
        parts: dict[str, Any] = {"spline": spline, "local": LocalFactor(**record["local"])}
        return cls(**record | parts)


def bind_source(
    spline: SplineTerm | None, is_calibrated: bool, backend: Backend
) -> Callable[[Array], tuple[Array, Array]]:
    """The function from float64 rows to their places (r, p), and the spline's variance (r, 1) or (r, o) there."""
    if spline is None:
        return lambda rows: (backend.xp.zeros_like(rows[:, :1]),) * 2
    function, metric = spline.function, backend.asarray(spline.function.metric, "float64")
    calibration = function.calibration if is_calibrated else None  # found here, once, and not by each thread

    def source(rows: Array) -> tuple[Array, Array]:
        inputs, _ = spline.inputs(rows, "float64")
        variance = function.variance(inputs)
        return inputs * metric, calibration.without_noise(variance) if calibration else variance[:, None]

    return source


def signs_of(xp: Any, variances: Array, predictions: Array, rows: Array) -> Array:
    """What the local factor reads, (r, 1 + o + n): the mean logarithm of variances (r, o), and the other two."""
    return xp.concat([xp.mean(xp.log(variances + 1e-300), axis=1, keepdims=True), predictions, rows], axis=1)
