"""Fits an `ErrorProcess` to held-out errors, on the host. Every kind of model is calibrated here."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..terms.output_map import Z_90
from ..terms.terms import SplineTerm
from .errors import effective_rows, group_weights
from .local_factor import Signs, fit_local_factor
from .process import ErrorProcess, signs_of

#: The errors' size may follow up to this many columns.
MOST_COLUMNS = 64
# However badly a model meets its own rows, some of its error is put down to the spline's variance.
_MOST_MISS = 0.8
# A variance is familiar if this many independent held-out rows had a greater one, and this share of them all.
_WITNESSES, _WITNESS_SHARE = 8, 0.01
# Beyond that, as between a grid's few levels, the variance rests on a kernel that was chosen to make it small.
_UNVOUCHED = 2.0
# Slight differences mislead. In a variance's logarithm, they only say how near a grid's edge a row is. In predictions,
# beside the usual error, they show the held-out row's own target, since the others' mean lacks it.
_LEAST_VARIANCE_STEP, _LEAST_PREDICTION_STEP = 0.6, 0.15
# Keeps quotients and logarithms finite for errors that are all zero.
_TINY = 1e-200


class HeldOut(NamedTuple):
    """A model's predictions (v, o) and errors (v, o) at rows (v, n) that it was not fitted to, and the rows' groups."""

    rows: np.ndarray
    predictions: np.ndarray
    errors: np.ndarray
    groups: np.ndarray


class Source(NamedTuple):
    """What a spline's process says of the held-out rows. Its other fields are as in `Posterior`.

    Attributes:
        places: (v, p), where the spline sees them.
        variances: (v, 1) or (v, o), without the noise.
    """

    spline: SplineTerm | None
    is_calibrated: bool
    places: np.ndarray
    variances: np.ndarray
    noise: float | np.ndarray
    amplitude: float = 0.0
    optimism: float = 1.0

    @classmethod
    def of_noise(cls, count: int) -> "Source":
        """The source for errors that are taken to be noise alone."""
        return cls(None, False, np.zeros((count, 1)), np.zeros((count, 1)), 1.0)


def calibrate(
    held: HeldOut, source: Source, columns: np.ndarray, misses: np.ndarray | float = 0.0, least: float = 0.0
) -> tuple[ErrorProcess, np.ndarray]:
    """The process whose 90% intervals hold 90% of new errors, and the deviations (v, o) that it gives the `held` rows.

    Args:
        columns: The numbers of the columns along which the errors' size may change.
        misses: (o,): the variance of the model's errors at the rows that it was fitted to.
        least: A variance that is added to all.
    """
    groups = np.unique(held.groups, return_inverse=True)[1]
    squares = held.errors**2 + least + _TINY
    variances = np.broadcast_to(source.variances, squares.shape)
    familiar = _familiar(variances, group_weights(groups))
    steadying = 1e-3 * np.quantile(variances, 0.1, axis=0) + 1e-9 * familiar + 1e-100
    variances = variances + steadying

    # The floor is the spline's noise or else the misses. A row's level is the one at which its interval just holds it.
    misses = np.minimum(misses, _MOST_MISS * np.quantile(squares, 0.9, axis=0, method="lower") / Z_90**2)
    needed = np.minimum(squares / (variances + source.noise), (squares - Z_90**2 * misses) / variances)
    level = np.quantile(needed, 0.9, axis=0) / Z_90**2
    floor = np.maximum(level * source.noise, misses) + _TINY
    plain = floor + level * variances

    signs = _signs(held, variances, columns)
    # Apart from noise, a row that is missed makes its neighbours be missed too, once they are held out in turn.
    echoes = 1 + float(np.mean(1 - floor / plain))
    local, factors = fit_local_factor(signs, source.places, np.sqrt(squares / plain), groups, echoes)

    scale = _covering_scale(squares / (plain * factors**2), effective_rows(groups))
    deviations = np.sqrt(scale * plain * factors**2 + least)
    floor, level = source.optimism * scale * (floor + level * steadying) + least, source.optimism * scale * level
    amplitude = source.amplitude * (1.0 if source.is_calibrated else level / level.mean())
    far_level = _UNVOUCHED * np.maximum(level, amplitude)
    return ErrorProcess(source.spline, source.is_calibrated, floor, level, far_level, familiar, local), deviations


def _signs(held: HeldOut, variances: np.ndarray, columns: np.ndarray) -> Signs:
    n_outputs, n_columns = held.errors.shape[1], held.rows.shape[1]
    kinds = np.r_[0, np.ones(n_outputs, dtype=np.int64), np.full(n_columns, -1)]
    kinds[1 + n_outputs + columns] = 2
    of_predictions = _LEAST_PREDICTION_STEP * np.median(np.abs(held.errors), axis=0)
    least_steps = np.r_[_LEAST_VARIANCE_STEP, of_predictions, np.zeros(n_columns)]
    return Signs(signs_of(np, variances, held.predictions, held.rows), kinds, least_steps)


def _familiar(variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(o,): the variance up to which held-out rows with these variances (v, o) and weights vouch for the level."""
    share_beyond = np.clip(_WITNESSES / weights.sum(), _WITNESS_SHARE, 0.5)
    return np.quantile(variances, 1 - share_beyond, axis=0, weights=weights, method="inverted_cdf")


def _covering_scale(ratios: np.ndarray, n_independent: int) -> np.ndarray:
    """For squared errors over their relative variances (v, o), the factor with which 90% intervals hold new rows."""
    # The mean is the steadiest estimate, but errors are seldom Gaussian. It counts as far as their quantile allows.
    doubt = np.sqrt(0.9 * 0.1 / n_independent)
    lowest, highest = np.quantile(ratios, np.clip([0.9 - doubt, 0.9 + doubt], 0, 1), axis=0) / Z_90**2
    few_errors = (stdtrit(max(n_independent - 1, 2), 0.95) / Z_90) ** 2
    return few_errors * np.clip(ratios.mean(axis=0), lowest, highest)
