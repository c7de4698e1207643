"""How likely some values are under the Gaussian process whose covariance is a spline's kernel."""

import math
from functools import cached_property

from ..backends import Array
from .basis import Basis
from .system import System, rounding_floor


class Likelihood:
    """The restricted likelihood of `values` (c, k, s), with the tail and one amplitude for all outputs profiled out.

    Args:
        smoothing: (c, k, 1). The least that float64 needs is added to it.

    Attributes:
        system: The factorised equations.
        radial: The kernels' coefficients λ, (c, k, s).
        amplitude: The likeliest variance of the process, by which the kernel is multiplied.
        deviance: Minus twice the log-likelihood of one output, less a constant. It is infinite if the solve failed.
    """

    def __init__(self, basis: Basis, smoothing: Array, values: Array) -> None:
        backend, xp = basis.backend, basis.backend.xp
        self._smoothing = smoothing
        self.system = System(basis, smoothing + rounding_floor(basis))
        self.radial = self.system.solve(values).radial
        sums = xp.stack(
            [xp.sum(part) for part in (self.radial * values, self.system.freedom(), self.system.log_determinant())]
        )
        energy, freedom, log_determinant = backend.to_host(sums).tolist()
        self.amplitude, self.deviance = math.nan, math.inf
        if energy >= 0 and math.isfinite(energy + log_determinant):
            self.amplitude = energy / max(freedom * values.shape[2], 1) + 1e-100  # the tail may explain everything
            self.deviance = freedom * math.log(self.amplitude) + log_determinant

    @cached_property
    def _by_matrix(self) -> Array:
        """The deviance's gradient by the entries of K + S, (c, k, k)."""
        by_matrix = self.system.projected_inverse()
        by_matrix -= self.radial @ (self.radial.mT / (self.amplitude * self.radial.shape[2]))
        return by_matrix

    def by_log_smoothing(self) -> float:
        """The deviance's derivative by the logarithm of a factor on the smoothing."""
        xp = self.system.basis.backend.xp
        return float(xp.sum(xp.linalg.diagonal(self._by_matrix) * self._smoothing[..., 0]))

    def by_points(self) -> Array:
        """The deviance's gradient by the points, (c, k, n)."""
        basis = self.system.basis
        backend, xp = basis.backend, basis.backend.xp
        pulls = backend.fuse(basis.kernel.slope)(basis.squared_distances(basis.points))
        pulls *= self._by_matrix
        offsets = basis.points - basis.frame.centre
        # Each pair stands twice in K, and the gradient of its squared distance is twice its difference.
        return 4.0 * (xp.sum(pulls, axis=-1, keepdims=True) * offsets - pulls @ offsets)
