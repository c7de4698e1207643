"""The candidate for many correlated targets on many rows: deep cascades whose outputs share all their features."""

from ...data.splits import Folds
from ...training import SGD
from .candidate import Candidate
from .members import mini_batch_candidates
from .task import Task

# Wide octahedra are nearly quadratic until their values have grown, which takes depth and very many cheap steps.
_WIDTHS, _RATE, _BATCH_SIZE, _STEPS = (64, 64, 64, 64), 0.03, 128, 13_000
_LEAST_COMPONENTS, _LEAST_ROWS = 6, 2000


def may_share_features(task: Task) -> bool:
    """Whether there are enough components to gain from sharing, and enough rows to learn what they share."""
    has_components = task.targets.output_map.basis is not None and task.n_outputs >= _LEAST_COMPONENTS
    return has_components and task.data.total_rows() >= _LEAST_ROWS


def shared_candidates(task: Task, folds: Folds) -> list[Candidate]:
    """The mean of a shared cascade for each fold, trained by Adam."""
    steps = _STEPS * task.config.effort * min(1, 2 / folds.n_folds)
    epochs = max(1, round(steps * _BATCH_SIZE / task.data.total_rows()))
    task = task.with_own_checkpoint("shared").with_config(
        outputs="shared",
        hidden_widths=_WIDTHS,
        n_points=0,
        scaling="robust",
        optimizer=SGD(_RATE, adam=True, memory_limit=task.config.memory_limit),
        batch_size=_BATCH_SIZE,
        max_epochs=epochs,
        least_patience=epochs // 6,
    )
    return mini_batch_candidates(task, folds, "shared")
