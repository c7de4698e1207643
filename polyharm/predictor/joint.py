"""A regressor's covariances between rows, and its draws. Their variances are those that it gives for each row."""

import numpy as np

from ..backends import Array
from ..uncertainty.joint import JointErrors
from .predictor import Predictor

#: Time grows with the cube of the rows, and a covariance of this many numbers takes 0.5 GB.
MOST_ROWS, _MOST_NUMBERS = 4000, 2**26


def joint_errors(predictor: Predictor, rows: Array) -> tuple[Array, JointErrors]:
    """The matrix of some values (r, count), and the errors of the terms' sum there. Call it in the backend's scope."""
    deviation, evaluator = predictor.required_deviation.correlated(predictor.terms), predictor.evaluator
    predictor.columns.require_usable(rows)
    values = evaluator.placed(rows)
    matrix = evaluator.encoded(values)
    return matrix, JointErrors(deviation, predictor.terms, matrix, predictor.bound_variances_of_gaps()(values))


def covariances(predictor: Predictor, rows: Array) -> Array:
    """(r, s, r): each output's covariance between the rows, noise included."""
    backend, xp, output_map = predictor.backend, predictor.backend.xp, predictor.output_map
    _require_few(rows, min(MOST_ROWS, int((_MOST_NUMBERS / output_map.n_outputs) ** 0.5)), "return_cov")
    with backend.scope(own_threads=True):
        deviations = predictor.deviations(rows)
        _, errors = joint_errors(predictor, rows)
        identity = xp.eye(rows.shape[0], dtype=deviations.dtype, device=backend.device)
        of_mixtures = output_map.mixed_deviations(xp.sqrt(errors.variances), backend)
        factors = backend.asarray(deviations, "float64") / (of_mixtures + 1e-300)  # into the outputs' own units
        found = []
        for output, weights in enumerate(output_map.variance_weights[:-1].T):
            factor, deviation = factors[:, output], deviations[:, output]
            between_rows = xp.astype(errors.covariance(weights) * factor * factor[:, None], deviations.dtype)
            found.append(xp.where(identity > 0, deviation * deviation, between_rows))
        return xp.stack(found, axis=1)


def draws(predictor: Predictor, rows: Array, count: int, generator: np.random.Generator) -> Array:
    """(r, s, count): outputs that might be observed at the rows, joint across rows and across outputs."""
    backend, xp, output_map = predictor.backend, predictor.backend.xp, predictor.output_map
    _require_few(rows, MOST_ROWS, "sample_y")
    with backend.scope(own_threads=True):
        predictor.outputs(rows)  # refuses rows that overflow
        matrix, errors = joint_errors(predictor, rows)
        drawn, deviations = errors.draws(count, generator), xp.sqrt(errors.variances)
        if output_map.basis is None:
            scores = drawn / deviations[..., None]
        else:
            # What the basis leaves out is noise, independent for each output.
            left_out = backend.asarray(output_map.variance_weights[-1], "float64")
            share = left_out / (output_map.mixed_deviations(deviations, backend) ** 2 + 1e-300)
            factors = xp.sqrt(xp.abs(1 - share) / (errors.variances_of_mixtures(output_map.basis) + 1e-300))
            noise = backend.asarray(generator.standard_normal((*share.shape, count)), "float64")
            scores = factors[..., None] * output_map.mixed(drawn, backend) + xp.sqrt(share)[..., None] * noise
        return predictor.evaluator.quantiles(matrix, deviations, scores)


def _require_few(rows: Array, most: int, name: str) -> None:
    if rows.shape[0] > most:
        raise ValueError(
            f"X has {rows.shape[0]:,} rows, and {name} takes at most {most:,} for this model, since it works on every "
            "pair of them. Ask for fewer rows at a time, or use return_std."
        )
