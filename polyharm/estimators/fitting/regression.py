"""The regressor's default fit: which candidates are worth their time, and their blend."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...data.splits import Folds
from ...splines.grids import MOST_COLUMNS
from ...terms.merging import merged
from ...uncertainty.components import with_variance_map
from ...uncertainty.process import Posterior
from ..fit import Fit
from .blend import blend
from .candidate import Candidate
from .components import with_components
from .conclusion import concluded
from .linear import linear_candidate
from .members import mini_batch_candidates
from .one_cascade import fit_one_cascade
from .shared import may_share_features, shared_candidates
from .surrogate.limits import folds_to_converge_on, most_points, obstacle_to_surrogate
from .surrogate.surrogate import Surrogate
from .task import FitInterrupted, Task
from .validation import folds_for

# Noise and errors are in the targets' spreads. Below the first, mini-batches stall far above what convergence
# reaches. Above the second, converging only fits the noise.
_CLEAN, _NOISY = 0.05, 0.3
# On many rows, cascades are converged too if mini-batches come this close.
_PROMISING = 0.2
_LEAST_EFFORT_TO_SPECULATE = 0.5
# Patches that cut a sample's error to this share have found more detail than a cascade can hold.
_DETAILED = 0.25
_CLEARLY_BETTER, _FAR_BETTER = 0.8, 0.5
_PROBE_POINTS = 900


@dataclass(frozen=True)
class _Offers:
    """Candidates on common folds, and where a deviation can come from if a spline carries the blend."""

    folds: Folds
    candidates: list[Candidate]
    posteriors: list[Posterior] = field(default_factory=list)

    def plus(self, *candidates: Candidate) -> "_Offers":
        return replace(self, candidates=[*self.candidates, *candidates])

    def next_task(self, task: Task) -> Task:
        """The task for more cascades. The first that a fit trains have its checkpoint's own name."""
        return task.with_own_checkpoint("later") if any(one.history for one in self.candidates) else task

    def wary_of_gaps(self) -> "_Offers":
        """Without the cascades that aren't far better than the spline. Only it is known to be tame in a gap."""
        spline_error = min(_error(one, self.folds) for one in self.candidates if one.name in ("spline", "patches"))
        kept = [
            one for one in self.candidates if not one.history or _error(one, self.folds) < _FAR_BETTER * spline_error
        ]
        return replace(self, candidates=kept)

    @property
    def least_error(self) -> float:
        """The best candidate's held-out error, over the targets' spread."""
        return min(_error(candidate, self.folds) for candidate in self.candidates)


def fit_regression(task: Task) -> Fit:
    """The blend of the candidates that pay on the held-out rows."""
    plain, task = task, with_components(task)
    folds = folds_for(task)
    obstacle = obstacle_to_surrogate(task, folds)
    if obstacle and task.gradients is not None:
        raise ValueError(f"gradients can't be used {obstacle}.")
    if not folds.n_held:
        return fit_one_cascade(plain)
    if obstacle:
        offers = _Offers(folds, [linear_candidate(task, folds), *mini_batch_candidates(task, folds)])
    elif len(task.data) <= _rows_for_exact_spline(task):
        offers = _on_few_rows(task, folds)
    else:
        offers = _on_many_rows(task, folds)
    if may_share_features(task) and any(candidate.member for candidate in offers.candidates):
        offers = offers.plus(*shared_candidates(task, offers.folds))
    return _concluded(task, offers, plain)


def _rows_for_exact_spline(task: Task) -> int:
    """Up to so many rows, a spline of all of them is fitted at once. A table with text or gaps is probed sooner."""
    return most_points(task) if task.columns.is_plain else min(most_points(task), _PROBE_POINTS)


def _may_speculate(task: Task) -> bool:
    """Whether to converge cascades on targets that are not known to be clean."""
    return task.columns.is_plain and task.config.effort >= _LEAST_EFFORT_TO_SPECULATE


