"""The functions that a spline sums: a kernel at each point, and the monomials of its tail.

Everything is a stack of c independent splines, of k points each, in n columns, with s outputs. One exact spline
is a stack of one. Points and rows have already been multiplied by the metric.
"""

from functools import cached_property
from typing import NamedTuple

from ..backends import Array, Backend
from .kernels import RadialKernel
from .tail import differentiate, tail_matrix


class Coefficients(NamedTuple):
    """What multiplies the kernels, (c, k, s), and the monomials, (c, q, s)."""

    radial: Array
    tail: Array


class Frame(NamedTuple):
    """Where the points lie: their median (c, 1, n), and their median distance from it (c, 1, 1)."""

    centre: Array
    unit: Array


def frame_of(points: Array, backend: Backend) -> Frame:
    """The frame of points (c, k, n). Medians keep the bulk's precision when a few points are far away."""
    xp = backend.xp
    middle = points.shape[1] // 2
    centre = xp.sort(points, axis=1, stable=False)[:, middle : middle + 1, :]
    offsets = points - centre
    norms = xp.sort(xp.sum(offsets * offsets, axis=-1, keepdims=True), axis=1, stable=False)
    typical, largest = norms[:, middle : middle + 1, :], norms[:, -1:, :]
    typical = xp.where(typical > 0, typical, largest)
    return Frame(centre, xp.sqrt(xp.where(typical > 0, typical, xp.ones_like(typical))))


class Basis:
    """Kernels at `points` (c, k, n) and a tail of `degree`, in float64. Methods take rows (c, r, n)."""

    def __init__(
        self, points: Array, kernel: RadialKernel, degree: int, backend: Backend, frame: Frame | None = None
    ) -> None:
        self.points, self.kernel, self.degree, self.backend = points, kernel, degree, backend
        self.frame = frame_of(points, backend) if frame is None else frame
        self._value = backend.fuse(kernel.value)
        xp = backend.xp
        self._offsets = points - self.frame.centre
        self._norms = xp.vecdot(self._offsets, self._offsets)[:, None, :]
        # |x − p|² = (x, |x|², 1) · (−2p, 1, |p|²), so all distances are one product.
        self._cosine_rule = xp.concat([-2.0 * self._offsets.mT, xp.ones_like(self._norms), self._norms], axis=1)

    @cached_property
    def peak(self) -> Array:
        """φ(0), as (c, 1, 1)."""
        return self._value(self.backend.xp.zeros_like(self.frame.unit))

    @cached_property
    def magnitudes(self) -> Array:
        """(c, k, 1): the rough size of each point's row of the kernel matrix, which sets its rounding error."""
        return self.kernel.magnitude(self.backend.xp, self._norms.mT + self.frame.unit**2)

    def squared_distances(self, rows: Array) -> Array:
        """(c, r, k)."""
        xp = self.backend.xp
        if self.kernel.pointed:
            total = (rows[:, :, :1] - self.points[:, None, :, 0]) ** 2
            for column in range(1, rows.shape[-1]):
                total += (rows[:, :, column : column + 1] - self.points[:, None, :, column]) ** 2
            return self.backend.off_zero(total, self._least_distance)
        offsets = rows - self.frame.centre
        norms = xp.vecdot(offsets, offsets)[..., None]
        total = xp.concat([offsets, norms, xp.ones_like(norms)], axis=-1) @ self._cosine_rule
        return self.backend.off_zero(total, self._least_distance)

    @cached_property
    def _least_distance(self) -> Array | None:
        """(c, 1, 1): the squared distance that rounding hides, if `off_zero` will need it."""
        if not self.backend.is_differentiated:
            return None
        return self.frame.unit**2 * (1e-32 if self.kernel.pointed else 1e-16)

    def kernel_matrix(self, rows: Array) -> Array:
        """(c, r, k)."""
        return self._value(self.squared_distances(rows))

    def tail_matrix(self, rows: Array) -> Array:
        """(c, r, q)."""
        return self._monomials(rows, self.degree)

    def _monomials(self, rows: Array, degree: int) -> Array:
        return tail_matrix((rows - self.frame.centre) / self.frame.unit, degree, self.backend)

    def _tail_derivative(self, rows: Array, tail: Array, order: int) -> Array:
        """(c, r, s n^order)."""
        for lowered in range(order):
            tail = differentiate(tail, rows.shape[-1], self.degree - lowered, self.backend) / self.frame.unit
        return self._monomials(rows, self.degree - order) @ tail

    def derivative(self, rows: Array, coefficients: Coefficients, order: int) -> Array:
        """`values`, `jacobian` or `hessian`, for order 0, 1 or 2."""
        return (self.values, self.jacobian, self.hessian)[order](rows, coefficients)

    def values(self, rows: Array, coefficients: Coefficients) -> Array:
        """(c, r, s)."""
        tail = coefficients.tail if self.degree == 0 else self.tail_matrix(rows) @ coefficients.tail
        return self.kernel_matrix(rows) @ coefficients.radial + tail

    def jacobian(self, rows: Array, coefficients: Coefficients) -> Array:
        """(c, r, s, n): the sum of 2 λ φ′ (x − p), and the tail's gradient."""
        xp, radial = self.backend.xp, coefficients.radial
        copies, count, outputs = radial.shape
        _, n_rows, n_inputs = rows.shape
        shape = (copies, n_rows, outputs, n_inputs)
        slopes = self.backend.fuse(self.kernel.slope)(self.squared_distances(rows))
        from_rows = (slopes @ radial)[..., None] * (rows - self.frame.centre)[:, :, None, :]
        # The sum of λ φ′ p, with λ multiplied into the smaller of the other two.
        if n_rows is not None and n_rows < n_inputs:
            from_points = (slopes[:, :, None, :] * radial.mT[:, None, :, :]) @ self._offsets[:, None, :, :]
        else:
            moments = xp.reshape(radial[..., None] * self._offsets[:, :, None, :], (copies, count, -1))
            from_points = xp.reshape(slopes @ moments, shape)
        jacobian = 2.0 * (from_rows - from_points)
        if self.degree > 0:
            jacobian += xp.reshape(self._tail_derivative(rows, coefficients.tail, 1), shape)
        return jacobian

    def hessian(self, rows: Array, coefficients: Coefficients) -> Array:
        """(c, r, s, n, n): the sum of λ (2 φ′ I + 4 φ″ (x − p)(x − p)ᵀ), and the tail's part."""
        backend, xp, radial = self.backend, self.backend.xp, coefficients.radial
        n_inputs = rows.shape[2]
        # φ″ can be huge near a point, so these are true differences, (c, r, n, k).
        differences = rows[..., None] - self.points.mT[:, None, :, :]
        distances = xp.sum(differences * differences, axis=2)
        bent = differences * backend.fuse(self.kernel.curvature)(distances)[:, :, None, :]
        outer = [(bent * radial[:, None, None, :, output]) @ differences.mT for output in range(radial.shape[2])]
        diagonal = backend.fuse(self.kernel.slope)(distances) @ radial
        identity = xp.eye(n_inputs, dtype=xp.float64, device=backend.device)
        hessian = 4.0 * xp.stack(outer, axis=2) + 2.0 * diagonal[..., None, None] * identity
        return hessian + xp.reshape(self._tail_derivative(rows, coefficients.tail, 2), hessian.shape)
