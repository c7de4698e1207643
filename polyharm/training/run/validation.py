"""A cascade's scores on validation rows."""

from collections.abc import Mapping

import numpy as np

from ...model import Cascade
from ..callbacks import Metric
from ..data.arrays import ArraySource
from ..losses import Loss


def validation_scores(
    cascade: Cascade, validation: ArraySource, loss: Loss, metrics: Mapping[str, Metric]
) -> dict[str, float]:
    """The history's entries "validation_loss", which leaves slopes out, and "validation_<metric>"."""
    backend = cascade.backend
    with backend.scope(own_threads=True):
        rows = validation.outputs(cascade)
        scores = {"validation_loss": rows.mean(backend, loss.evaluate(backend.xp, rows.outputs, rows.targets).value)}
        for name, metric in metrics.items():
            score = float(metric(rows.outputs, rows.targets))
            if rows.processes.size > 1:
                of_each, counts = zip(*rows.processes.gather((score, validation.n_rows)), strict=True)
                score = float(np.average(of_each, weights=counts))
            scores[f"validation_{name}"] = score
    return scores
