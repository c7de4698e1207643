"""What each way of fitting offers to the blend."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...model import Cascade
from ..predictor.term import Term


class Member(NamedTuple):
    """A cascade that is a model of the targets by itself, so that mini-batches can train it further.

    Attributes:
        cascade: The function of one of a candidate's terms.
        fold: The fold whose rows it has not seen.
        steps: The steps that it has taken.
    """

    cascade: Cascade
    fold: int
    steps: int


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
        member: What a warm start or `partial_fit` would go on with.
    """

    terms: tuple[Term, ...]
    held_out: np.ndarray
    settings: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    name: str = "model"
    member: Member | None = None

    def times(self, factor: float) -> "Candidate":
        """This model times a number."""
        if factor == 1:
            return self
        matrix = factor * np.eye(self.held_out.shape[1])
        return replace(self, terms=tuple(term.remixed(matrix) for term in self.terms), held_out=factor * self.held_out)
