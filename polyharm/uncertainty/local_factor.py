"""A smooth factor on the deviation, which follows where the held-out errors were large or small.

Its logarithm is a sum of soft steps along some *signs* of a row (its predictions, its variance and its columns), and
of a radial function of its *place* (a spline's inputs). Each sign, and the place, has a Gaussian prior on its weights
whose width is learned by MacKay's rule. So few errors, or errors that are alike everywhere, give a factor near 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from ..backends import Array, Backend, get_backend
from .errors import group_weights

_STEPS_PER_SIGN, _MOST_STEPS = 6, 192
# There are this many radial centres for each root of the number of errors.
_CENTRES_PER_ROOT = 6
# Errors are taken to follow Student's t with this many degrees of freedom, so that one wild error has little say.
_FREEDOM = 4.0
# What one such error tells about the logarithm of its scale: its Fisher information.
_INFORMATION = 2 * _FREEDOM / (_FREEDOM + 3)
# The variance that the factor's logarithm is expected to have, and how many weights that belief is worth.
_PRIOR_VARIANCE, _PRIOR_STRENGTH = 0.1, 1.0
_ITERATIONS = 10


@dataclass(frozen=True, eq=False)
class LocalFactor:
    """(signs, places) -> exp(features @ weights + offset), within `limits`. The arrays are NumPy's.

    Attributes:
        step_signs: (f,). Step i is tanh(step_slopes[i] (signs[step_signs[i]] − step_centres[i])).
        origin: (p,), which is taken from each place before it is divided by `unit`.
        centres: (c, p), such places. Each gives the feature √(1 + its squared distance).
        weights: (f + c, o), for o outputs.
        offset: (o,).
        limits: (2, o): the least and the greatest logarithm that any held-out row had.
    """

    step_signs: np.ndarray
    step_centres: np.ndarray
    step_slopes: np.ndarray
    origin: np.ndarray
    unit: float
    centres: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    limits: np.ndarray

    def __post_init__(self) -> None:
        (f,), (c, p), (o,) = self.step_signs.shape, self.centres.shape, self.offset.shape
        arrays = self.step_centres, self.step_slopes, self.origin, self.weights, self.limits
        if [array.shape for array in arrays] != [(f,), (f,), (p,), (f + c, o), (2, o)]:
            raise ValueError("A local factor's arrays don't have matching shapes.")

    @classmethod
    def flat(cls, n_outputs: int, n_places: int) -> "LocalFactor":
        """The factor that is 1 everywhere."""
        none, zeros = np.zeros(0), np.zeros((2, n_outputs))
        origin, centres = np.zeros(n_places), np.zeros((1, n_places))
        return cls(none.astype(np.int64), none, none, origin, 1.0, centres, zeros[:1], zeros[0], zeros)

    def bind_features(self, backend: Backend) -> Callable[[Array, Array], Array]:
        """The function from signs (r, any) and places (r, p) to the features (r, f + c)."""
        xp, step_signs = backend.xp, backend.asarray(self.step_signs, "int64")
        arrays = self.step_centres, self.step_slopes, self.origin, -2 * self.centres.T, 1 + np.sum(self.centres**2, 1)
        step_centres, step_slopes, origin, cosine_rule, norms = (backend.asarray(array, "float64") for array in arrays)

        def features(signs: Array, places: Array) -> Array:
            steps = xp.tanh(step_slopes * (xp.take(signs, step_signs, axis=1) - step_centres))
            places = (places - origin) / self.unit
            squares = xp.sum(places * places, axis=1, keepdims=True) + places @ cosine_rule + norms
            return xp.concat([steps, xp.sqrt(xp.abs(squares))], axis=1)

        return features

    def bind(self, backend: Backend) -> Callable[[Array, Array], Array]:
        """The function from signs and places to the factors (r, o)."""
        xp, features = backend.xp, self.bind_features(backend)
        weights, offset, least, greatest = (
            backend.asarray(array, "float64") for array in (self.weights, self.offset, *self.limits)
        )

        def factors(signs: Array, places: Array) -> Array:
            return xp.exp(xp.minimum(xp.maximum(features(signs, places) @ weights + offset, least), greatest))

        return factors


class Signs(NamedTuple):
    """What the errors' size may follow, besides the place.

    Attributes:
        values: (v, any).
        kinds: A number for each sign. The signs of one kind share one part of the prior. A sign of kind −1 is unused.
        least_steps: For each sign, a difference that is too small to mean anything.
    """

    values: np.ndarray
    kinds: np.ndarray
    least_steps: np.ndarray


def fit_local_factor(
    signs: Signs, places: np.ndarray, errors: np.ndarray, groups: np.ndarray, echoes: float
) -> tuple[LocalFactor, np.ndarray]:
    """The likeliest factor, and its values (v, o) at the errors' rows as if each row's group had been left out.

    Args:
        places: (v, p).
        errors: (v, o), of about unit size.
        groups: (v,), numbered from 0.
        echoes: How many times, 1 or more, each error shows among them.
    """
    step_signs, step_centres, step_slopes = _steps(signs)
    origin, unit, centres = _centres(places)
    zeros = np.zeros((2 + len(step_signs) + len(centres), errors.shape[1]))
    flat = LocalFactor(step_signs, step_centres, step_slopes, origin, unit, centres, zeros[2:], zeros[0], zeros[:2])
    features = flat.bind_features(get_backend("numpy"))(signs.values, places)
    means = features.mean(axis=0)

    # In these coordinates the prior is independent for each weight. The place is one more sign, of a kind of its own.
    whitening = block_diag(np.eye(len(step_signs)), _radial_whitening(centres))
    design = (features - means) @ whitening
    del features  # the fit below holds several arrays of this size
    owners = np.r_[step_signs, np.full(design.shape[1] - len(step_signs), len(signs.kinds))]
    prior = _prior(design, owners, np.r_[signs.kinds, signs.kinds.max() + 1])
    weights, left_out = _likeliest(design, prior, errors, groups, echoes)

    logs, weights = design @ weights, whitening @ weights
    limits = np.stack([logs.min(axis=0), logs.max(axis=0)])
    return replace(flat, weights=weights, offset=-means @ weights, limits=limits), np.exp(np.clip(left_out, *limits))


def _steps(signs: Signs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The signs, centres and slopes of soft steps between evenly spaced quantiles."""
    used = np.flatnonzero(signs.kinds >= 0)
    count = int(np.clip(_MOST_STEPS // len(used), 1, _STEPS_PER_SIGN))
    knots = np.quantile(signs.values[:, used], np.linspace(0.005, 0.995, count + 1), axis=0).T
    widths = np.diff(knots, axis=1)
    is_step = widths > signs.least_steps[used, None] + 1e-9 * np.abs(knots[:, 1:]) + 1e-100
    return used[np.nonzero(is_step)[0]], (knots[:, :-1] + widths / 2)[is_step], 2 / widths[is_step]


def _centres(places: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """An origin, the usual distance between neighbouring centres, and some of the places as centres in that unit."""
    count = round(_CENTRES_PER_ROOT * len(places) ** 0.5)
    origin = np.median(places, axis=0)
    centres = np.unique(np.random.default_rng(0).permutation(places)[:count] - origin, axis=0)
    if len(centres) == 1:
        return origin, 1.0, centres
    unit = float(np.median(np.partition(cdist(centres, centres), 1, axis=1)[:, 1])) or 1.0
    return origin, unit, centres / unit


def _radial_whitening(centres: np.ndarray) -> np.ndarray:
    """(c, any): with independent weights on these mixtures, the centres' features sum to a smoothed Brownian field."""
    kernel = -np.sqrt(1 + cdist(centres, centres, "sqeuclidean"))
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(kernel)
    kept = values > 1e-9 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


class _Prior(NamedTuple):
    """For each weight: the number of the sign that it belongs to, and the variance that it is expected to have."""

    owners: np.ndarray
    variances: np.ndarray


def _prior(design: np.ndarray, owners: np.ndarray, kinds: np.ndarray) -> _Prior:
    """The prior under which each kind of sign adds as much to the variance as any other, and so does each of a kind."""
    present, owners = np.unique(owners, return_inverse=True)
    sizes = np.bincount(kinds[present])
    shares = 1 / (np.count_nonzero(sizes) * sizes[kinds[present]])
    spreads = np.bincount(owners, design.var(axis=0), len(present)) + 1e-100
    return _Prior(owners, (_PRIOR_VARIANCE * shares / spreads)[owners])


def _likeliest(
    design: np.ndarray, prior: _Prior, errors: np.ndarray, groups: np.ndarray, echoes: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (any, o) by Fisher scoring, and the logarithms (v, o) that each row gets without its group."""
    row_weights = group_weights(groups)[:, None] / echoes
    design = design * np.sqrt(prior.variances)
    gram = _INFORMATION * design.T @ (row_weights * design)
    weights, level = np.zeros((design.shape[1], errors.shape[1])), np.zeros(errors.shape[1])
    widths = np.ones(design.shape[1])  # each weight's prior variance, over the expected one

    def scores() -> np.ndarray:
        """The log-likelihood's derivatives (v, o) by the logarithms."""
        squares = errors**2 * np.exp(-2 * (design @ weights + level))
        return row_weights * ((_FREEDOM + 1) * squares / (_FREEDOM + squares) - 1)

    def by_owner(values: np.ndarray) -> np.ndarray:
        return np.bincount(prior.owners, values)[prior.owners]

    for _ in range(_ITERATIONS):
        level += scores().sum(axis=0) / (_INFORMATION * row_weights.sum())
        covariance = np.linalg.inv(gram + np.diag(1 / widths))
        weights += covariance @ (design.T @ scores() - weights / widths[:, None])
        determined = 1 - np.diag(covariance) / widths
        widths = (by_owner(np.mean(weights**2, axis=1)) + _PRIOR_STRENGTH) / (by_owner(determined) + _PRIOR_STRENGTH)

    # One Newton step takes out what a row's own group and its echoes added.
    variances = echoes * np.sum((design @ covariance) * design, axis=1, keepdims=True)
    group_scores = np.zeros((groups.max() + 1, errors.shape[1]))
    np.add.at(group_scores, groups, scores())
    leverages = _INFORMATION * variances * np.bincount(groups, row_weights[:, 0])[groups, None]
    left_out = design @ weights - variances * group_scores[groups] / np.maximum(1 - leverages, 0.2)
    return np.sqrt(prior.variances)[:, None] * weights, left_out
