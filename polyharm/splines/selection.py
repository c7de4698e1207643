"""Chooses a Gaussian process's kernel, geometry and smoothing, by the likelihood.

A likelihood costs k³, so kernels compete on a few hundred points, and only the best go on to more. The points must
be in random order.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .geometry import Geometry
from .kernels import KERNELS, RadialKernel
from .tuning import Free, Observations, Setting, tune

#: Near 0 Matérn's kernels are r⁵, r⁷ and r³, and their tails are penalised. The Gaussian is their limit.
#: They stand in order of smoothness.
SEARCHED_KERNELS = tuple(KERNELS[name] for name in ("matern32", "matern52", "matern72", "gaussian"))
ROUGH_KERNEL, _USUAL_KERNEL = SEARCHED_KERNELS[:2]
_FEWEST_POINTS, _FIRST_POINTS, _SECOND_POINTS = 100, 350, 900
_FIRST_EVALUATIONS, _SECOND_EVALUATIONS, _QUICK_EVALUATIONS = 30, 5, 9
# With more columns than this for each point, the idle ones hide the way from equal lengths to the right ones.
_WIDE = 0.2
_FIRST_SMOOTHING, _SMOOTHING_STEP = 5e-3, 4.0
# The likelihood often has several peaks, so tuning starts from the best of these logarithms of a zoom.
_WIDE_ZOOMS, _NEAR_ZOOMS = (0.0, 1.2, 2.4, 3.6), (-0.7, 0.0, 0.7, 1.4, 2.1)
# Values are taken to be exact unless noise lowers the deviance by this much.
_EVIDENCE_FOR_NOISE = 4.0
# Deviances that differ by less than this don't say which kernel is the better.
_TIE = 1.0
_MOST_SHEARED = 12
# What a shear must lower the deviance by, for each pair of columns.
_EVIDENCE_FOR_SHEAR = 1.5


def first_setting(
    data: Observations, geometry: Geometry, effort: float, kernel: RadialKernel = _USUAL_KERNEL
) -> Setting:
    """The best setting of one kernel on a few of the points, from a plain `geometry`."""
    few, start = _few(data, effort), Setting(kernel, kernel.default_degree, geometry, _FIRST_SMOOTHING)
    if len(geometry.log_metric) > _WIDE * few.size:
        start = _likeliest([start.judged(few), replace(start, geometry=_screened(few, geometry)).judged(few)])
    return _tuned(few, start, Free(), _WIDE_ZOOMS)


def _screened(data: Observations, geometry: Geometry) -> Geometry:
    """The geometry, with each column weighed by how well it or its square follows the values."""
    points, values = (np.concat(data.backend.to_host(array)) for array in (data.points, data.values))
    values, scores = values - values.mean(axis=0), np.full(points.shape[1], 1e-100)
    for features in points, points**2:
        features = features - features.mean(axis=0)
        scores += np.sum((features.T @ values) ** 2, axis=1) / (np.sum(features**2, axis=0) + 1e-300)
    shares = (scores / scores.max()) ** 2 + 1e-6
    return replace(geometry, log_metric=0.5 * np.log(shares / shares.sum()))


def quick_setting(data: Observations, geometry: Geometry, kernel: RadialKernel) -> Setting:
    """A setting that is good enough to compare values by."""
    start = Setting(kernel, kernel.default_degree, geometry, _FIRST_SMOOTHING)
    return _tuned(data, start, Free(), _WIDE_ZOOMS[:3], _QUICK_EVALUATIONS)


def best_setting(data: Observations, start: Setting, effort: float, *, keeps_kernel: bool = False) -> Setting:
    """The best setting that a search from a tuned `start` finds. Its smoothing is 0 unless noise is evident."""
    few, more = _few(data, effort), data.first(_scaled(_SECOND_POINTS, effort))
    entrants = [start.judged(few)] if keeps_kernel else _nearby_kernels(start.judged(few), few)
    if more.size > few.size:
        judged = data.backend.map(lambda setting: setting.judged(more), entrants, cost=more.size**2)
        finalists = sorted(judged, key=lambda setting: setting.cost)[: 1 + round(min(effort, 1))]
        retuned = partial(tune, more, free=Free(), evaluations=_second_evaluations(more, effort))
        entrants = data.backend.map(retuned, finalists, cost=more.size**2)
    best = _sheared(_likeliest(entrants), few, more, effort)
    if data.size > more.size:
        best = best.judged(data)
    return _settle_smoothing(best, data)


def _nearby_kernels(start: Setting, data: Observations) -> list[Setting]:
    """The start, and settings of smoother and then of rougher kernels, for as long as the last was not beaten."""
    entrants = [start]
    place = SEARCHED_KERNELS.index(start.kernel if start.kernel in SEARCHED_KERNELS else ROUGH_KERNEL)
    for kernels in SEARCHED_KERNELS[place + 1 :], SEARCHED_KERNELS[:place][::-1]:
        last = start
        for kernel in kernels:
            if last.cost > _likeliest(entrants).cost + _TIE:
                break
            last = _tuned(data, replace(last, kernel=kernel), Free(), _NEAR_ZOOMS)
            entrants.append(last)
    return entrants


def _second_evaluations(data: Observations, effort: float) -> int:
    """Fewer points than the second round could take get more evaluations for the same work."""
    return min(_FIRST_EVALUATIONS, round(_SECOND_EVALUATIONS * (_scaled(_SECOND_POINTS, effort) / data.size) ** 2))


def _few(data: Observations, effort: float) -> Observations:
    return data.first(_scaled(_FIRST_POINTS, effort))


def _scaled(n_points: int, effort: float) -> int:
    """On few points the cost follows their square, and on many their cube."""
    return max(_FEWEST_POINTS, round(n_points * min(effort ** (1 / 2), effort ** (1 / 3))))


def _likeliest(judged: list[Setting]) -> Setting:
    return min(judged, key=lambda setting: setting.cost)


def _tuned(
    data: Observations, start: Setting, free: Free, zooms: Sequence[float], evaluations: int = _FIRST_EVALUATIONS
) -> Setting:
    starts = [replace(start, geometry=start.geometry.zoomed(zoom)).judged(data) for zoom in zooms]
    return tune(data, _likeliest(starts), free, evaluations)


def _sheared(setting: Setting, few: Observations, more: Observations, effort: float) -> Setting:
    """The setting with a shear among its strongest columns, if that is clearly likelier."""
    geometry = setting.geometry
    n_sheared = min(int(geometry.relevant.sum()), _MOST_SHEARED)
    n_pairs = n_sheared * (n_sheared - 1) // 2
    if n_pairs == 0 or few.size < 3 * n_pairs:
        return setting
    free = Free(sheared=geometry.strongest(n_sheared))
    sheared = tune(few, setting, free, _FIRST_EVALUATIONS)
    if more.size > few.size:
        if sheared.cost + n_pairs > setting.judged(few).cost:  # chance alone gains that much
            return setting
        sheared = tune(more, sheared, free, _second_evaluations(more, effort))
    return sheared if sheared.cost + _EVIDENCE_FOR_SHEAR * n_pairs < setting.cost else setting


def _settle_smoothing(setting: Setting, data: Observations) -> Setting:
    """The smoothing that all the points want. Detail that a few points can't resolve looks like noise on them."""
    less = _with_smoothing_times(setting, 1 / _SMOOTHING_STEP, data)
    is_clearly_noisy = less.cost > setting.cost + _EVIDENCE_FOR_NOISE
    exact = setting if is_clearly_noisy else _with_smoothing_times(setting, 0.0, data)
    if exact.cost < setting.cost:
        return exact
    factor, trial = 1 / _SMOOTHING_STEP, less
    if less.cost > setting.cost - 1:
        factor, trial = _SMOOTHING_STEP, _with_smoothing_times(setting, _SMOOTHING_STEP, data)
    while trial.cost < setting.cost - 1:
        setting, trial = trial, _with_smoothing_times(trial, factor, data)
    return exact if not is_clearly_noisy and exact.cost < setting.cost + _EVIDENCE_FOR_NOISE else setting


def _with_smoothing_times(setting: Setting, factor: float, data: Observations) -> Setting:
    return replace(setting, smoothing=setting.smoothing * factor).judged(data)
