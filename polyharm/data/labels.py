"""Class labels, as numbers from 0."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..backends import Array, Backend, backend_of, home_of, spans
from ..backends.cudf import out_of_cudf
from ..backends.placement import admit, on_host
from .inputs import with_unused_replaced

_CHUNK = 2**20


def read_labels(y: Any, n_rows: int, backend: Backend, used: np.ndarray | None = None) -> Array:
    """The `used` rows' labels as a vector (r,): on the backend if they were given there, and otherwise in NumPy."""
    y = out_of_cudf(y, backend)
    if backend_of(y) is None:
        if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
            raise ValueError("y has masked labels: drop those rows.")
        # column_or_1d would turn pandas' nullable integers and booleans into floats.
        y = np.asarray(y) if getattr(y, "ndim", None) == 1 else column_or_1d(y, warn=True)
        if y.dtype.kind == "T":  # NumPy's strings of any length
            y = y.astype(object)
    else:
        y = admit(y, backend, "y")[0]
        y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if tuple(y.shape) != (n_rows,):
        raise ValueError(f"y has shape {tuple(y.shape)}, and X has {n_rows} rows: give one label for each.")
    y = with_unused_replaced(y, used)
    # A column keeps the dtype "object" after its gaps are dropped.
    is_objects = isinstance(y, np.ndarray) and y.dtype == object
    if is_objects and all(isinstance(label, int | float | np.number | np.bool_) for label in y):
        return np.array(y.tolist())
    return y


def distinct(labels: Array) -> np.ndarray:
    """The sorted, different labels, on the host."""
    xp = home_of(labels).xp
    try:
        classes = np.unique(
            np.concat([on_host(xp.unique_values(labels[span])) for span in spans(labels.shape[0], _CHUNK)])
        )
    except TypeError as error:
        raise ValueError(
            "y has missing labels, or mixes text with numbers: drop those rows, or use one type."
        ) from error
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError("y has NaN or infinity: drop the rows that have no label.")
    return classes


def require_classes(classes: np.ndarray) -> None:
    """Raise unless sorted, distinct labels can be a model's classes."""
    # Repeated, or scikit-learn warns that nearly every label is a class of its own.
    check_classification_targets(np.repeat(classes, 3))
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}: give rows of two or more, or classes= to partial_fit."
        )


def encode(labels: Array, classes: np.ndarray) -> Array:
    """Each label's position in `classes`, where the labels lie."""
    found, known = distinct(labels), {label: code for code, label in enumerate(classes.tolist())}
    unknown = [label for label in found.tolist() if label not in known]
    if unknown:
        raise ValueError(
            f"y has the class {unknown[0]!r}, which is not among this model's classes {classes.tolist()}. "
            "Give every class to the first partial_fit as classes=, or fit anew."
        )
    home = home_of(labels)
    xp, codes = home.xp, home.asarray([known[label] for label in found.tolist()], "int32")
    if backend_of(labels):
        labels = xp.astype(labels, xp.int8) if labels.dtype == xp.bool else labels
        found = xp.asarray(found, dtype=labels.dtype, device=home.device)
    return xp.concat([xp.take(codes, xp.searchsorted(found, labels[span])) for span in spans(labels.shape[0], _CHUNK)])


def class_sizes(codes: Array, n_classes: int) -> np.ndarray:
    """How many of the `codes` each class has, on the host."""
    present, times = map(on_host, home_of(codes).xp.unique_counts(codes))
    return np.bincount(present, times, n_classes)


def decode(codes: Array, classes: np.ndarray) -> Array:
    """The labels at `codes`. Numbers stay where the codes lie, and text comes back in NumPy."""
    home = backend_of(codes)
    if home is None or classes.dtype.kind not in "fiub":
        return classes[on_host(codes)]
    return home.xp.take(home.asarray(classes, classes.dtype.name), codes)
