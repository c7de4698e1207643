"""What "auto" means for training on mini-batches.

The numbers were chosen on validation rows of the development data in docs/benchmarks.md.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from ...backends import Backend
from ...training.callbacks import EarlyStopping
from ...training.losses import CrossEntropy, Loss, SquaredHinge, as_loss
from ..config import Config
from ..task import launches_dominate

#: The principal axes that wide inputs are reduced to. The later ones are detail in some data and noise in other data,
#: so a blend also has cascades on the leading ones alone.
PROJECTED_WIDTH, LEADING_AXES = 160, 56
#: The root-mean-square norm of scaled rows, and the smoothing of a first constellation's points. A smaller norm gives a
#: smoother cascade.
ROW_NORM, SIGMA2 = 0.7, 0.05
PROJECTED_ROW_NORM, PROJECTED_SIGMA2 = 1.1, 0.15
#: Members start with these factors on their hidden outputs in turn, so that their errors differ more.
MEMBER_ROW_NORM, MEMBER_GAINS = 0.8, (0.75, 1.375)
#: The relative α until a pilot has measured the noise.
FIRST_RATIO = 0.12
#: A batch's own noise is far above this residual.
TOLERANCE = 1e-2
#: A classifier's loss, and the one that a pilot tries against it.
LOG_LOSS, OTHER_CLASS_LOSS = CrossEntropy(0.003), SquaredHinge()
#: The relative α of a cascade that corrects a fitted model, whose errors are mostly noise.
CORRECTING_RATIO = 2.0
_MOST_MEMBERS = 12
# A short run ends before a second hidden package has paid for itself.
_LEAST_EFFORT_FOR_DEPTH = 0.3
_GPU_BATCH_SIZE = 3000
# A step on this many rows goes several times as far as a usual one, so fewer are needed to judge by.
_LARGE_BATCH = 1000
# Beyond this many copies, a member costs no more.
_MOST_MEMBER_COST = 10
# Beyond this many outputs, a copy of the cascade for each costs too much.
_MOST_COPIES = 256
# Beyond this many classes, one against the rest is also less accurate than a shared cascade.
_MOST_CLASS_COPIES = 40
# Rows × copies that a fit may visit, which caps the epochs on large data.
_ROW_BUDGET = 3_400_000
# What the members' caches hold between them under the usual memory limit.
_CACHED_NUMBERS, _POINTS_WITHOUT_CACHE = 220_000_000, 300


def is_wide(n_rows: int, n_columns: int) -> bool:
    """Whether there are enough columns to want a projection, and enough rows to find one."""
    return n_columns > 2 * PROJECTED_WIDTH and n_rows > 1000


def tries_leading_axes(config: Config) -> bool:
    """Whether a fit to projected inputs has members on `LEADING_AXES` too."""
    return config.effort >= 0.5 and not config.wants_plain_cascade


@dataclass(frozen=True)
class DataShape:
    """What the automatic settings follow from.

    Attributes:
        n_rows: Training rows, over all processes.
        n_columns: The columns, once they are encoded.
        n_outputs: s.
        has_classes: Whether the outputs are classes.
        projected: Whether the inputs are reduced to principal components.
        launches_dominate: See `launches_dominate`.
    """

    n_rows: int
    n_columns: int
    n_outputs: int
    has_classes: bool
    projected: bool
    launches_dominate: bool


@dataclass(frozen=True)
class Settings:
    """The settings that follow from the data's shape. All but `sample` are the estimator's parameters too."""

    outputs: str
    hidden_widths: tuple[int, ...]
    n_points: int
    batch_size: int
    max_epochs: int
    dropout: float
    sample: float


def settle(config: Config, shape: DataShape) -> Settings:
    """The user's settings, with each "auto" replaced."""
    automatic = _automatic(config, shape)
    given = {field.name: getattr(config, field.name, None) for field in fields(Settings)}
    return replace(automatic, **{name: value for name, value in given.items() if value is not None})


