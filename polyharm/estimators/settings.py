"""What "auto" means. The numbers were chosen on validation rows of the development data in docs/benchmarks.md."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..training.callbacks import EarlyStopping

PROJECTED_WIDTH = 160
#: The root-mean-square norm of scaled rows.
ROW_NORM = 1.1
#: The smoothing of a first constellation's points.
SIGMA2 = 0.15
#: A pilot with ramps must win by this factor, because the final cascade can overfit them.
RAMP_MARGIN = 1.02
#: The relative α until a pilot has measured the noise.
FIRST_RATIO = 0.12
#: A batch's own noise is far above this residual.
TOLERANCE = 1e-2
# Beyond this many outputs, a copy of the cascade for each costs too much.
_MOST_COPIES = 256
# Beyond this many classes, one against the rest is also less accurate than a shared cascade.
_MOST_CLASS_COPIES = 40
# Rows × copies that a fit may visit, which caps the epochs on large data.
_ROW_BUDGET = 3_400_000


def is_auto(value: Any) -> bool:
    """Whether a parameter was left to us."""
    return isinstance(value, str) and value == "auto"


def is_wide(n_rows: int, n_columns: int) -> bool:
    """Whether there are enough columns to want a projection, and enough rows to find one."""
    return n_columns > 2 * PROJECTED_WIDTH and n_rows > 1000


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


def settle(options: Any, n_rows: int, n_outputs: int, projected: bool, incremental: bool, classes: bool) -> Settings:
    """The parameters in `options`, with each "auto" replaced."""
    outputs = options.outputs
    if is_auto(outputs):
        outputs = "independent" if n_outputs <= (_MOST_CLASS_COPIES if classes else _MOST_COPIES) else "shared"
    copies = n_outputs if outputs == "independent" else 1
    # A row's cost follows copies × width × batch size, so more copies get less of the other two.
    widths: tuple[int, ...]
    if copies < n_outputs:
        widths, batch_size = (64,), 256
    elif copies <= 3:
        widths, batch_size = (32, 32), 384
    elif copies <= 12:
        widths, batch_size = (48,), 180
    else:
        widths, batch_size = (max(12, 400 // copies),), 128
    # The solves cost most, and the rows that are fitted best teach little.
    sample = 1.0
    if copies > 3 and n_rows * copies > 50_000:
        sample, batch_size = 0.5, 2 * batch_size
    elif copies == n_outputs <= 3 and n_rows > 5000:
        sample, batch_size = 0.67, 460
    batch_size = min(batch_size, max(32, n_rows // 3))
    budget = _ROW_BUDGET * (1.15 if projected else 1)  # projected inputs have no pilots to pay for
    affordable, useful = round(budget / (n_rows * min(copies, 40))), max(30, 400 // math.ceil(n_rows / batch_size))
    max_epochs = max(2, min(affordable, useful))
    # A first batch is too little to place points by.
    n_points = 0 if incremental else min(n_rows, 1000 if n_rows * n_outputs > 25_000 else 600)
    automatic = Settings(outputs, widths, n_points, batch_size, max_epochs, 0.1 if projected else 0.0, sample)
    given: dict[str, Any] = {
        name: value for name in vars(automatic) if not is_auto(value := getattr(options, name, "auto"))
    }
    chosen = replace(automatic, **given)
    return replace(chosen, max_epochs=1) if incremental else chosen


def validation_rows(n_rows: int, share: float, n_outputs: int) -> int:
    """How many rows to hold out. With more outputs, each row says more."""
    return min(int(share * n_rows), 4000 if n_outputs <= 3 else 2000) if n_rows >= 50 else 0


def loss_for(n_classes: int) -> str:
    """The classifier's loss."""
    return "squared_hinge" if n_classes == 2 else "squared" if n_classes <= _MOST_CLASS_COPIES else "cross_entropy"


def pilot_steps(n_rows: int, copies: int, batch_size: int) -> int:
    """A pilot's length: five epochs, or fewer where they are costly."""
    return max(30, math.ceil(min(5 * n_rows, 80_000 / copies**0.5) / batch_size))


def ratio_for(unexplained: float, n_outputs: int) -> float:
    """The relative α for targets of which a pilot left this share unexplained: noise wants smaller steps."""
    # With many outputs a pilot is far from done, so most of what it leaves is not noise.
    return min(max(3 * unexplained, 0.05), 2.0 if n_outputs <= 3 else 0.3)


def stopping(steps_in_epoch: int, stops: bool) -> EarlyStopping:
    """Short epochs get more patience, and slow down more gently."""
    patience = max(4, 30 // steps_in_epoch)
    return EarlyStopping(patience if stops else 2**31, slowdown=0.7 ** (4 / patience), min_gain=0.002)
