"""What "auto" means for a polyharmonic spline's kernel and metric."""

import numpy as np

from ..backends import Backend
from .geometry import Geometry
from .grids import MOST_COLUMNS
from .kernels import KERNELS, RadialKernel
from .neighbourhoods import neighbourhoods
from .samples import Samples
from .smoothing import LeaveOneOut, choose_smoothing, judged_samples
from .solving import standardised
from .tail import tail_size
from .tuning import Free, Observations, Setting, tune

_CANDIDATES = [KERNELS[name] for name in ("linear", "thin_plate_spline", "cubic", "quintic")]
_MOST_MONOMIALS = 500
#: The metric is learned from at most this many points, or from a few sets of them if there are many more.
_ONE_SET, _SEVERAL_SETS_ABOVE, _SETS, _SET_POINTS = 700, 5_000, 4, 300
_FIRST_SMOOTHING, _EVALUATIONS = 1e-3, 40


def choose_kernel_and_metric(
    samples: Samples,
    kernel: RadialKernel | None,
    degree: int | None,
    smoothing: float | None,
    learns_metric: bool,
    backend: Backend,
) -> tuple[RadialKernel, np.ndarray]:
    """The kernel, and factors (n,) for the samples' columns.

    Args:
        samples: Without repeats, and with 1 / weight as their smoothing.
        kernel: None to choose it.
        degree: None for the kernel's own.
        smoothing: None if it will be chosen.
    """
    first = kernel or KERNELS["cubic"]
    factors = np.ones(samples.points.shape[1])
    if learns_metric:
        factors = _likeliest_metric(samples, first, degree, smoothing != 0, backend)
    chosen = kernel or _best_kernel(samples._replace(points=samples.points * factors), degree, smoothing, backend)
    if learns_metric and chosen != first:
        factors = _likeliest_metric(samples, chosen, degree, smoothing != 0, backend)
    return chosen, factors


def _best_kernel(samples: Samples, degree: int | None, smoothing: float | None, backend: Backend) -> RadialKernel:
    """The one with the least leave-one-out error, of those whose tail is allowed and leaves the points a say."""
    count, n_inputs = samples.points.shape
    usual = KERNELS["thin_plate_spline"]
    # All are judged on the same points: those that the usual kernel would tell apart.
    factor = choose_smoothing(samples, usual, usual.default_degree, backend) if smoothing is None else smoothing
    judged = judged_samples(samples, usual, factor)

    def error(kernel: RadialKernel) -> float:
        errors = LeaveOneOut(judged, kernel, kernel.default_degree if degree is None else degree, backend)
        return errors(errors.best_smoothing() if smoothing is None else smoothing) + 1e-20  # rounding is a tie

    def is_allowed(kernel: RadialKernel) -> bool:
        if degree is not None and degree >= 0:
            return kernel.least_degree <= degree
        return tail_size(n_inputs, kernel.least_degree) <= min(max(count // 2, 1), _MOST_MONOMIALS)

    return min(filter(is_allowed, _CANDIDATES), key=error)


def _likeliest_metric(
    samples: Samples, kernel: RadialKernel, degree: int | None, noisy: bool, backend: Backend
) -> np.ndarray:
    """Factors (n,) by restricted likelihood. Their product is 1, so that a given smoothing keeps its rough meaning."""
    low, high = np.quantile(samples.points, [0.05, 0.95], axis=0)
    half_ranges = np.where(high > low, high - low, np.ptp(samples.points, axis=0)) / 2
    varies = half_ranges > 0
    factors = np.ones(len(varies))
    if varies.sum() < 2:
        return factors

    points = (samples.points - (low + high) / 2)[:, varies] / half_ranges[varies]
    looseness = samples.smoothing / np.median(samples.smoothing)
    scaled = Samples(points, standardised(samples.values), looseness)
    data = Observations(*scaled.stacked(_sets(points), backend), backend)
    tail_degree = kernel.default_degree if degree is None else max(degree, kernel.least_degree)
    start = Setting(kernel, tail_degree, Geometry.plain(points.shape[1]), _FIRST_SMOOTHING if noisy else 0.0)
    logs = tune(data, start, Free(), _EVALUATIONS).geometry.log_metric - np.log(half_ranges[varies])
    factors[varies] = np.exp(logs - logs.mean())
    return factors


def _sets(points: np.ndarray) -> np.ndarray:
    """(c, k): points from all over, and if they are dense, also neighbours, which show the finer detail."""
    shuffled = np.random.default_rng(0).permutation(len(points))
    if len(points) <= _SEVERAL_SETS_ABOVE or points.shape[1] > MOST_COLUMNS:
        return shuffled[None, :_ONE_SET]
    return np.r_[shuffled[None, :_SET_POINTS], neighbourhoods(points, _SET_POINTS).members[: _SETS - 1]]
