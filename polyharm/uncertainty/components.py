"""Carries the errors of a few components over to the many targets that are mixtures of them."""

from dataclasses import replace

import numpy as np

from ..data.splits import Folds
from ..terms.output_map import OutputMap


def with_variance_map(output_map: OutputMap, folds: Folds, held_out: np.ndarray, targets: np.ndarray) -> OutputMap:
    """The output map, with the map from its components' variances to its targets'. Without a basis it needs none.

    Args:
        output_map: With a basis (m, s), or without.
        folds: Their targets are the components.
        held_out: The held-out predictions of the components, (v, m).
        targets: The held-out rows' own standardised targets, (v, s). NaN is an unknown one.
    """
    basis = output_map.basis
    if basis is None:
        return output_map
    errors, squares = folds.targets - held_out, basis**2
    # Every row has an equal say, or a few wild curves would put all of the error where they have theirs.
    errors = errors / (np.linalg.norm(errors, axis=1, keepdims=True) + 1e-150)
    # Components' errors are correlated, which adds to some targets' and takes from others'.
    gains = np.mean((errors @ basis) ** 2, axis=0) / (np.mean(errors**2, axis=0) @ squares + 1e-300)
    left_out = np.ma.masked_invalid(targets - folds.targets @ basis)
    beyond_basis = np.mean(left_out**2, axis=0).filled(0.0)
    return replace(output_map, variance_map=np.vstack([squares * gains, beyond_basis]))
