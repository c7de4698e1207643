"""The plane under the spline."""

import numpy as np

from polyharm.learners.spline.trend import fit_trend
from polyharm.learners.training_set import TrainingSets
from polyharm.selection.folds import folds_for

from ..tasks import task_of


def test_columns_that_nearly_agree_get_no_huge_slopes(rng):
    level, hair = rng.random(400), rng.standard_normal(400)
    X, y = np.c_[level, level + 1e-4 * hair], level + 0.1 * hair + 0.1 * rng.standard_normal(400)
    task = task_of(X, y, target_transform=None)
    sets = TrainingSets(task, folds_for(task))
    trend = fit_trend(sets.rows, sets.columns, np.ones(2, dtype=bool), np.arange(400))
    assert np.abs(trend.outputs(np.array([[0.4, 0.6]]), "float64")).max() < 3
