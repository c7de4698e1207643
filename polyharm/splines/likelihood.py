"""How likely some values are under the Gaussian process whose covariance is a spline's kernel."""

import math
from typing import Any

import numpy as np

from ..backends import Array
from .basis import Basis
from .geometry import Motions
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
        self._smoothing, self._values = smoothing, values
        self.system = System(basis, smoothing + rounding_floor(basis))
        self.radial = self.system.solve(values).radial
        sums = xp.stack(
            [xp.sum(part) for part in (self.radial * values, self.system.freedom(), self.system.log_determinant())]
        )
        energy, freedom, log_determinant = backend.to_host(sums).tolist()
        self.amplitude, self.deviance, self._freedom = math.nan, math.inf, freedom
        if energy >= 0 and math.isfinite(energy + log_determinant):
            self.amplitude = energy / max(freedom * values.shape[2], 1) + 1e-100  # the tail may explain everything
            self.deviance = freedom * math.log(self.amplitude) + log_determinant

    def derivatives(self, motions: Motions) -> tuple[np.ndarray, np.ndarray]:
        """The deviance's gradient (p + 1,) and curvature, by the motions' numbers and the smoothing's logarithm.

        The curvature is the average information (Gilmour, Thompson and Cullis, 1995). It is never negative, and is
        near the Hessian wherever the process suits the values.
        """
        basis, radial = self.system.basis, self.radial
        backend, xp = basis.backend, basis.backend.xp
        inverse = self.system.projected_inverse()
        slopes = backend.fuse(basis.kernel.slope)(basis.squared_distances(basis.points))

        by_matrix = inverse - radial @ (radial.mT / (self.amplitude * radial.shape[2]))
        by_smoothing = xp.linalg.diagonal(by_matrix)[..., None] * self._smoothing
        by_matrix *= slopes
        places, speeds = motions
        by_motions = 4.0 * speeds * (xp.sum(by_matrix, axis=-1, keepdims=True) * places - by_matrix @ places)
        gradient = xp.sum(xp.concat([by_motions, by_smoothing], axis=-1), axis=(0, 1))

        # The output that weighs most stands for all.
        energies = backend.to_host(xp.sum(radial * self._values, axis=(0, 1)))
        output = int(np.argmax(energies))
        leading, energy = radial[..., output : output + 1], float(energies[output]) + 1e-100
        slopes *= leading.mT
        pushes = xp.concat([_changes_times(xp, slopes, motions), self._smoothing * leading], axis=-1)
        squares, along = (backend.to_host(xp.sum(pushes.mT @ right, axis=0)) for right in (inverse @ pushes, leading))
        return backend.to_host(gradient), self._freedom / energy * (squares - along @ along.T / energy)


def _changes_times(xp: Any, weights: Array, motions: Motions) -> Array:
    """(c, k, p): the row sums of `weights` (c, k, k) times each motion's change in the squared distances."""
    places, speeds = motions
    both = places * speeds
    total = both * xp.sum(weights, axis=-1, keepdims=True) + weights @ both
    return 2.0 * (total - places * (weights @ speeds) - speeds * (weights @ places))
