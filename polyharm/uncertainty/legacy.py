"""The deviations of models that were saved in formats 1 and 2. They are only evaluated: no fit makes one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from ..backends import Array, Backend
from ..model import Cascade
from ..model.kernel_sums import KernelSums
from ..terms.term import Term, summed
from ..terms.terms import SplineTerm
from .deviation import Deviation

_RELATIVE_ALPHA = 0.05


def _linearised(cascade: Cascade, inputs: Array) -> tuple[Any, Array]:
    from ..training.step.batch import Batch, Pass  # nothing else that predicts needs the code that trains

    forward = Pass(cascade, Batch(inputs, None))
    return forward.linearise(cascade.backend.xp.ones_like(forward.outputs)), forward.outputs


class _Posterior:
    """The Gaussian process of a cascade that is linearised in its values, given anchors (m, inputs) on the host."""

    def __init__(self, cascade: Cascade, anchors: np.ndarray) -> None:
        backend, xp, m = cascade.backend, cascade.backend.xp, len(anchors)
        self._cascade = cascade
        with backend.scope(own_threads=True):
            self._anchors, _ = _linearised(cascade, backend.asarray(anchors, cascade.dtype))
            gram = backend.asarray(self._anchors.dual_gram(), "float64")
            alpha = _RELATIVE_ALPHA * xp.linalg.trace(gram)[:, None, None] / m
            identity = xp.zeros_like(gram) + xp.eye(m, dtype=gram.dtype, device=backend.device)
            self._inverse = backend.cholesky(gram, alpha)(identity)

    def signs(self, inputs: Array) -> Array:
        """What the log variance is linear in, (r, 4, s): 1, ln posterior, ln prior, and the squashed output."""
        cascade, backend, xp = self._cascade, self._cascade.backend, self._cascade.backend.xp
        problem, outputs = _linearised(cascade, backend.asarray(inputs, cascade.dtype))
        cross = backend.asarray(self._anchors.gram_with(problem), "float64")
        prior = backend.asarray(problem.diagonal(), "float64")
        posterior = xp.maximum(prior - backend.column_sums(cross * (self._inverse @ cross)), 1e-5 * prior)
        outputs = backend.asarray(outputs, "float64")
        logs = xp.log(cascade.by_row(posterior)), xp.log(cascade.by_row(prior))
        return xp.stack(xp.broadcast_arrays(xp.ones_like(outputs), *logs, xp.tanh(outputs / 2)), axis=1)


@dataclass(frozen=True, eq=False)
class LaplaceDeviation(Deviation):
    """ln variance = coefficients · (1, ln posterior, ln prior, output), plus a variance for leaving the data's box.

    Attributes:
        anchors: Some training rows, scaled, on the host. Without them, the two logarithms are left out.
        coefficients: (4, s).
        term: The position of the term whose cascade the anchors are for.
        box: (3, n): each column's least and greatest value, and the deviation that a unit's step beyond those adds.
    """

    anchors: np.ndarray | None
    coefficients: np.ndarray
    term: int = 0
    box: np.ndarray | None = None
    kind = "laplace"

    @cached_property
    def _posteriors(self) -> dict[Term, _Posterior]:
        return {}

    def signs(self, terms: Sequence[Term], rows: Array) -> Array:
        """What the log variance is linear in, (r, 4, s)."""
        if self.anchors is None:
            backend, xp = terms[0].backend, terms[0].backend.xp
            outputs = backend.asarray(summed(terms, rows, "float32"), "float64")
            zeros = xp.zeros_like(outputs)
            return xp.stack([zeros + 1.0, zeros, zeros, xp.tanh(outputs / 2)], axis=1)
        term = terms[self.term]
        if term.backend.is_traced(rows):
            raise ValueError("A deviation from an earlier release can't be traced or exported: fit the model again.")
        return self._posterior(term, self.anchors).signs(term.inputs(rows, term.dtype)[0])

    def _posterior(self, term: Term, anchors: np.ndarray) -> _Posterior:
        if term not in self._posteriors:
            self._posteriors[term] = _Posterior(term.function, anchors)
        return self._posteriors[term]

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        backend, xp = terms[0].backend, terms[0].backend.xp
        if self.anchors is not None:
            self._posterior(terms[self.term], self.anchors)  # once, and not on each thread
        coefficients = backend.asarray(self.coefficients, "float64")
        box = None if self.box is None else backend.asarray(self.box, "float64")

        def deviation(rows: Array) -> Array:
            variance = xp.exp(xp.sum(self.signs(terms, rows) * coefficients, axis=1))
            if box is not None:
                rows = backend.asarray(rows, "float64")
                beyond = xp.maximum(xp.maximum(box[0, :] - rows, rows - box[1, :]), xp.zeros_like(rows))
                variance += xp.sum((beyond * box[2, :]) ** 2, axis=1, keepdims=True)
            return xp.sqrt(variance)

        return deviation


@dataclass(frozen=True, eq=False)
class PackageDeviation(Deviation):
    """The posterior of the Gaussian process whose covariance is the package's kernel.

    Attributes:
        amplitude: (s,), the process's scale for each output.
    """

    amplitude: np.ndarray
    kind = "package"

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        (term,) = terms
        backend, xp, points = term.backend, term.backend.xp, term.function.packages[0].constellation
        sums = KernelSums(points.points, points.kernel, backend, "float64")
        matrix = backend.asarray(points.kernel(cdist(points.points, points.points, "sqeuclidean")), "float64")
        solve = backend.cholesky(matrix[None, ...], backend.asarray([[[points.sigma2]]], "float64"), overwrite=True)
        amplitude = backend.asarray(self.amplitude, "float64")

        def deviation(rows: Array) -> Array:
            inputs, _ = term.inputs(rows, "float64")
            kernel = sums.kernel_matrix(inputs.mT)[None, ...]
            variance = points.kernel.c - backend.column_sums(kernel * solve(kernel))[0, ...].mT
            # Far from the points the kernel stops being a covariance. The squared distance bounds it from below.
            outside = xp.sqrt(xp.sum(inputs * inputs, axis=1, keepdims=True)) - 1
            return xp.sqrt(xp.maximum(variance, xp.maximum(outside, 0 * outside) ** 2) + points.sigma2) * amplitude

        return deviation


@dataclass(frozen=True, eq=False)
class ProcessDeviation(Deviation):
    """variance = floor + level × v + surcharge × (what v exceeds `familiar` by), for a spline's variance v.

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


@dataclass(frozen=True, eq=False)
class OwnDeviation(Deviation):
    """The `deviation` of the one spline that is the predictor."""

    kind = "spline"

    def bind(self, terms: Sequence[Term]) -> Callable[[Array], Array]:
        (term,) = terms
        spline = term.function
        calibration = spline.calibration  # found here, once, and not by each thread
        return lambda rows: calibration(spline.variance(term.inputs(rows, "float64")[0]))


LEGACY_DEVIATIONS = LaplaceDeviation, PackageDeviation, ProcessDeviation, OwnDeviation
