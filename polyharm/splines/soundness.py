"""Two checks of a Gaussian process that held-out rows can't make: of its points, and of the places between them."""

from dataclasses import replace

import numpy as np

from .geometry import Geometry
from .kernels import KERNELS
from .process import GaussianProcess
from .tuning import Free, Observations, Setting, tune

_REFERENCE_POINTS, _QUERIES = 300, 200
_EVALUATIONS, _FIRST_SMOOTHING = 6, 0.02
# Sound fits lie within about 0.7 of the reference's deviations from it, and wild ones beyond 2.
_MOST_DEVIATIONS = 1.5
# A point is suspect if it holds this share of the squared standardised residuals, and this many times a usual one's.
_SUSPECT_SHARE, _SUSPECT_SQUARE = 0.08, 16.0
_MOST_SUSPECTS = 10
# Once so little is left to explain, the rest is not wild beside the suspects. If so much is, none are.
_LEAST_ENERGY_LEFT, _MOST_ENERGY_LEFT = 0.01, 0.65


class Reference:
    """A plain, rough spline of some of the points, which can't swing between them.

    Args:
        discrete: (n,), the columns between whose values no query lies.

    Attributes:
        setting: Its own.
    """

    def __init__(self, data: Observations, discrete: np.ndarray | bool = False) -> None:
        self._data, backend = data.first(_REFERENCE_POINTS), data.backend
        # Its small distances need no precision, since it is smoothed.
        kernel = replace(KERNELS["linear"], pointed=False)
        start = Setting(kernel, 0, Geometry.plain(data.points.shape[2]), _FIRST_SMOOTHING)
        setting = tune(self._data, start, Free(metric=False), _EVALUATIONS)
        self.setting = replace(setting, kernel=KERNELS["linear"])

        generator, points = np.random.default_rng(0), self._data.points[0, ...]
        starts, ends = (backend.take_rows(points, rows) for rows in generator.integers(len(self), size=(2, _QUERIES)))
        shares = generator.random((_QUERIES, 1)) * np.logical_not(discrete)
        self._queries = starts + backend.asarray(shares, "float64") * (ends - starts)
        process = self._process_of(setting)
        self._means = process.predict(self._data.values[0, ...], self._queries)
        self._variance = process.amplitude * (process.variances(self._queries).mean() + setting.smoothing)

    def __len__(self) -> int:
        return self._data.size

    def agrees_with(self, setting: Setting) -> bool:
        """Whether a process with this setting stays near the reference between the points. It needs no new values."""
        means = self._process_of(setting).predict(self._data.values[0, ...], self._queries)
        return bool(np.mean((means - self._means) ** 2) <= _MOST_DEVIATIONS**2 * self._variance + 1e-20)

    def _process_of(self, setting: Setting) -> GaussianProcess:
        return GaussianProcess(self._data, setting, np.arange(len(self)))


def wild_points(process: GaussianProcess) -> np.ndarray:
    """The places of the few points whose values the others contradict by far.

    A wild value spoils its neighbours' residuals too, so the worst point is taken out before the next is judged.
    """
    backend, system, count = process.data.backend, process.system, process.data.size
    radial = backend.to_host(system.solve(process.data.values).radial)[0].copy()
    energy, precisions = float(np.sum(radial * backend.to_host(process.data.values)[0])), process.precisions.copy()
    found: list[int] = []
    removals: list[np.ndarray] = []
    least_energy, most_energy = _LEAST_ENERGY_LEFT * energy, _MOST_ENERGY_LEFT * energy
    while len(found) < min(_MOST_SUSPECTS, count // 10) and energy > least_energy:
        squares = np.sum(radial**2, axis=1) / np.maximum(precisions, 1e-300)
        squares[found] = 0
        worst = int(np.argmax(squares))
        if not squares[worst] > energy * max(_SUSPECT_SHARE, _SUSPECT_SQUARE / count) > 0:
            break
        # Without a point, the projected inverse G loses g gᵀ, where g is its column over the root of its diagonal.
        unit = backend.asarray(np.arange(count)[None, :, None] == worst, "float64")
        column = backend.to_host(system.solve(unit).radial)[0, :, 0] - sum(one * one[worst] for one in removals)
        removals.append(column / np.sqrt(precisions[worst]))
        radial -= np.outer(column / precisions[worst], radial[worst])
        precisions -= removals[-1] ** 2
        energy -= squares[worst]
        found.append(worst)
    return np.array(found if energy < most_energy else [], dtype=np.int64)
