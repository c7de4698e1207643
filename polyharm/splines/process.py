"""A Gaussian process on fixed points: one factorised system, which fits any values there."""

from functools import cached_property

import numpy as np

from ..backends import Array, spans
from .basis import Basis, Coefficients
from .deviation import Noise
from .exact import ExactSpline
from .samples import Samples
from .system import LeftOutGroups, process_of
from .tuning import Observations, Setting

_CHUNK_ROWS = 512


class GaussianProcess:
    """The process with a `setting` on the one set of points of some `data`. Its variances are for unit amplitude.

    Values are (k, m) and queries (r, n), on the backend. Queries are in the data's columns, before the geometry.

    Args:
        groups: (k,), on the host. A point is left out together with its group.
    """

    def __init__(self, data: Observations, setting: Setting, groups: np.ndarray) -> None:
        self.data, self.setting, self._backend = data, setting, data.backend
        self._groups = np.unique(groups, return_inverse=True)[1]
        basis = Basis(setting.geometry.apply(data.points, data.backend), setting.kernel, setting.degree, data.backend)
        self.system = process_of(basis, setting.smoothing * data.looseness)

    @cached_property
    def amplitude(self) -> float:
        """The likeliest factor on the kernel, for the data's own values."""
        values = self.data.values
        energy = float(self._backend.xp.sum(self.system.solve(values).radial * values))
        return abs(energy) / (max(self.data.size - 1, 1) * values.shape[2]) + 1e-100

    @property
    def misfit(self) -> float:
        """The root mean square distance of the data's own values from the posterior mean."""
        misses = self._on_host(self.system.smoothing * self.system.solve(self.data.values).radial)
        return float(np.sqrt(np.mean(np.sum(misses**2, axis=1))))

    def spline(self, values: Array) -> ExactSpline:
        """The posterior mean, as a function of positions in the geometry."""
        backend, setting, system = self._backend, self.setting, self.system
        parts = system.basis.points, values[None, ...], system.smoothing[..., 0], *self._solve(values)
        points, values, smoothing, radial, tail = (backend.to_host(part)[0] for part in parts)
        samples, metric = Samples(points, values, smoothing), np.ones(points.shape[1])
        noise = Noise.of_unmerged(samples)
        return ExactSpline(
            samples, metric, setting.kernel, setting.degree, 0.0, noise=noise, backend=backend, radial=radial, tail=tail
        )

    def predict(self, values: Array, queries: Array) -> np.ndarray:
        """The posterior mean (r, m), on the host."""
        coefficients = self._solve(values)
        return np.concat([self._on_host(self.system.basis.values(one, coefficients)) for one in self._chunks(queries)])

    def variances(self, queries: Array) -> np.ndarray:
        """The posterior variance (r,) without the noise, on the host."""
        return np.concat([self._on_host(self.system.variance(one)) for one in self._chunks(queries)])

    def left_out_residuals(self, values: Array) -> np.ndarray:
        """(k, m), on the host: each value less its prediction from the other groups."""
        return self._left_out.residuals(self._solve(values).radial)[0]

    @property
    def left_out_variances(self) -> np.ndarray:
        """(k,), on the host: the variances of those residuals without the noise, as in `variances`."""
        variances = self._left_out.variances[0] - self._on_host(self.system.smoothing)
        # Rounding can make one negative, or infinite, where it can't exceed the process's own variance.
        return np.clip(variances, 0, self._on_host(self.system.basis.magnitudes))[:, 0]

    @property
    def precisions(self) -> np.ndarray:
        """(k,), on the host: 1 / the variance of each point, given all the others."""
        return self._left_out.precisions[0]

    @cached_property
    def _left_out(self) -> LeftOutGroups:
        return LeftOutGroups(self.system, self._groups[None])

    def _solve(self, values: Array) -> Coefficients:
        return self.system.solve(values[None, ...])

    def _chunks(self, queries: Array) -> list[Array]:
        positions = self.setting.geometry.apply(queries, self._backend)
        most = max(_CHUNK_ROWS, self._backend.chunk_elements // self.data.size)
        return [positions[None, span, :] for span in spans(queries.shape[0], most)]

    def _on_host(self, stack: Array) -> np.ndarray:
        return self._backend.to_host(stack)[0]
