"""How much each of the user's columns moves a model's outputs."""

from dataclasses import replace

import numpy as np

from ..backends import Array, spans
from ..data.dataset import Dataset
from ..features.columns import Columns
from ..predictor.predictor import Predictor
from .fit import Fit

_MOST_ROWS = 256
#: The rows predicted, over all columns. With more columns than `_MOST_SWAPPED`, each would get too few.
_BUDGET, _MOST_SWAPPED = 4096, 128
_CHUNK_ELEMENTS = 2**20
#: After its first calls, `partial_fit` measures at one call in this many: on a small batch it costs half a pass.
_CALLS_APART = 8
_RENEWED_SHARE = 0.3


def importances(predictor: Predictor, data: Dataset, seed: int, *, quick: bool = False) -> np.ndarray:
    """(count,): each column's share of the mean squared change in the outputs, when it is taken from another row.

    With `quick`, or very many columns, the change is taken to first order, which needs one gradient for them all.
    """
    columns, generator = predictor.columns, np.random.default_rng(seed)
    quick = quick or len(columns.used) > _MOST_SWAPPED
    rows, _ = data.sample(_MOST_ROWS if quick else min(_MOST_ROWS, _BUDGET // len(columns.used)), generator)
    of_matrix = replace(predictor, columns=Columns(columns.width, None))
    others = predictor.backend.xp.roll(rows, 1, axis=0)
    if quick:
        changes = _first_order_changes(of_matrix, rows, others, columns, generator)
    else:
        changes = _swapped_changes(of_matrix, rows, others, columns)
    changes = data.agreed(changes)
    total = changes.sum()
    return changes / total if 0 < total < np.inf else np.full(columns.count, 1 / columns.count)


def renewed_importances(fit: Fit, earlier: Fit | None, data: Dataset, seed: int) -> np.ndarray:
    """A running average over the calls of `partial_fit`, each of which adds one epoch to the history."""
    before, calls = earlier.importances if earlier else None, len(fit.history)
    is_due = calls <= _CALLS_APART or calls % _CALLS_APART == 0
    if before is not None and (not is_due or len(data) == 1):
        return before
    measured = importances(fit.predictor, data, seed, quick=True)
    return measured if before is None else before + _RENEWED_SHARE * (measured - before)


def _swapped_changes(predictor: Predictor, rows: Array, others: Array, columns: Columns) -> np.ndarray:
    backend, (n_rows, width) = predictor.backend, rows.shape
    xp, scale = backend.xp, backend.asarray(_units(predictor), "float64")
    before, changes = backend.asarray(predictor.outputs(rows), "float64"), []
    row_size = max(width, predictor.output_map.n_outputs)
    for span in spans(len(columns.used), max(1, _CHUNK_ELEMENTS // (n_rows * row_size))):
        swapped = backend.asarray(columns.used[span, None] == columns.owners, "bool")
        queries = xp.reshape(xp.where(swapped[:, None, :], others, rows), (-1, width))
        after = xp.reshape(backend.asarray(predictor.outputs(queries), "float64"), (-1, *before.shape))
        changes.append(backend.to_host(xp.sum(((after - before) / scale) ** 2, axis=(1, 2))))
    return np.bincount(columns.used, np.concat(changes), columns.count)


def _first_order_changes(
    predictor: Predictor, rows: Array, others: Array, columns: Columns, generator: np.random.Generator
) -> np.ndarray:
    backend = predictor.backend
    outputs, pullback = predictor.vjp(rows)
    # Random signs sum the outputs' squared changes, on average, in one pass.
    gradients = pullback(generator.choice([-1.0, 1.0], outputs.shape) / _units(predictor))
    changes = backend.asarray(gradients, "float64") * backend.asarray(others - rows, "float64")
    return np.bincount(columns.owners, backend.to_host(backend.xp.sum(changes**2, axis=0)), columns.count)


def _units(predictor: Predictor) -> np.ndarray:
    """(s,): the size of each output, so that all count alike."""
    scale = np.abs(predictor.output_map.scale)
    return np.where(scale > 0, scale, 1.0)
