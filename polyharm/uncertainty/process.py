"""A deviation from a spline's Gaussian process. It nearly vanishes at exact runs, and grows away from all runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..backends import Array, Backend
from ..terms.term import Term
from ..terms.terms import SplineTerm
from .deviation import Z_90, Deviation

# A system that is nearly singular resolves no less than this, and its variance can't tell.
_ROUNDING = 1e-6


class Posterior(NamedTuple):
    """A spline's process, for unit amplitude.

    Attributes:
        term: The spline.
        held_out: (v,), its variance at each held-out row, had that row been left out.
        noise: The variance of the targets' noise.
        amplitude: The likeliest factor on both, for the spline alone.
        optimism: The factor by which new rows' squared errors are expected to exceed held-out ones.
        least_level: The least factor on both, whatever the held-out errors say.
        is_calibrated: Whether the variance is the square of the spline's own deviation, with noise and amplitude.
    """

    term: SplineTerm
    held_out: np.ndarray
    noise: float
    amplitude: float
    optimism: float = 1.0
    least_level: float = 0.0
    is_calibrated: bool = False


@dataclass(frozen=True, eq=False)
class ProcessDeviation(Deviation):
    """variance = floor + level × v + surcharge × (what v exceeds `familiar` by), for a spline's variance v.

    The level is set by held-out errors, which may be far below the spline's own. They say nothing about rows that are
    stranger than any held-out one, so there the spline's own amplitude takes over.

    Attributes:
        splines: The sources of v.
        calibrated: For each of them, whether v is the square of its own deviation.
        sources: (s,), the spline that serves each output. The other arrays are (s,) too.
    """

    splines: tuple[SplineTerm, ...]
    calibrated: np.ndarray
    sources: np.ndarray
    floor: np.ndarray
    level: np.ndarray
    surcharge: np.ndarray
    familiar: np.ndarray
    kind = "process"

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.floor, self.level, self.surcharge, self.familiar)}
        if shapes != {self.sources.shape} or not np.isin(self.sources, range(len(self.splines))).all():
            raise ValueError("A deviation's arrays and splines don't match.")

    @classmethod
    def fit(
        cls, posteriors: Sequence[Posterior], errors: np.ndarray, misses: np.ndarray
    ) -> tuple["ProcessDeviation", np.ndarray]:
        """Calibrate on a predictor's held-out `errors` (v, s), with one posterior for all outputs or one for each.

        `misses` (s,) are its typical squared errors at the runs. Also returns the errors over their deviations.
        """
        sources = np.arange(errors.shape[1]) % len(posteriors)
        floor, level, surcharge, familiar = np.zeros((4, len(sources)))
        standard_errors = np.empty_like(errors)
        for number, (_, variances, noise, amplitude, optimism, least_level, _) in enumerate(posteriors):
            served = sources == number
            spreads = variances + noise + 1e-3 * np.median(variances) + 1e-300
            held_level = _level(errors[:, served] ** 2 / spreads[:, None]) + 1e-300
            standard_errors[:, served] = errors[:, served] / np.sqrt(held_level * spreads[:, None] + _ROUNDING**2)
            shares = held_level / held_level.mean()
            level[served] = np.maximum(optimism * held_level, least_level * shares)
            floor[served] = np.maximum(level[served] * noise, misses[served])
            surcharge[served] = np.maximum(amplitude * shares - level[served], 0)
            familiar[served] = variances.max()
        splines = tuple(posterior.term for posterior in posteriors)
        calibrated = np.array([posterior.is_calibrated for posterior in posteriors])
        return cls(splines, calibrated, sources, floor + _ROUNDING**2, level, surcharge, familiar), standard_errors

    @property
    def own_terms(self) -> Sequence[Term]:
        return self.splines

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        backend = self.splines[0].backend
        xp, arrays = backend.xp, (self.floor, self.level, self.surcharge, self.familiar)
        floor, level, surcharge, familiar = (backend.asarray(array, "float64") for array in arrays)

        # Found here, once, and not by each thread.
        pairs = zip(self.splines, self.calibrated, strict=True)
        calibrations = [term.function.calibration if calibrated else None for term, calibrated in pairs]

        def deviation(rows: Array) -> Array:
            variances = []
            for term, calibration in zip(self.splines, calibrations, strict=True):
                variance = term.function.variance(term.inputs(rows, "float64")[0])
                variances.append(xp.mean(calibration(variance) ** 2, axis=1) if calibration else variance)
            variance = backend.take_columns(xp.stack(variances, axis=1), self.sources)
            return xp.sqrt(floor + level * variance + surcharge * (xp.maximum(variance, familiar) - familiar))

        return deviation

    def to(self, backend: Backend) -> Self:
        return replace(self, splines=tuple(term.to(backend) for term in self.splines))

    def record(self) -> dict[str, Any]:
        return super().record() | {"splines": [term.record() for term in self.splines]}

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> Self:
        splines = tuple(SplineTerm.from_record(term, backend) for term in record["splines"])
        return super().from_record(record | {"splines": splines}, backend)


def _level(ratios: np.ndarray) -> np.ndarray:
    """For squared errors over their relative variances (v, s), the factor with which 90% intervals hold new rows."""
    count = len(ratios)
    return np.quantile(ratios, min(1.0, 0.9 * (count + 1) / count), axis=0) / Z_90**2
