"""From points and values to a fitted spline."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._checks import count, one_of, positive
from ..backends import Backend, get_backend
from .automatic import choose_kernel_and_metric
from .deviation import Noise
from .exact import ExactSpline, solve_exact
from .grids import MOST_COLUMNS, compact_order, places_in, smoothing_groups
from .kernels import KERNELS, RadialKernel, kernel_named
from .patches import solve_patches
from .residuals import values_on_host
from .samples import Samples, read_samples
from .smoothing import choose_smoothing
from .spline import Spline
from .tail import tail_size
from .trials import Trial, query_like_trial

#: The kernel matrix then takes 1.8 GB.
MOST_EXACT_POINTS = 15_000
#: Where patches are possible, they take over above this many points.
PATCHES_ABOVE = 8_000
#: Up to this many points, one exact solve costs about as much as patches.
_FEW_POINTS = 2_000
_MOST_MONOMIALS, _MOST_PATCH_MONOMIALS = 5_000, 56
_MOST_SCATTER_ROWS = 5_000


class FittedSpline(NamedTuple):
    """A spline, its smoothing, and the trial that was made for it, if it needed one or was given groups."""

    spline: Spline
    smoothing: float
    trial: Trial | None


def fit_exact(
    points: Any,
    values: Any,
    *,
    kernel: str | RadialKernel = "thin_plate_spline",
    degree: int | None = None,
    smoothing: Any = 0.0,
    metric: Any = None,
    backend: str | Backend | None = None,
) -> ExactSpline:
    """The spline of SciPy's ``RBFInterpolator``, for finite points (k, n) and values (k, s) on any backend.

    Equal points are merged first. Where float64 can't solve the equations, the spline's `miss` says by how much.

    Args:
        kernel: One of `KERNELS`.
        degree: Of the polynomial tail, from -1 for none. By default the least that the kernel needs, or 0.
        smoothing: Added to the kernel matrix's diagonal: one number, or (k,).
        metric: A factor for each column, (n,).
    """
    rows, metric = read_samples(points, values, smoothing, metric)
    (samples, groups), kernel = rows.without_repeats(), kernel_named(kernel)
    if len(samples.points) > MOST_EXACT_POINTS:
        raise ValueError(f"There are {len(samples.points):,} points, and an exact spline takes {MOST_EXACT_POINTS:,}.")
    degree = _read_degree(degree, kernel, len(metric), _MOST_MONOMIALS)
    spline = solve_exact(samples, metric, kernel, degree, get_backend(backend))
    return replace(spline, noise=_noise(spline, rows, np.ones(len(groups)), groups, Noise.of_unmerged(rows).smoothing))


def fit_spline(
    points: Any,
    values: Any,
    *,
    kernel: str | RadialKernel = "thin_plate_spline",
    degree: int | None = None,
    smoothing: float | str = 0.0,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    metric: Any = None,
    backend: str | Backend | None = None,
    patches_above: int = PATCHES_ABOVE,
) -> FittedSpline:
    """Like `fit_exact`, for any number of points in up to four columns.

    Args:
        kernel: Also "auto", for the one of SciPy's four that best predicts held-out groups.
        metric: Also "auto", to learn the factors.
        degree: If it is None, patches may raise it where the data is dense and smooth.
        smoothing: A number, or "auto" for 0 unless more is clearly better.
        weights: (k,), on the host and above 0. A point's smoothing is `smoothing` / weight.
        groups: (k,), on the host: rows with one number are held out together. By default they are found.
        patches_above: The most distinct points for which the spline is exact, if patches are possible.
    """
    backend = get_backend(backend)
    factor = None if _is_auto("smoothing", smoothing) else positive("smoothing", smoothing, or_zero=True)
    learns_metric = _is_auto("metric", metric)
    # Until the factor is known, the samples' smoothing is 1 / weight.
    looseness = 1.0 if weights is None else 1 / weights
    rows, metric = read_samples(points, values, looseness, None if learns_metric else metric)
    samples, merged_into = rows.without_repeats()
    patches = _needs_patches(len(samples.points), len(metric), max(patches_above, _FEW_POINTS))
    most_monomials = _MOST_PATCH_MONOMIALS if patches else _MOST_MONOMIALS
    given = None if kernel == "auto" else kernel_named(kernel)
    _read_degree(degree, given or KERNELS["linear"], len(metric), most_monomials)  # refuses before any search

    with get_backend("numpy").scope(own_threads=True), backend.scope(own_threads=True):
        held = _of_samples(groups, merged_into)
        kernel, factors = choose_kernel_and_metric(samples, held, given, degree, factor, learns_metric, backend)
        if learns_metric:
            rows, metric = read_samples(points, values, looseness, factors)
            samples, merged_into = rows.without_repeats()
            held = _of_samples(groups, merged_into)
        tail_degree = _read_degree(degree, kernel, len(metric), most_monomials)
        trial: Trial | None
        if factor is None:
            factor, trial = choose_smoothing(samples, held, kernel, tail_degree)
        else:
            trial = None if held is None else query_like_trial(samples, held, kernel, factor)
    if patches and factor > 0:
        blurred = smoothing_groups(samples.scaled(factor), kernel, _FEW_POINTS)
        samples, merged_into = samples.merged(blurred), blurred[merged_into]
        patches = len(samples.points) > _FEW_POINTS

    spline: Spline
    if patches:
        # Neighbours in space become neighbours in memory, which keeps a million points as quick as a few.
        order = compact_order(samples.points, len(samples.points) // _FEW_POINTS + 1)
        samples, merged_into = samples.take(order), places_in(order)[merged_into]
        spline = solve_patches(samples.scaled(factor), metric, kernel, tail_degree, backend, enrich=degree is None)
    else:
        spline = solve_exact(samples.scaled(factor), metric, kernel, tail_degree, backend)
    mean_weight = float(np.mean(1 / rows.smoothing))
    noise = _noise(spline, rows, 1 / (mean_weight * rows.smoothing), merged_into, factor / mean_weight)
    return FittedSpline(replace(spline, noise=noise), factor, trial)


def _of_samples(groups: np.ndarray | None, merged_into: np.ndarray) -> np.ndarray | None:
    """The rows' groups -> the samples'. Equal points are one sample, which joins the group of the first."""
    return None if groups is None else groups[np.unique(merged_into, return_index=True)[1]]


def _is_auto(name: str, setting: Any) -> bool:
    return isinstance(setting, str) and bool(one_of(name, setting, ["auto"]))


def _needs_patches(points: int, columns: int, patches_above: int) -> bool:
    if columns <= MOST_COLUMNS:
        return points > min(patches_above, MOST_EXACT_POINTS)
    if points > MOST_EXACT_POINTS:
        raise ValueError(
            f"There are {points:,} points in {columns} columns. A spline takes any number in up to {MOST_COLUMNS} "
            f"columns, and {MOST_EXACT_POINTS:,} in more. Use CascadeRegressor."
        )
    return False


def _read_degree(degree: int | None, kernel: RadialKernel, n_inputs: int, most_monomials: int) -> int:
    """The tail's degree: the one given, if it is possible, or else the kernel's own."""
    degree = kernel.default_degree if degree is None else count("degree", degree, least=-1)
    if degree > 1 and tail_size(n_inputs, degree) > most_monomials:
        raise ValueError(
            f"A polynomial of degree {degree} in {n_inputs} columns has {tail_size(n_inputs, degree)} terms, and "
            f"the limit at this size is {most_monomials}. Lower the degree, or choose a kernel that needs a lower one."
        )
    return degree


def _noise(spline: Spline, rows: Samples, weights: np.ndarray, groups: np.ndarray, smoothing: float) -> Noise:
    """The noise of `rows`, whose `weights` have a mean of 1, and whose `groups` became the spline's samples."""
    merged = spline.samples
    if len(merged.points) == len(rows.points):
        return Noise(np.zeros(spline.n_outputs), smoothing)
    chosen = np.random.default_rng(0).permutation(len(groups))[:_MOST_SCATTER_ROWS]
    own, shared = rows.take(chosen), merged.take(groups[chosen])
    gaps = own.values - shared.values
    if not np.array_equal(own.points, shared.points):  # the slope across a group is not noise
        gaps -= values_on_host(spline, own.points) - values_on_host(spline, shared.points)
    return Noise(weights[chosen] @ gaps**2 / len(chosen), smoothing * len(merged.points) / len(rows.points))
