"""Weighs candidates by their held-out predictions, and drops those that don't pay."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import nnls

from ..data.splits import Folds
from ..learners.candidate import Candidate
from ..learners.task import Task
from ..terms.merging import merged
from ..uncertainty.errors import bulk_spread, effective_rows
from ..uncertainty.probabilities import Logits, brier_score, fit_logits

# A candidate costs time in every prediction, so it must lower the loss by this share.
_LEAST_GAIN = 0.003
# Without noise, all of the loss can be gained, and cascades triple the time of a call that is made very often.
_LEAST_GAIN_IF_EXACT = 0.06
# Under this many independent rows, a small gain proves nothing, and a candidate with this weight stays anyway.
_FEW_ROWS, _LARGE_WEIGHT = 1000, 0.2
_PRICE_OF_A_BASE = 1e-4
_RESAMPLES = 32
# A row that every candidate misses by more than this many spreads counts less.
_OUTLYING = 5.0
# Rows within clusters count as if their errors were at least this share of those between clusters.
_LEAST_ERROR_WITHIN = 0.1


def blend(candidates: Sequence[Candidate], task: Task, folds: Folds, *, is_exact: bool = False) -> Candidate:
    """The best mean of the candidates. `is_exact` says that the targets have no noise."""
    if task.targets.classes is not None:
        return _blend_logits(candidates, folds)
    return _blend_means(candidates, folds, task.targets.output_map.exponential, is_exact)


def _blend_means(candidates: Sequence[Candidate], folds: Folds, are_logarithms: bool, is_exact: bool) -> Candidate:
    """For each output, weights of 0 or more that sum to 1.

    The weights are averaged over resamples of the held-out groups. So on few rows, candidates that can't be told apart
    share the weight, while one that is far worse gets none. Predictions that `are_logarithms` of means are judged
    as those of counts.
    """
    held_out, targets = np.stack([candidate.held_out for candidate in candidates], axis=-1), folds.targets[..., None]
    errors = held_out - targets
    if are_logarithms:
        means = np.exp(np.minimum(held_out, 50))
        errors = (means - targets) / np.sqrt(means.mean(axis=-1, keepdims=True) + 1e-6)
    errors = folds.known_errors(errors)
    errors *= np.sqrt(_row_weights(errors, folds))[..., None]
    by_output = errors.transpose(1, 0, 2)
    n_rows = effective_rows(folds.held_groups)
    counts = np.random.default_rng(0).exponential(size=(_RESAMPLES, folds.held_groups.max() + 1))
    resampled = np.stack([(by_output * count[folds.held_groups, None]).mT @ by_output for count in counts])
    whole = by_output.mT @ by_output

    def weights_of(kept: list[int]) -> np.ndarray:
        return np.mean([_least_error_weights(grams[:, kept][:, :, kept]) for grams in resampled], axis=0)

    def log_loss_of(kept: list[int]) -> float:
        grams = whole[:, kept][:, :, kept]
        weights = _least_error_weights(grams)
        return float(np.mean(np.log(np.abs(np.einsum("sa,sab,sb->s", weights, grams, weights)) + 1e-300)))

    every = list(range(len(candidates)))
    shares = weights_of(every).mean(axis=0)
    least_gains = _least_gains(candidates, shares, n_rows, nat=2 / n_rows)
    if is_exact:
        least_gains += _LEAST_GAIN_IF_EXACT * np.array([bool(candidate.history) for candidate in candidates])
    kept = folds.agreed(_pruned(candidates, log_loss_of, least_gains, every))
    return combined([candidates[i] for i in kept], folds.agreed(weights_of(kept).T))


def _blend_logits(candidates: Sequence[Candidate], folds: Folds) -> Candidate:
    """The best mean of a classifier's candidates, by the log loss after calibration."""

    @cache
    def logits_of(*kept: int) -> Logits:
        return fit_logits([candidates[i].held_out for i in kept], folds)

    def log_loss_of(kept: list[int]) -> float:
        return float(np.log(logits_of(*kept).loss))

    def log_brier_of(kept: list[int]) -> float:
        return float(np.log(brier_score([candidates[i].held_out for i in kept], logits_of(*kept), folds)))

    whole, n_rows = logits_of(*range(len(candidates))), effective_rows(folds.held_groups)
    least_gains = _least_gains(candidates, whole.weights / whole.weights.sum(), n_rows, 1 / (n_rows * whole.loss))
    kept = _pruned(candidates, log_loss_of, least_gains, list(range(len(candidates))))
    # A weak model can lower the log loss by ranking the unlikely classes, and yet cost accuracy.
    kept = folds.agreed(_pruned(candidates, log_brier_of, np.minimum(least_gains, 0), kept))
    chosen, weights = [candidates[i] for i in kept], folds.agreed(logits_of(*kept).weights)
    return combined(chosen, np.outer(weights / weights.sum(), np.ones(folds.targets.shape[1])))


