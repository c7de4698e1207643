"""Chooses a spline's kernel and metric, by the errors at groups that are held out."""

import numpy as np

from ..backends import Backend
from .geometry import Geometry
from .held_out import SmoothingPath, clear_winner
from .kernels import KERNELS, RadialKernel
from .samples import Samples
from .selection import first_setting
from .smoothing import choose_smoothing, smoothing_within
from .solving import standardised
from .soundness import Reference
from .tail import tail_size
from .trials import Trial
from .tuning import Observations

#: The first is kept unless another is clearly better.
SCIPY_KERNELS = [KERNELS[name] for name in ("thin_plate_spline", "linear", "cubic", "quintic")]
_MOST_MONOMIALS = 500
#: The likelihood's search takes fewer points than this.
_MOST_POINTS = 1_000


def choose_kernel_and_metric(
    samples: Samples,
    groups: np.ndarray | None,
    kernel: RadialKernel | None,
    degree: int | None,
    smoothing: float | None,
    learns_metric: bool,
    backend: Backend,
) -> tuple[RadialKernel, np.ndarray]:
    """The kernel, and factors (n,) for the samples' columns.

    Args:
        samples: Without repeats, and with 1 / weight as their smoothing.
        groups: (k,), or None to find them.
        kernel: None to choose it.
        degree: None for the kernel's own.
        smoothing: None if it will be chosen.
    """
    kernels = [kernel] if kernel else _allowed_kernels(samples, degree)
    unchanged = np.ones(samples.points.shape[1])
    if len(kernels) == 1 and not learns_metric:
        return kernels[0], unchanged

    # All are judged in one trial, whose groups must not hang on units that a metric would undo.
    evened = _with_unit_product(_half_ranges(samples.points)) if learns_metric else unchanged
    usual = kernels[0]
    _, trial = choose_smoothing(samples.in_metric(evened), groups, usual, usual.default_degree)
    trial = trial.in_metric(1 / evened)

    def best_metric(kernel: RadialKernel) -> np.ndarray:
        if not learns_metric:
            return unchanged
        # The likelihood tunes well, but close neighbours sway it, so plain metrics stand against its choice.
        metrics = [_likeliest_metric(samples, kernel, backend), evened, unchanged]
        return metrics[_winner(trial, [(kernel, metric) for metric in metrics], degree, smoothing)]

    first = kernel or KERNELS["cubic"]
    metric = best_metric(first)
    chosen = kernel or kernels[_winner(trial, [(each, metric) for each in kernels], degree, smoothing)]
    return chosen, metric if chosen == first else best_metric(chosen)


def _allowed_kernels(samples: Samples, degree: int | None) -> list[RadialKernel]:
    """Those whose tail is allowed, and leaves the points a say."""
    if degree is not None and degree >= 0:
        return [kernel for kernel in SCIPY_KERNELS if kernel.least_degree <= degree]
    count, n_inputs = samples.points.shape
    most = min(max(count // 2, 1), _MOST_MONOMIALS)
    return [kernel for kernel in SCIPY_KERNELS if tail_size(n_inputs, kernel.least_degree) <= most]


def _winner(
    trial: Trial, candidates: list[tuple[RadialKernel, np.ndarray]], degree: int | None, smoothing: float | None
) -> int:
    """Which of the kernels and metrics is clearly the best, each at its own best smoothing, or else 0."""
    squares = []
    for kernel, metric in candidates:
        path = SmoothingPath(trial.in_metric(metric), kernel, kernel.default_degree if degree is None else degree)
        own = smoothing_within(path) if smoothing is None else smoothing
        squares.append(path.squared_errors(trial.groups, np.array([own])))
    return clear_winner(np.concat(squares), trial.groups)


def _half_ranges(points: np.ndarray) -> np.ndarray:
    """(n,): of the bulk of each column, and 0 for a constant one."""
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    return np.where(high > low, high - low, np.ptp(points, axis=0)) / 2


def _with_unit_product(lengths: np.ndarray) -> np.ndarray:
    """Factors (n,) that even out the lengths above 0. With a product of 1, a smoothing keeps its rough meaning."""
    factors, varies = np.ones(len(lengths)), lengths > 0
    if varies.any():
        logs = np.log(lengths[varies])
        factors[varies] = np.exp(logs.mean() - logs)
    return factors


def _likeliest_metric(samples: Samples, kernel: RadialKernel, backend: Backend) -> np.ndarray:
    """Factors (n,) from the regressor's search, unless they make the spline swing between the points, as on a grid."""
    lengths = _half_ranges(samples.points)
    varies = lengths > 0
    if varies.sum() < 2:
        return np.ones(len(lengths))

    points = (samples.points - np.median(samples.points, axis=0))[:, varies] / lengths[varies]
    scaled = Samples(points, standardised(samples.values), samples.smoothing / np.median(samples.smoothing))
    shuffled = np.random.default_rng(0).permutation(len(points))[None, :_MOST_POINTS]
    data = Observations(*scaled.stacked(shuffled, backend), backend)
    setting = first_setting(data, Geometry.plain(points.shape[1]), 1.0, kernel)
    if Reference(data).agrees_with(setting):
        lengths[varies] /= setting.geometry.metric
    return _with_unit_product(lengths)
