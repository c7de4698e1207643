"""What each way of fitting offers to the blend."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..model import Cascade
from ..terms.term import Term


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model of the encoded targets, with honest predictions to judge it by. A classifier's gives logits.

    Attributes:
        terms: Their sum is the model.
        held_out: (v, s), on the host in float64. For each of the folds' v rows, the prediction of a version of this
            model that was not fitted to that row or to its group.
        settings: What it chose, for the estimator's `settings_`.
        history: Its training history, if it has one.
        name: What `settings_["blend"]` calls it.
        member: One of its terms' cascades that is a model of the targets by itself. It shows which rows are unfamiliar.
        optimism: The log-likelihood that `held_out` gained by chance, because those rows steered the training.
    """

    terms: tuple[Term, ...]
    held_out: np.ndarray
    settings: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    name: str = "model"
    member: Cascade | None = None
    optimism: float = 0.0