def combined(candidates: Sequence[Candidate], weights: np.ndarray) -> Candidate:
    """The sum of candidates times their weights (candidates, s). The heaviest comes first, and gives the settings."""
    ordered = sorted(zip(candidates, weights, strict=True), key=lambda pair: -pair[1].mean())
    terms = candidates[0].terms
    if len(candidates) > 1:
        terms = tuple(term.remixed(np.diag(weight)) for candidate, weight in ordered for term in candidate.terms)
    settings: dict[str, Any] = {}
    for candidate, _ in reversed(ordered):
        settings |= candidate.settings
    settings["blend"] = {candidate.name: round(float(weight.mean()), 3) for candidate, weight in ordered}
    return Candidate(
        "blend",
        merged(terms),
        np.sum([candidate.held_out * weight for candidate, weight in ordered], axis=0),
        settings=settings,
        history=next((candidate.history for candidate, _ in ordered if candidate.history), []),
    )


def _least_gains(candidates: Sequence[Candidate], shares: np.ndarray, n_rows: int, nat: float) -> np.ndarray:
    """What each candidate must lower the loss's logarithm by. `nat` is a unit of log-likelihood, over the loss."""
    optimism = np.array([candidate.optimism for candidate in candidates])
    is_safe = (shares > _LARGE_WEIGHT) & (n_rows < _FEW_ROWS) & (optimism == 0)
    return np.where(is_safe, -np.inf, np.log1p(_LEAST_GAIN + (0.5 + optimism) * nat))


def _pruned(
    candidates: Sequence[Candidate], log_loss_of: Callable[[list[int]], float], least_gains: np.ndarray, kept: list[int]
) -> list[int]:
    """What is left of the `kept` candidates when they are dropped one at a time, while any gains less than it must."""
    while len(kept) > 1:
        present = log_loss_of(kept)
        rests = [[other for other in kept if other != dropped] for dropped in kept]
        # A candidate that another is built on adds no terms, so any gain will do.
        prices = np.where([_is_base(candidates, one, kept) for one in kept], _PRICE_OF_A_BASE, least_gains[kept])
        surpluses = np.array([log_loss_of(rest) - present for rest in rests]) - prices
        if surpluses.min() > 0:
            break
        kept = rests[int(surpluses.argmin())]
    return kept


def _is_base(candidates: Sequence[Candidate], one: int, kept: list[int]) -> bool:
    return any(candidates[other].name.startswith(f"{candidates[one].name}_and_") for other in kept)


def _row_weights(errors: np.ndarray, folds: Folds) -> np.ndarray:
    """(v, s), for errors (v, s, candidates). Without them a few wild targets would decide the blend.

    So would the rows between clusters, whose errors are far larger than those of the rows within.
    """
    is_between = np.ones(len(errors), dtype=bool)
    if folds.clusters is not None:
        is_between = folds.clusters.is_whole[folds.held_positions]
    spreads = np.empty(errors.shape[:2])
    for kind in np.unique(is_between):
        spreads[is_between == kind] = bulk_spread(errors[is_between == kind]).min(axis=-1)
    least, limit = np.abs(errors).min(axis=-1), _OUTLYING * spreads
    balance = 1 / np.maximum(spreads / spreads.max(axis=0), _LEAST_ERROR_WITHIN)
    return folds.weights[:, None] * (balance * limit / np.maximum(least, limit)) ** 2


def _least_error_weights(grams: np.ndarray) -> np.ndarray:
    """For each matrix G of (s, c, c), the weights w ≥ 0 with a sum of 1 that minimise wᵀGw, as (s, c)."""
    sizes = np.sqrt(np.linalg.diagonal(grams)) + 1e-150  # candidates' errors can differ by many powers of ten
    variances, axes = np.linalg.eigh(grams / sizes[:, :, None] / sizes[:, None, :])
    roots = np.sqrt(np.maximum(variances, 1e-12))[:, :, None] * axes.mT
    weights = sizes.min(axis=1, keepdims=True) / sizes
    aim = np.r_[np.zeros(grams.shape[1]), 1.0]
    for output, root in enumerate(roots):
        # A penalty on the sum's distance from 1 changes the solution's length, and not its direction.
        weights[output] *= nnls(np.vstack([root, weights[output]]), aim)[0]
    return weights / weights.sum(axis=1, keepdims=True)
