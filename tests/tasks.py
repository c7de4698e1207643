"""Tasks as the learners get them."""

import polyharm as ph
from polyharm.estimators.freezing import frozen
from polyharm.training.processes import ALONE


def task_of(X, y, groups=None, weights=None, **options):
    kind = ph.CascadeRegressor if y.dtype.kind == "f" else ph.CascadeClassifier
    model = kind(**{"random_state": 0} | options)
    task = model._task(X, y, weights, None, ALONE, incremental=False, groups=groups)
    return frozen(task, None, lambda _: None, None)
