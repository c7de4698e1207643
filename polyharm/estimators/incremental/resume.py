"""What a warm start and `partial_fit` take over from the fitted model.

They train its last term, if that is a cascade from mini-batches. Any other model stays fixed, and gets such a cascade
that starts at zero and learns what the model leaves.
"""

from dataclasses import replace

import numpy as np

from ...data.targets import usual_scale
from ...features.scaling import Scaling
from ...learners.cascade import defaults
from ...learners.cascade.member import Member
from ...learners.cascade.trained import Trained
from ...learners.task import Task
from ...predictor.predictor import Predictor
from ...terms.affine import Affine
from ...terms.term import Term
from ...terms.terms import LinearTerm
from ...training import Result, State
from ...training.schedules import RelativeAlpha
from ...uncertainty.fit import spread_of_targets
from ..fit import Fit, Progress


def prepared(earlier: Fit, task: Task) -> tuple[Fit, Progress]:
    """The fit with terms that sum to the task's encoded targets. Raises if the parameters ask for another cascade."""
    progress, predictor = earlier.progress, earlier.predictor
    assert progress is not None
    if not progress.trains_last_term:
        return replace(earlier, predictor=_as_fixed(predictor, task)), progress
    was = earlier.settings | {"dtype": predictor.terms[-1].dtype}
    for name, value in task.config.shape_of_cascade().items():
        # Few rows, columns or outputs may have left the cascade short of the same wish.
        is_known = progress.wishes is not None or name in ("hidden_widths", "dtype")
        is_same_wish = progress.wishes is not None and (name, value) in progress.wishes.items()
        if is_known and not is_same_wish and value != was[name]:
            raise ValueError(f"{name} is {value!r}, but the model to go on from has {was[name]!r}. Fit a new one.")
    return earlier, progress


def fixed_terms(fit: Fit) -> tuple[Term, ...]:
    """The terms of a `prepared` fit that are not trained further."""
    assert fit.progress is not None
    return fit.predictor.terms[:-1] if fit.progress.trains_last_term else fit.predictor.terms


def train_on(member: Member, earlier: Fit) -> Trained:
    """Train a `prepared` fit's own cascade further, with the steps' size that it had, or else a new one."""
    config, progress, alpha = member.task.config, earlier.progress, earlier.settings.get("alpha")
    assert progress is not None
    if not progress.trains_last_term:
        return member.final(member.first_guess())
    ratio = alpha.ratio if isinstance(alpha, RelativeAlpha) else defaults.FIRST_RATIO
    term = earlier.predictor.terms[-1]
    average = term.function if config.average else None
    start = Result(progress.latest or term.function, State(progress.steps, config.seed), average=average)
    return member.onwards(term.scaling, start, ratio)


def continued_history(earlier: Fit | None, history: list[dict[str, float]]) -> list[dict[str, float]]:
    """The earlier history, and then the new one with its epochs counted on."""
    past = earlier.history if earlier else []
    return past + [record | {"epoch": len(past) + record["epoch"]} for record in history]


def _as_fixed(predictor: Predictor, task: Task) -> Predictor:
    output_map, wanted = predictor.output_map, task.targets.output_map
    if predictor.classes is not None:
        unit, n = usual_scale(task.targets.loss), predictor.columns.width
        offsets = Affine(np.zeros((n, task.n_outputs)), output_map.offset / unit, predictor.backend)
        scaled = (term.remixed(np.diag(output_map.scale / unit)) for term in predictor.terms)
        terms = (*scaled, LinearTerm(Scaling.linear(np.zeros(n), np.zeros(n)), offsets))
        return replace(predictor, terms=terms, output_map=task.with_loss(task.targets.loss).targets.output_map)
    if output_map.basis is None:
        return predictor
    terms = tuple(term.remixed(output_map.basis) for term in predictor.terms)
    return Predictor(predictor.columns, terms, wanted, spread_of_targets(task.n_outputs))
