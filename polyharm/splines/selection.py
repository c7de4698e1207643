"""Chooses a spline's kernel, geometry and smoothing.

A likelihood costs k³, so kernels compete on a few hundred points, and only the best go on to more.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .geometry import Geometry
from .kernels import RadialKernel
from .tuning import Free, Observations, Setting, tune

_FIRST_POINTS, _SECOND_POINTS = 350, 900
_FIRST_EVALUATIONS, _SECOND_EVALUATIONS = 50, 12
_FIRST_SMOOTHING = 5e-3
# Values are taken to be exact unless noise lowers the deviance by this much.
_EVIDENCE_FOR_NOISE = 4.0
_NEGLIGIBLE_NOISE, _CLEAR_NOISE = 0.05, 0.6
# More points would not make up for this much deviance for each one.
_FAR_BEHIND = 0.5
_MOST_SHEARED = 12
# What a shear must lower the deviance by, for each pair of columns.
_EVIDENCE_FOR_SHEAR = 1.5


def choose_setting(
    data: Observations,
    kernels: Sequence[RadialKernel],
    geometry: Geometry,
    *,
    learns_metric: bool = True,
    smoothing: float | None = None,
    shears: bool = False,
    effort: float = 1.0,
) -> Setting:
    """The best setting for `data`, whose points must be in random order.

    Args:
        kernels: Those to choose among. Each starts from the last one's result, so list similar ones together,
            and the roughest last.
        geometry: Where to start.
        smoothing: A fixed one, or None to learn it. The result is then 0 unless there is evidence of noise.
        shears: Whether to try a shear.
        effort: Multiplies the work.
    """
    free = Free(learns_metric, smoothing is None)
    size = effort ** (1 / 3)
    few, more = data.first(round(_FIRST_POINTS * size)), data.first(round(_SECOND_POINTS * size))
    entrants: list[Setting] = []
    for kernel in kernels:
        start = Setting(kernel, kernel.default_degree, geometry, _FIRST_SMOOTHING if smoothing is None else smoothing)
        if entrants:
            start = replace(_best(entrants, few), kernel=kernel, degree=kernel.default_degree)
        entrants.append(_tuned(few, start, free, is_first=not entrants))

    if more.size > few.size:
        finalists = _ranked(entrants, more)[:2]
        retuned = partial(tune, more, free=free, evaluations=_SECOND_EVALUATIONS)
        entrants = data.backend.map(retuned, finalists, cost=more.size**2)
    best = _best(entrants, more)
    if shears:
        best = _sheared(best, few, more, free)
    if free.smoothing and free.metric:
        best = _rough_instead_of_noisy(best, kernels[-1], few, more)
    if data.size > more.size:
        best = best.judged(data)
    return _settle_smoothing(best, data) if free.smoothing else best


def _tuned(data: Observations, start: Setting, free: Free, *, is_first: bool) -> Setting:
    """`tune`, from the best of several scales, since the likelihood often has several peaks."""
    if free.metric and start.kernel.least_degree < 0:
        zooms = (0.0, 1.2, 2.4, 3.6) if is_first else (-0.7, 0.0, 0.7, 1.4, 2.1)
        starts = [replace(start, geometry=start.geometry.zoomed(zoom)).judged(data) for zoom in zooms]
        start = min(starts, key=lambda setting: setting.cost)
    return tune(data, start, free, _FIRST_EVALUATIONS)


def _ranked(settings: list[Setting], data: Observations) -> list[Setting]:
    """The settings from the best down, each judged on `data`."""
    judged = data.backend.map(lambda setting: setting.judged(data), settings, cost=data.size**2)
    return sorted(judged, key=_measure(judged, data))


def _best(judged: list[Setting], data: Observations) -> Setting:
    """The best of settings that have been judged on `data`."""
    return min(judged, key=_measure(judged, data))


def _measure(settings: list[Setting], data: Observations) -> Callable[[Setting], float]:
    """Likelihoods can be compared only under one tail. Otherwise the leave-one-out error decides."""

    def leave_one_out_error(setting: Setting) -> float:
        likelihood, xp = setting.likelihood(data), data.backend.xp
        residuals, _ = likelihood.system.leave_one_out(likelihood.radial)
        error = float(xp.sum(residuals * residuals / data.looseness))
        return error if math.isfinite(error + likelihood.deviance) else math.inf

    if len({setting.degree for setting in settings}) == 1:
        return lambda setting: setting.cost
    return leave_one_out_error


def _sheared(setting: Setting, few: Observations, more: Observations, free: Free) -> Setting:
    """The setting with a shear among its strongest columns, if that is clearly likelier."""
    geometry = setting.geometry
    n_sheared = min(int(geometry.relevant.sum()), _MOST_SHEARED)
    n_pairs = n_sheared * (n_sheared - 1) // 2
    if n_pairs == 0 or few.size < 3 * n_pairs:
        return setting
    strongest = np.isin(np.arange(len(geometry.log_metric)), np.argsort(-geometry.log_metric)[:n_sheared])
    free = free._replace(sheared=strongest)
    sheared = tune(few, setting, free, _FIRST_EVALUATIONS)
    if more.size > few.size:
        sheared = tune(more, sheared, free, _SECOND_EVALUATIONS)
    return sheared if sheared.cost + _EVIDENCE_FOR_SHEAR * n_pairs < setting.cost else setting


def _rough_instead_of_noisy(setting: Setting, kernel: RadialKernel, few: Observations, more: Observations) -> Setting:
    """Kinks look like slight noise to a smooth kernel. A rough `kernel` with no smoothing may explain them as well."""
    if kernel.default_degree != setting.degree or not _NEGLIGIBLE_NOISE < _noise_share(setting, more) < _CLEAR_NOISE:
        return setting
    free = Free(smoothing=False, sheared=np.asarray(setting.geometry.shear.any(axis=0)))
    rough = _tuned(few, replace(setting, kernel=kernel, smoothing=0.0), free, is_first=False)
    if more.size > few.size:
        if rough.cost > setting.judged(few).cost + _FAR_BEHIND * few.size:
            return setting
        rough = tune(more, rough, free, _SECOND_EVALUATIONS)
    return rough if rough.cost < setting.cost + _EVIDENCE_FOR_NOISE + 0.01 * more.size else setting


def _noise_share(setting: Setting, data: Observations) -> float:
    """The noise's share of the leave-one-out variance."""
    likelihood, xp = setting.likelihood(data), data.backend.xp
    _, variances = likelihood.system.leave_one_out(likelihood.radial)
    return float(xp.mean(setting.smoothing * data.looseness / variances))


def _settle_smoothing(setting: Setting, data: Observations) -> Setting:
    """The smoothing that all the points want. Detail that a few points can't resolve looks like noise on them."""
    exact = replace(setting, smoothing=0.0).judged(data)
    if exact.cost < setting.cost:
        return exact
    for factor in (1 / 4, 4):
        trial = replace(setting, smoothing=setting.smoothing * factor).judged(data)
        improved = trial.cost < setting.cost - 1
        while trial.cost < setting.cost - 1:
            setting, trial = trial, replace(trial, smoothing=trial.smoothing * factor).judged(data)
        if improved:
            break
    return exact if exact.cost < setting.cost + _EVIDENCE_FOR_NOISE else setting
