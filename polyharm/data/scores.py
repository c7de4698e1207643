"""R² and accuracy, computed where the predictions lie."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import accuracy_score

from ..backends import Array, home_of
from ..backends.placement import on_host
from .inputs import read_real_targets, relative_weights
from .labels import read_labels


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
            weights = relative_weights(sample_weight, n_rows, home)
            weights = xp.ones_like(truth[:, :1]) if weights is None else home.asarray(weights, "float64")[:, None]
            mean = xp.sum(weights * truth, axis=0) / xp.sum(weights)
            missed = home.to_host(xp.sum(weights * (truth - predicted) ** 2, axis=0))
            total = home.to_host(xp.sum(weights * (truth - mean) ** 2, axis=0))
        # A constant target scores 1 if it is met and 0 if not, as in scikit-learn.
        scores = [1 - m / t if t else float(m == 0) for m, t in zip(missed.tolist(), total.tolist(), strict=True)]
        return sum(scores) / len(scores)


def accuracy(predicted: Array, y: Any, sample_weight: Any) -> float:
    """The weighted share of `predicted` labels that are right."""
    home, n_rows = home_of(predicted), predicted.shape[0]
    truth = read_labels(y if home.owns(y) else on_host(y), n_rows, home)
    if home.name == "numpy" or not home.owns(truth):
        weights = relative_weights(on_host(sample_weight), n_rows, home)
        return float(accuracy_score(truth, on_host(predicted), sample_weight=weights))
    with home.scope():
        right = home.asarray(home.asarray(predicted, "float64") == home.asarray(truth, "float64"), "float64")
        weights = relative_weights(sample_weight, n_rows, home)
        weights = home.xp.ones_like(right) if weights is None else home.asarray(weights, "float64")
        return float(home.xp.sum(right * weights) / home.xp.sum(weights))
