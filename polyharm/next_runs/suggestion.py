"""`suggest`: checks its arguments, and gives the goal's method a space to pick from."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._checks import count, generator_of, one_of
from ..backends import backend_of
from ..backends.placement import admit, on_host
from ..estimators.fitted import FittedModel
from .exploring import explore
from .optimising import optimise
from .outlook import Outlook
from .spaces import Box, Candidates

_SIGNS = {"minimize": 1.0, "maximize": -1.0}
_MOST_PICKS = 500


def suggest(
    model: FittedModel,
    n: int,
    bounds: Any = None,
    candidates: Any = None,
    goal: str = "explore",
    random_state: Any = None,
) -> Any:
    """The `n` rows to run next. Each allows for those before it, and keeps away from where runs have failed.

    Args:
        model: A fitted `CascadeRegressor` or `PolyharmonicSpline`.
        n: Up to 500.
        bounds: (columns, 2): each column's least and greatest value. By default, those of the runs so far.
        candidates: Rows to choose from instead, in any form that `predict` takes. Categories need these.
        goal: "explore" to lower the model's error over the bounds or the candidates. Or, for a model of one output,
            "minimize" or "maximize".
        random_state: A whole number fixes the result.

    Returns:
        An array (n, columns), or `n` rows of `candidates`.
    """
    if not isinstance(model, FittedModel) or hasattr(model, "classes_"):
        raise TypeError(f"model is a {type(model).__name__}: give a fitted CascadeRegressor or PolyharmonicSpline.")
    predictor, n, generator = model.predictor_, count("n", n), generator_of(random_state)
    one_of("goal", goal, ["explore", *_SIGNS])
    if n > _MOST_PICKS:
        raise ValueError(f"n is {n:,}: ask for at most {_MOST_PICKS}, and fit to those runs before asking for more.")
    if goal != "explore" and predictor.output_map.n_outputs > 1:
        raise ValueError(f"The model has several outputs: to {goal} a quantity, fit a model to that alone.")
    if bounds is not None and candidates is not None:
        raise ValueError("Give bounds or candidates, not both.")

    backend = predictor.backend
    with backend.scope(own_threads=True):
        outlook = Outlook(predictor, model.fit_.failed_runs, generator)

        def picks_from(space: Box | Candidates) -> np.ndarray:
            if goal == "explore":
                return explore(outlook, space, n, is_relative=getattr(model, "target_transform", None) == "log")
            return optimise(outlook, space, n, _SIGNS[goal])

        if candidates is None:
            given, restore = admit(_box_of_runs(outlook) if bounds is None else bounds, backend, "bounds")
            box = Box.of(on_host(given), predictor.columns, generator)
            return restore(backend.asarray(picks_from(box), "float64"))
        values = on_host(predictor.columns.read(candidates, backend, type(model).__name__).rows)
        space = Candidates.of(values, outlook, n, generator)
        positions = space.positions_of(picks_from(space))
    home = backend_of(candidates)
    if home is None:
        return _safe_indexing(candidates, positions)
    with home.scope():
        return home.take_rows(candidates, positions)


def _box_of_runs(outlook: Outlook) -> np.ndarray:
    return np.stack([outlook.runs.min(axis=0), outlook.runs.max(axis=0)], axis=1)
