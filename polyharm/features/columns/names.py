"""The columns' names and number, under scikit-learn's rules and with its messages."""

from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .table import Table


def names_of(table: Table) -> np.ndarray | None:
    """The columns' names, if they all are text."""
    found = BaseEstimator()
    validate_data(found, _header(table), reset=True, skip_check_array=True)
    return getattr(found, "feature_names_in_", None)


def require_same_columns(table: Table, count: int, names: list[str] | None, owner: str) -> None:
    """Raise or warn, naming the estimator `owner`, if a table has other columns than these."""
    # scikit-learn's check takes longer than predicting one row.
    if table.n_columns == count and _text_names(table) == names:
        return
    estimator = _estimator_class(owner)()
    estimator.n_features_in_ = count
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    validate_data(estimator, _header(table), reset=False, skip_check_array=True)


def _text_names(table: Table) -> list[Any] | None:
    names = table.frame and table.frame.names
    return names if names and any(isinstance(name, str) for name in names) else None


@cache
def _estimator_class(name: str) -> Any:
    return type(name, (BaseEstimator,), {})


def _header(table: Table) -> Any:
    return np.empty((0, table.n_columns)) if table.frame is None else table.frame.native
