"""What every fitted spline can do, however it was solved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..backends import Array, Backend
from .clusters import query_like_groups
from .deviation import Calibration, LeftOut, Noise, calibrate
from .kernels import RadialKernel
from .samples import Samples

_CALIBRATED_PATCHES = 150
#: Companions lie within this share of a query's distance.
_COMPANION_REACH = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Spline(ABC):
    """An immutable spline from n columns to s outputs.

    Its methods take float64 rows (r, n) that lie on its backend, and are called inside ``backend.scope()``.

    Attributes:
        samples: What it was fitted to, on the host, after merging.
        metric: (n,), on the host. Distances are measured after each column is multiplied by its factor.
        kernel: The radial kernel.
        degree: The degree of the polynomial tail, or -1 for none.
        miss: The largest residual that float64 left in its equations, over the values' standard deviation.
        noise: What `deviation` needs to know of the samples before they were merged.
        backend: Where it computes.
    """

    #: Names the subclass in records.
    kind: ClassVar[str]

    samples: Samples
    metric: np.ndarray
    kernel: RadialKernel
    degree: int
    miss: float
    noise: Noise
    backend: Backend

    def __repr__(self) -> str:
        sizes = f"{len(self.samples.points)} points, {self.n_inputs} -> {self.n_outputs}"
        return f"<{type(self).__name__}: {sizes}, {self.kernel.name!r}, degree {self.degree}, on {self.backend.name!r}>"

    @property
    def n_inputs(self) -> int:
        """n."""
        return self.samples.points.shape[1]

    @property
    def n_outputs(self) -> int:
        """s."""
        return self.samples.values.shape[1]

    @cached_property
    def _factors(self) -> Array:
        return self.backend.asarray(self.metric, "float64")

    def __call__(self, rows: Array) -> Array:
        """The values, (r, s)."""
        return self.in_metric(rows * self._factors, 0)

    def jacobian(self, rows: Array) -> Array:
        """The first derivatives, (r, s, n)."""
        return self.in_metric(rows * self._factors, 1) * self._factors

    def hessian(self, rows: Array) -> Array:
        """The second derivatives, (r, s, n, n). At one of the points, a kernel with none there is left out."""
        return self.in_metric(rows * self._factors, 2) * (self._factors[:, None] * self._factors)

    def variance(self, rows: Array) -> Array:
        """(r,): the posterior variance of the Gaussian process whose covariance is the kernel, without noise."""
        return self._variance(rows * self._factors)

    def deviation(self, rows: Array) -> Array:
        """(r, s): the standard deviation of a new observation about the spline, in the values' units.

        It is `variance`, scaled to the leave-one-out errors of samples that are about as isolated, plus the noise.
        """
        return self.calibration(self.variance(rows))

    @cached_property
    def calibration(self) -> Calibration:
        """The map from `variance` to `deviation`."""
        left_out = self.some_left_out(_CALIBRATED_PATCHES)
        return calibrate(self.samples, left_out, self.noise, self.kernel, self.degree, self.backend)

    @cached_property
    def companions(self) -> np.ndarray:
        """(k,): groups of samples that are far closer than queries, and would vouch for each other if one stayed in."""
        return query_like_groups(self.samples.points, reach=_COMPANION_REACH)

    @abstractmethod
    def some_left_out(self, n_patches: int) -> LeftOut:
        """Errors with `companions` left out together: at all samples, or at those in about so many patches."""

    @abstractmethod
    def in_metric(self, rows: Array, order: int) -> Array:
        """The derivatives of order 0, 1 or 2, for rows that have been multiplied by the metric, and by them."""

    @abstractmethod
    def _variance(self, rows: Array) -> Array:
        """`variance`, for rows in the metric."""

    @abstractmethod
    def _solution(self) -> dict[str, Any]:
        """The subclass's part of the record."""

    def record(self) -> dict[str, Any]:
        """Plain values and host arrays, from which `spline_from` makes the same spline."""
        settings = {"kind": self.kind, "kernel": self.kernel.name, "degree": self.degree, "miss": self.miss}
        noise = {f"noise_{name}": value for name, value in self.noise._asdict().items()}
        return settings | noise | {"metric": self.metric} | self.samples._asdict() | self._solution()

    def to(self, backend: Backend) -> Self:
        """The same spline on another backend."""
        return replace(self, backend=backend)

    def __getstate__(self) -> dict[str, Any]:
        """The fields, which are all on the host, without what has been cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
