"""When a surrogate can be fitted, and on how many rows."""

from ....data.splits import Folds
from ....training.losses import Squared
from ..task import Task

_MOST_COLUMNS = 150
_USUAL_POINTS, _MOST_POINTS = 4000, 9000
# A spline's fit holds about so many matrices of points × points float64 numbers.
_MATRICES = 5
# Above this many rows, two folds that hold out a small share say enough, and leave each cascade more to learn from.
_CROSS_VALIDATED_ROWS, _HELD_SHARE, _MOST_HELD_ROWS = 600, 0.14, 2000


def obstacle_to_surrogate(task: Task, folds: Folds) -> str | None:
    """Why a task can't have a spline and converged cascades, as the end of a sentence; or None if it can."""
    if task.config.dtype_is_given and task.config.dtype == "float32":
        return "with dtype='float32'"
    if task.targets.loss != Squared():
        return "with any loss but the squared one"
    if task.data.processes.size > 1:
        return "with several processes"
    if task.data.X.shape[1] > _MOST_COLUMNS:
        return f"with over {_MOST_COLUMNS} columns"
    if not folds.n_held:
        return "without rows to validate on: give more different rows, and a validation_fraction above 0"
    if not task.data.ranges().any():
        return "where every column is constant"
    return None


def most_points(task: Task) -> int:
    """The most points in an exact spline."""
    limit = task.config.memory_limit or task.backend.memory_limit
    by_effort = min(_USUAL_POINTS * task.config.effort ** (1 / 3), _MOST_POINTS)
    return max(10, int(min(by_effort, (limit / 8 / _MATRICES) ** 0.5)))


def folds_to_converge_on(task: Task, usual: Folds) -> Folds:
    """The folds for cascades that are costly to train, and that gain from every row."""
    is_chosen = task.validation is not None or task.config.validation_fraction is not None
    if is_chosen or len(task.data) <= _CROSS_VALIDATED_ROWS:
        return usual
    folds = Folds.of(task.data, task.keys, 2, min(_HELD_SHARE, _MOST_HELD_ROWS / len(task.data)))
    return folds if folds.n_held else usual
