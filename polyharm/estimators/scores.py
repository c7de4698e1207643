"""R², computed where the predictions lie."""

from typing import Any

from sklearn.base import RegressorMixin

from ..backends import home_of
from ..backends.placement import on_host
from ..training.step.batch import checked_weights
from .inputs import read_real_targets


class RegressorScore(RegressorMixin):
    """scikit-learn's regressor conventions, for one or several targets on any backend."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets."""
        predicted = self.predict(X)
        home, n_rows = home_of(predicted), predicted.shape[0]
        xp = home.xp
        if home.name == "numpy":
            y, sample_weight = on_host(y), on_host(sample_weight)
        with home.scope():
            truth = home.asarray(read_real_targets(y, n_rows, home)[0], "float64")
            predicted = xp.reshape(home.asarray(predicted, "float64"), (n_rows, -1))
            if predicted.shape != truth.shape:
                raise ValueError(f"y has {truth.shape[1]} columns, and the model has {predicted.shape[1]} targets.")
            weights = checked_weights(sample_weight, n_rows, home)
            weights = xp.ones_like(truth[:, :1]) if weights is None else home.asarray(weights, "float64")[:, None]
            mean = xp.sum(weights * truth, axis=0) / xp.sum(weights)
            missed, total = (
                home.to_host(xp.sum(weights * (truth - guess) ** 2, axis=0)) for guess in (predicted, mean)
            )
        # A constant target scores 1 if it is met and 0 if not, as in scikit-learn.
        scores = [1 - m / t if t else float(m == 0) for m, t in zip(missed.tolist(), total.tolist(), strict=True)]
        return sum(scores) / len(scores)
