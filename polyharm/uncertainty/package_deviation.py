"""The deviation of a spline that is one package on its rows, as in files of format 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..backends import Array
from ..model.kernel_sums import KernelSums
from ..terms.term import Term
from .deviation import Deviation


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