def _automatic(config: Config, shape: DataShape) -> Settings:
    n_rows, n_outputs = shape.n_rows, shape.n_outputs
    most_copies = _MOST_COPIES
    if shape.has_classes:
        most_copies = _MOST_CLASS_COPIES if shape.projected else 1
    outputs = config.outputs or ("independent" if n_outputs <= most_copies else "shared")
    copies = n_outputs if outputs == "independent" else 1
    widths, batch_size = _widths_and_batch_size(copies, n_outputs)
    if config.effort < _LEAST_EFFORT_FOR_DEPTH:
        widths = widths[:1]

    # The solves cost most, and the rows that are fitted best teach little.
    sample = 1.0
    if copies > 3 and n_rows * copies > 50_000:
        sample, batch_size = 0.5, 2 * batch_size
    elif copies <= 3 and n_rows > 5000:
        sample, batch_size = 0.5, 500
    if shape.launches_dominate:  # drawing a sample would add a synchronisation and uploads to each step
        sample, batch_size = 1.0, max(batch_size, round(_GPU_BATCH_SIZE / copies ** (1 / 3)))
    batch_size = min(batch_size, max(32, n_rows // 3))

    budget = config.effort * min(1, 2 / config.members) * _ROW_BUDGET
    if shape.projected:  # there are no pilots to pay for, but there may be twice the members
        budget *= 0.95 if tries_leading_axes(config) else 1.15
    affordable_epochs = round(budget / (n_rows * min(copies, 40)))
    useful_epochs = round(min(config.effort**0.7, config.effort**0.5) * max(30, 400 // math.ceil(n_rows / batch_size)))
    max_epochs = max(2, min(affordable_epochs, useful_epochs))
    n_points = min(n_rows, _point_count(config, shape))
    return Settings(outputs, widths, n_points, batch_size, max_epochs, 0.1 if shape.projected else 0.0, sample)


def _point_count(config: Config, shape: DataShape) -> int:
    wanted = _wanted_points(config, shape)
    if config.wants_plain_cascade or shape.projected:
        return wanted
    # A basis that no cache can hold is computed in every step, at a cost of the square of its points.
    return min(wanted, max(_POINTS_WITHOUT_CACHE, _CACHED_NUMBERS // (config.members * shape.n_rows)))


def _wanted_points(config: Config, shape: DataShape) -> int:
    numbers = shape.n_rows * shape.n_outputs
    if (config.members == 1 and config.effort >= 1) or shape.projected:
        return round(min(config.effort, 4) ** 0.5 * (1000 if numbers > 25_000 else 600))
    # Points cost most of a member's time, and say little where there are many columns.
    most = 700 if shape.n_columns <= 32 else 200
    return round(min(config.effort, 9) ** 0.5 * np.clip(numbers / 50, 150, most))


def _widths_and_batch_size(copies: int, n_outputs: int) -> tuple[tuple[int, ...], int]:
    """A row's cost follows copies × width × batch size, so more copies get less of the other two."""
    if copies < n_outputs:
        return ((max(32, 2 * n_outputs),) * 2, 384) if n_outputs <= 32 else ((64,), 256)
    if copies <= 3:
        return (32, 32), 384
    if copies <= 12:
        return (48,), 180
    return (max(12, 400 // copies),), 128


def member_count(effort: float, n_rows: int, copies: int, backend: Backend) -> int:
    """How many cascades, of so many copies, to average. Each holds out rows of its own."""
    wanted = (2 if launches_dominate(backend) else 4) * effort**0.5
    affordable = effort * _ROW_BUDGET / (5 * n_rows * min(copies, _MOST_MEMBER_COST))
    count = min(wanted, affordable, _MOST_MEMBERS)
    return 1 if count < 1.5 else 2 * round(count / 2)  # an even number keeps two cores busy


def loss_for_projected(n_classes: int) -> Loss:
    """The classifier's loss on projected inputs, which have no pilots to choose one."""
    if n_classes == 2:
        return as_loss("squared_hinge")
    return as_loss("squared" if n_classes <= _MOST_CLASS_COPIES else "cross_entropy")


def pilot_steps(n_rows: int, copies: int, batch_size: int, effort: float) -> int:
    """A pilot's length: four epochs of usual batches, or fewer where they are costly."""
    share = min(1, effort) ** 0.5
    if batch_size >= _LARGE_BATCH:
        return math.ceil(share * 12)
    return math.ceil(share * max(20, min(4 * n_rows, 50_000 / copies**0.5) / batch_size))


def ramp_margin(n_ramps: int) -> float:
    """The factor by which a pilot with ramps must win, because the final cascade can overfit them."""
    return 1 + 0.02 * min(1, n_ramps / 50)


def ratio_for(unexplained: float, n_outputs: int) -> float:
    """The relative α for targets of which a pilot left this share unexplained: noise wants smaller steps."""
    # With many outputs a pilot is far from done, so most of what it leaves is not noise.
    return min(max(1.5 * unexplained, 0.05), 2.0 if n_outputs <= 3 else 0.3)


class _Haste(NamedTuple):
    """How many steps, and at least how many epochs, a run waits for a gain. The rest is as in `EarlyStopping`."""

    steps: int
    least_epochs: int
    slowdown: float
    min_gain: float


_THOROUGH, _HASTY = _Haste(24, 3, 0.6, 0.002), _Haste(12, 2, 0.35, 0.015)


def stopping(steps_in_epoch: int, batch_size: int, config: Config) -> EarlyStopping:
    """Short epochs get more patience, and slow down more gently."""
    # What one of several members would still gain is mostly lost in their mean. Adam's gains come late.
    haste = _HASTY if config.members > 2 and config.optimizer is None else _THOROUGH
    usual = max(haste.least_epochs, haste.steps // steps_in_epoch) if batch_size < _LARGE_BATCH else 2
    patience = max(2, config.least_patience, round(usual * min(config.effort, 4) ** 0.4))
    slowdown = haste.slowdown ** min(1, 3 / patience)
    return EarlyStopping(patience if config.early_stopping else 2**31, slowdown=slowdown, min_gain=haste.min_gain)