def _on_few_rows(task: Task, usual_folds: Folds) -> _Offers:
    """An exact spline of all rows says how noisy they are, and that decides how cascades are trained."""
    folds = folds_to_converge_on(task, usual_folds)
    surrogate = Surrogate.of(task, folds, most_points(task))
    most_noise = _NOISY if _may_speculate(task) else _CLEAN
    converges = surrogate.least_noise < most_noise or task.gradients is not None
    if not converges:
        folds = usual_folds
        surrogate = surrogate.on(folds)
    offers = _Offers(folds, [surrogate.spline()], surrogate.posteriors())
    if converges:
        offers = _with_converged(task, offers, surrogate)
    linear = linear_candidate(task, folds)
    # A share of any other model would keep the blend from passing through exact runs.
    if not surrogate.is_exact or _CLEARLY_BETTER * _error(linear, folds) < offers.least_error:
        offers = offers.plus(linear)
    if surrogate.most_noise > _CLEAN:
        offers = offers.plus(*mini_batch_candidates(offers.next_task(task), folds))
    return offers.wary_of_gaps() if surrogate.has_gaps else offers


def _on_many_rows(task: Task, folds: Folds) -> _Offers:
    """A spline of a sample says whether the targets are smooth. If they may not be, mini-batches go first."""
    probe = Surrogate.of(task, folds, min(_PROBE_POINTS, most_points(task)), probes=True)
    is_smooth = probe.error < _CLEAN or task.gradients is not None
    if is_smooth:
        folds = folds_to_converge_on(task, folds)
        probe = probe.on(folds)
    offers = _Offers(folds, [linear_candidate(task, folds)])
    # Patches take several times as long in their last dimension, so a quick look spares that unless it is promising.
    is_quick = task.config.effort < _LEAST_EFFORT_TO_SPECULATE and not is_smooth
    if probe.n_columns <= (MOST_COLUMNS - 1 if is_quick else MOST_COLUMNS):
        patches, posteriors = probe.patches()
        offers = replace(offers.plus(patches), posteriors=posteriors)
        if offers.least_error < _DETAILED * probe.error and not probe.is_exact and task.gradients is None:
            return offers
    if not is_smooth:
        offers = offers.plus(*mini_batch_candidates(task, folds))
    if is_smooth or (_may_speculate(task) and offers.least_error < _PROMISING):
        surrogate = Surrogate.of(task, folds, most_points(task)) if is_smooth else probe
        posteriors = offers.posteriors
        if not posteriors or surrogate.error < offers.least_error:
            posteriors = surrogate.posteriors()
        offers = replace(offers.plus(surrogate.spline()), posteriors=posteriors)
        offers = _with_converged(task, offers, replace(surrogate, task=offers.next_task(surrogate.task)))
    return offers.wary_of_gaps() if probe.has_gaps else offers


def _with_converged(task: Task, offers: _Offers, surrogate: Surrogate) -> _Offers:
    try:
        return offers.plus(*surrogate.cascades(offers.least_error))
    except KeyboardInterrupt:
        raise FitInterrupted(None, _concluded(task, offers)) from None


def _error(candidate: Candidate, folds: Folds) -> float:
    squares = np.average((candidate.held_out - folds.targets) ** 2, axis=0, weights=folds.weights)
    return float(np.sqrt(squares.sum() / (folds.targets.var(axis=0).sum() or 1.0)))


def _concluded(task: Task, offers: _Offers, plain: Task | None = None) -> Fit:
    """The calibrated blend. `plain` is the task before its targets became components."""
    folds, are_logarithms = offers.folds, task.targets.output_map.exponential
    is_exact = bool(offers.posteriors) and all(one.noise == 0 and not one.is_calibrated for one in offers.posteriors)
    model = blend(offers.candidates, folds, are_logarithms=are_logarithms, is_exact=is_exact)
    history = model.history or max((candidate.history for candidate in offers.candidates), key=len)
    model = replace(model, terms=merged(model.terms), history=history)
    by_mini_batches = sum(model.settings["blend"].get(one.name, 0) for one in offers.candidates if one.member)
    fit = concluded(task, folds, model, offers.posteriors if by_mini_batches < 0.5 else [])
    if plain is None or task.targets.output_map.basis is None:
        return fit
    held = replace(folds.held, encode=plain.data.encode)
    targets = held.joined(plain.backend.to_host(held.encode(held.take(held.y))))
    output_map = with_variance_map(fit.predictor.output_map, folds, model.held_out, targets)
    return replace(fit, predictor=replace(fit.predictor, output_map=output_map))
