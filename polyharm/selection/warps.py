"""Learns each output's warp: the logarithm of its distance from a pole, or none.

A far pole bends an output slightly, and a near one spreads its decades out. The choice is by the likelihood of a
quick Gaussian process, with the warp's Jacobian.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.target_scale import scaled_to
from ..data.targets import RealTargets
from ..learners.task import Task
from ..splines.geometry import Geometry
from ..splines.kernels import KERNELS, RadialKernel
from ..splines.process import GaussianProcess
from ..splines.selection import quick_setting
from ..splines.tuning import Setting
from ..training.losses import Squared
from .sketch import Sketch

_MOST_POINTS, _LEAST_POINTS = 150, 10
# Below this error a smoother kernel may do what a warp seems to be needed for, and below this, none is.
_SMOOTH, _SETTLED = 0.02, 1e-4
_MOST_LOG_ERROR = 1.0
# A curve is judged by so many of its outputs.
_MOST_OUTPUTS = 6
# How far a pole may lie beyond the targets, in their range. It may also be at 0.
_DISTANCES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
# What a warp must lower the deviance by: in all, and for each point. The more is unexplained, the more it must gain,
# since it would otherwise suit the shape of the noise and not that of the function.
_EVIDENCE, _EVIDENCE_PER_POINT, _EVIDENCE_PER_SQUARED_ERROR = 6.0, 0.1, 8.0


class _Warp(NamedTuple):
    """The poles (m,) of some outputs. The targets lie above them if `side` is 1, and below if it is −1."""

    side: float
    poles: np.ndarray

    @property
    def is_logarithm(self) -> bool:
        return self.side != 0 and not self.poles.any()

    def of(self, y: np.ndarray) -> np.ndarray:
        return self.side * np.log(self.side * (y - self.poles)) if self.side else y

    def undone(self, values: np.ndarray) -> np.ndarray:
        return self.poles + self.side * np.exp(self.side * values) if self.side else values


def with_warps(task: Task) -> Task:
    """The task with the warps that clearly suit its outputs."""
    targets = task.targets
    if not isinstance(targets, RealTargets) or task.config.target_transform != "auto" or targets.loss != Squared():
        return task
    sketch, (least, greatest) = Sketch(task, _MOST_POINTS), task.data.target_extremes()
    if task.validation is not None:
        lower, upper = task.validation.target_extremes()
        least, greatest = np.minimum(least, lower), np.maximum(greatest, upper)
    sides, poles = np.zeros((2, task.n_outputs))
    for curve in sketch.curves if len(sketch.columns.live) else ():
        curve = curve[greatest[curve] > least[curve]]
        sides[curve], poles[curve] = _best_warp(sketch, curve, _options(least[curve], greatest[curve]))
    sides, poles = task.data.agreed((sides, poles))
    if not sides.any():
        return task
    output_map = scaled_to(task.data, replace(targets.output_map, offset=poles, warps=sides), robust=False)
    return task.with_targets(replace(targets, output_map=output_map))


def _options(least: np.ndarray, greatest: np.ndarray) -> list[_Warp]:
    """No warp, and then those to try."""
    options = [_Warp(0.0, np.zeros_like(least))]
    for side, edge in (1.0, least), (-1.0, greatest):
        if np.all(side * edge > 0):
            options.append(_Warp(side, np.zeros_like(edge)))
        options += [_Warp(side, edge - side * distance * (greatest - least)) for distance in _DISTANCES]
    return options


def _best_warp(sketch: Sketch, curve: np.ndarray, options: list[_Warp]) -> _Warp:
    counts = np.sum(~np.isnan(sketch.y[:, curve]), axis=0)
    fullest = np.flatnonzero(counts >= 0.9 * counts.max(initial=0))
    if not len(fullest):
        return options[0]
    judged = fullest[np.unique(np.linspace(0, len(fullest) - 1, _MOST_OUTPUTS).astype(int))]
    y = sketch.y[:, curve[judged]]
    rows = np.flatnonzero(~np.isnan(y).any(axis=1))
    if len(rows) < _LEAST_POINTS or not np.ptp(y[rows], axis=0).all():
        return options[0]
    trial = _Trial(sketch, rows, y[rows], [option._replace(poles=option.poles[judged]) for option in options])

    straight = trial.tuned(0, sketch.columns.plain_geometry, KERNELS["matern52"])
    if straight.error < _SMOOTH:
        smoother = trial.tuned(0, straight.setting.geometry, KERNELS["gaussian"])
        straight = min(straight, smoother, key=lambda tuned: tuned.deviances[0])
    if straight.error < _SETTLED:
        return options[0]
    # A setting favours the warp that it was tuned to, so the search also starts from the logarithm.
    logarithms = [choice for choice, option in enumerate(options) if option.is_logarithm]
    ends = [trial.tuned(choice, sketch.columns.plain_geometry, straight.setting.kernel) for choice in logarithms]
    best = min([straight, *ends], key=lambda tuned: tuned.deviances[tuned.choice])
    # The best warp under one setting asks for another setting.
    choice = int(np.argmin(best.deviances))
    if choice not in (0, best.choice):
        best = trial.tuned(choice, best.setting.geometry, best.setting.kernel)
    gain = straight.deviances[0] - best.deviances[best.choice]
    is_clear = gain > _EVIDENCE + len(rows) * (_EVIDENCE_PER_POINT + _EVIDENCE_PER_SQUARED_ERROR * best.error**2)
    is_harmless = best.own_error < straight.own_error
    if options[best.choice].is_logarithm:
        # Over decades, errors in y's units are those of the few largest values, and so mostly chance. But a logarithm
        # that plunges where y fades to 0, as an option's price does, overshoots everywhere else.
        is_harmless |= best.log_error < _MOST_LOG_ERROR
    return options[best.choice if is_clear and is_harmless else 0]


class _Tuned(NamedTuple):
    """A process that was tuned to one option.

    Attributes:
        deviances: Of every option under its setting, for the targets in their own units.
        error: The leave-one-out error, over the warped targets' spread.
        own_error: The leave-one-out error in the targets' own units.
        log_error: That in their warped units, before any scaling.
    """

    choice: int
    setting: Setting
    deviances: np.ndarray
    error: float
    own_error: float
    log_error: float


class _Trial:
    """Some rows' targets y (k, m) under each of the options."""

    def __init__(self, sketch: Sketch, rows: np.ndarray, y: np.ndarray, options: list[_Warp]) -> None:
        self._sketch, self._rows, self._y, self._options = sketch, rows, y, options
        warped = np.stack([option.of(y) for option in options])
        self._centres, self._spreads = warped.mean(axis=1, keepdims=True), warped.std(axis=1, keepdims=True) + 1e-300
        self._values = (warped - self._centres) / self._spreads
        sides = np.array([option.side for option in options])[:, None, None]
        self._log_slopes = np.mean(np.sum(-sides * warped - np.log(self._spreads), axis=1), axis=1)

    def tuned(self, choice: int, start: Geometry, kernel: RadialKernel) -> _Tuned:
        (n_options, count, n_outputs), values = self._values.shape, self._values[choice]
        data = self._sketch.observations(self._rows, values)
        setting = quick_setting(data, start, kernel)
        process = GaussianProcess(data, setting, self._rows)

        side_by_side = self._values.transpose(1, 0, 2).reshape(1, count, -1)
        energies = np.abs(np.sum(process.system.solve(side_by_side).radial * side_by_side, axis=(0, 1)))
        energies = np.log(energies.reshape(n_options, n_outputs).sum(axis=1) + 1e-300)
        deviances = setting.cost + (count - 1) * (energies - energies[choice]) - 2 * self._log_slopes

        residuals = process.left_out_residuals(values)
        left_out = self._options[choice].undone((values - residuals) * self._spreads[choice] + self._centres[choice])
        own_error = np.sqrt(np.mean(((left_out - self._y) / self._spreads[0]) ** 2))
        error, log_error = (np.sqrt(np.mean((residuals * unit) ** 2)) for unit in (1, self._spreads[choice]))
        return _Tuned(choice, setting, deviances, error, own_error, log_error)
