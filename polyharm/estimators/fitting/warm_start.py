"""A warm start, which validates only on rows that the model is known not to have trained on."""

from dataclasses import replace

import numpy as np

from ...training.losses import CrossEntropy
from ..data.splits import Folds
from ..data.targets import usual_scale
from ..predictor.fit import Fit, Progress
from ..predictor.term import summed
from .blend import blend, blend_logits
from .candidate import Candidate
from .conclusion import concluded
from .going_on import continued_history, is_one_cascade, progress_of, terms_of, train_on, with_calibration_of
from .mini_batches import MiniBatches, Trained
from .one_cascade import candidate_of, fit_of, require_company
from .task import FitInterrupted, Task
from .validation import one_fold

# With nothing to steer by, a longer run would overfit, and outdate the calibration that it keeps.
_BLIND_EPOCHS = 2


def fit_further(task: Task, earlier: Fit) -> Fit:
    """The earlier model's cascade, trained further. If it has none, a new one joins it."""
    progress = progress_of(earlier, task.config)
    task = task.with_own_checkpoint(str(progress.fits + 1))
    unseen = progress.seen.unseen(task.data, task.keys) if progress.seen else np.zeros(len(task.data), dtype=bool)
    folds = one_fold(task, unseen)
    if progress.term is None:
        trained, folds, fit = _with_new_cascade(task, earlier, folds)
    else:
        trained, fit = _with_own_cascade(task, earlier, progress, folds)

    assert fit.progress is not None
    seen = fit.progress.seen
    if progress.term is not None or len(fit.predictor.terms) > 1:
        seen = progress.seen and progress.seen.including(task.data, task.keys, folds.fold_of_row != 0)
    progress = replace(fit.progress, split_seed=progress.split_seed, seen=seen, fits=progress.fits + 1)
    fit = replace(fit, history=continued_history(earlier, trained.result.history), progress=progress)
    if trained.interrupted:
        raise FitInterrupted(trained.result, fit)
    return fit


def _with_own_cascade(task: Task, earlier: Fit, progress: Progress, folds: Folds) -> tuple[Trained, Fit]:
    assert progress.term is not None
    is_blind = not folds.n_held and task.config.validation_fraction != 0
    if is_blind and task.config.max_epochs is None:
        task = task.with_config(max_epochs=_BLIND_EPOCHS)
    stages = MiniBatches(task, folds.training(0), folds.validation(0))
    trained = train_on(stages, earlier.predictor.terms[progress.term], progress, earlier.settings)
    require_company(task, trained)
    fit = fit_of(task, folds, trained)
    if is_blind and is_one_cascade(earlier):
        fit = replace(fit, predictor=with_calibration_of(earlier, fit.predictor))
    return trained, fit


def _with_new_cascade(task: Task, earlier: Fit, folds: Folds) -> tuple[Trained, Folds, Fit]:
    """If every row is one that the earlier model learned from, the new cascade replaces it."""
    has_new_rows = folds.n_held > 0
    if not has_new_rows:
        folds = one_fold(task)
    trained = MiniBatches(task, folds.training(0), folds.validation(0)).from_nothing()
    require_company(task, trained)
    if not has_new_rows:
        return trained, folds, fit_of(task, folds, trained)

    terms = terms_of(earlier.predictor)
    kept = Candidate(terms, folds.predictions(lambda _, rows: summed(terms, rows, "float64")), name="earlier")
    new = candidate_of(folds, trained)
    if task.targets.classes is None:
        return trained, folds, concluded(task, folds, blend([kept, new], folds))
    new = new.times(usual_scale(trained.optimizer.loss))
    return trained, folds, concluded(task.with_loss(CrossEntropy()), folds, blend_logits([kept, new], folds))
