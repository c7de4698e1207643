"""What a learner offers to the selector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..features.scaling import Scaling
from ..terms.term import Term
from ..training.losses import Loss
from ..uncertainty.process import Posterior


class Findings(NamedTuple):
    """What a learner found out about the targets. Its arrays and lists have an entry for each of the task's parts.

    Attributes:
        noise: The likeliest noise, over the targets' spread.
        floor: An error that no model will get below, or 0 if that is unknown.
        is_exact: Whether no target shows noise, and the candidate passes through every row.
        posteriors: Gives the sources of a deviation.
        straightened: Maps of single columns, in which the targets look simplest.
        memo: What the same learner needs to fit again on top of another model.
    """

    noise: np.ndarray
    floor: np.ndarray
    is_exact: bool
    posteriors: Callable[[], list[Posterior]]
    straightened: Sequence[Scaling]
    memo: Any


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model of the encoded targets, with honest predictions to judge it by. A classifier's gives logits.

    Attributes:
        name: What `settings_["blend"]` calls it. It replaces an earlier candidate of that name.
        terms: Their sum is the model.
        held_out: (v, s), on the host in float64. For each of the folds' v rows, the prediction of a version of this
            model that was not fitted to that row or to its group.
        versions: For each fold, the terms of such a version. Only a candidate that has them can be built on.
        settings: What it chose, for the estimator's `settings_`.
        history: Its training history, if it has one.
        optimism: The log-likelihood that `held_out` gained by chance, because those rows steered the training.
        loss: What it minimised, if that is not the task's loss.
    """

    name: str
    terms: tuple[Term, ...]
    held_out: np.ndarray
    versions: Sequence[tuple[Term, ...]] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    optimism: float = 0.0
    loss: Loss | None = None
    findings: Findings | None = None


def placed(terms: Sequence[Term], part: slice, n_outputs: int) -> tuple[Term, ...]:
    """Terms of some outputs, as terms of all of them."""
    if part.stop - part.start == n_outputs:
        return tuple(terms)
    return tuple(term.remixed(np.eye(part.stop - part.start, n_outputs, part.start)) for term in terms)


def on_top_of(base: Candidate, addition: Candidate) -> Candidate:
    """The sum of a candidate and of one that was fitted to what it leaves."""
    return replace(
        base,
        name=f"{base.name}_and_{addition.name}",
        terms=base.terms + addition.terms,
        held_out=base.held_out + addition.held_out,
        versions=(),
        settings=base.settings | addition.settings,
        optimism=base.optimism + addition.optimism,
    )
