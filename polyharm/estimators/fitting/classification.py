"""The classifier's default fit."""

from ...data.splits import Folds
from ...training.losses import CrossEntropy
from ...uncertainty.probabilities import fit_logits
from ..fit import Fit
from .blend import blend_logits
from .candidate import Candidate
from .conclusion import concluded
from .linear import linear_candidate, usual_sample_size
from .members import mini_batch_candidates
from .one_cascade import fit_one_cascade
from .task import Task
from .validation import folds_for

_TRIAL_ROWS, _COSTLY_SLOPES = 1000, 300
# More rows would not make up for a log loss that is this many times the cascades'. Columns that can be projected have
# few degrees of freedom, so a sample says more about them.
_HOPELESS, _HOPELESS_IF_PROJECTED = 4.0, 1.6


def fit_classification(task: Task) -> Fit:
    """The blend of the candidates that pay on the held-out rows."""
    folds = folds_for(task)
    if not folds.n_held:
        return fit_one_cascade(task)
    candidates = mini_batch_candidates(task, folds)
    if _linear_may_pay(task, folds, candidates[0]):
        candidates.append(linear_candidate(task, folds))
    return concluded(task.with_loss(CrossEntropy()), folds, blend_logits(candidates, folds))  # they give logits


def _linear_may_pay(task: Task, folds: Folds, cascades: Candidate) -> bool:
    """Where logistic regression is costly, one on a small sample shows first whether it has a chance."""
    n_rows = min(task.data.total_rows(), usual_sample_size(task, folds))
    if n_rows < 4 * _TRIAL_ROWS or task.data.X.shape[1] * task.n_outputs < _COSTLY_SLOPES:
        return True
    trial = linear_candidate(task, folds, _TRIAL_ROWS)
    trial_loss, rival_loss = (fit_logits([one.held_out], folds).loss for one in (trial, cascades))
    hopeless = _HOPELESS_IF_PROJECTED if cascades.settings["projection"] else _HOPELESS
    return folds.agreed(trial_loss < hopeless * rival_loss)
