"""`partial_fit`."""

from dataclasses import replace

from ..data.splits import Folds
from ..predictor.fit import Fit
from .going_on import continued_history, progress_of, train_on
from .mini_batches import MiniBatches
from .one_cascade import fit_of
from .task import Task


def fit_one_pass(task: Task, earlier: Fit | None) -> Fit:
    """A call of `partial_fit`."""
    stages = MiniBatches(task, task.data, None, incremental=True)
    progress = earlier and progress_of(earlier, task.config)
    if earlier and progress and progress.term is not None:
        trained = train_on(stages, earlier.predictor.terms[progress.term], progress, earlier.settings)
    else:
        trained = stages.from_nothing()
    fit = fit_of(task, Folds.unsplit(task.data, task.keys), trained)
    assert fit.progress is not None
    progress = replace(fit.progress, latest=trained.result.latest if task.config.average else None, seen=None)
    return replace(fit, history=continued_history(earlier, fit.history), progress=progress)
