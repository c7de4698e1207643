"""Classification."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from ..backends import Array, Backend, get_backend, home_of
from ..backends.placement import on_host
from ..data import labels
from ..data.dataset import Dataset, Given
from ..data.scores import accuracy
from ..data.targets import ClassTargets
from ..learners.cascade import defaults
from ..learners.config import DESCRIPTIONS, Config
from ..predictor.predictor import Predictor
from ..training.losses import log_softmax
from .base import CascadeEstimator


class CascadeClassifier(ClassifierMixin, CascadeEstimator):
    __doc__ = f"""A polyharmonic cascade for classes. Each "auto" is chosen from the data's shape and validation scores.

    Args:
        loss: "squared_hinge", "squared", "huber", "cross_entropy", "kl", or a `Loss`.
        class_weight: A weight for each label as a dict, or "balanced".{DESCRIPTIONS}
    """

    class_weight: Any
    _losses = ("auto", "squared_hinge", "squared", "huber", "cross_entropy", "kl")

    def __init__(
        self,
        *,
        effort: float = 1.0,
        loss: Any = "auto",
        class_weight: Any = None,
        learners: Any = "auto",
        hidden_widths: Any = "auto",
        n_points: int | str = "auto",
        projection: int | str | None = "auto",
        scaling: str | None = "auto",
        outputs: str = "auto",
        optimizer: Any = "gauss_newton",
        alpha: Any = "auto",
        batch_size: int | str = "auto",
        max_epochs: int | str = "auto",
        dropout: float | str = "auto",
        average: bool = True,
        early_stopping: bool = True,
        validation_fraction: float | str = "auto",
        warm_start: bool = False,
        checkpoint: Any = None,
        n_jobs: int | None = None,
        memory_limit: int | None = None,
        random_state: Any = None,
        dtype: str = "auto",
        backend: str | Backend | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, in NumPy."""
        classes = self.predictor_.classes
        assert classes is not None
        return classes

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call may have a single row, and needs `classes` if y lacks some."""
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all the rows at once. Give partial_fit a dict of weights.")
        if classes is not None:
            classes = on_host(classes)
            classes = labels.distinct(labels.read_labels(classes, len(classes), get_backend()))
            if hasattr(self, "classes_") and not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes is not the same as in the first call, which gave {self.classes_.tolist()}.")
        return self._one_pass(X, y, sample_weight, classes=classes)

    def _new_targets(self, config: Config, given: Given, **extra: Any) -> tuple[ClassTargets, Dataset]:
        found = extra.get("classes")
        if found is None:
            found = labels.distinct(labels.read_labels(given.y, given.X.shape[0], given.backend, given.used))
        classes = np.unique(np.concat(given.processes.gather(found)))
        labels.require_classes(classes)
        loss = config.loss or defaults.LOG_LOSS
        targets = ClassTargets.of(classes, self.class_weight, loss, config.dtype)
        return targets, targets.dataset(given)

    def _known_targets(self, config: Config) -> ClassTargets:
        progress = self.fit_.progress
        loss = config.loss or (self.settings_["loss"] if progress and progress.trains_last_term else defaults.LOG_LOSS)
        return ClassTargets(loss, self.predictor_.output_map, self.classes_, self.class_weight)

    def decision_function(self, X: Any) -> Array:
        """Calibrated logits (r, classes), or for two classes the log-odds (r,) of the second."""
        return self._answer(X, Predictor.outputs)

    def _from_logits(self, X: Any, finish: Callable[[Any, Array], Array]) -> Array:
        """``finish(xp, logits)``, with a logit for each class."""
        rows, restore = self._read(X)
        predictor = self.predictor_
        xp, logits = predictor.backend.xp, predictor.outputs(rows)
        with predictor.backend.scope():
            if predictor.output_map.flat:
                logits = xp.concat([xp.zeros_like(logits), logits], axis=1)
            return restore(finish(xp, logits))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._from_logits(X, lambda xp, logits: log_softmax(xp, xp.astype(logits, xp.float64)))

    def predict_proba(self, X: Any) -> Array:
        """Probabilities (r, classes), calibrated on the validation rows, in float64."""
        return self._from_logits(X, lambda xp, logits: xp.exp(log_softmax(xp, xp.astype(logits, xp.float64))))

    def predict(self, X: Any) -> Array:
        """The likeliest label of each row. Labels that are text come back in NumPy."""
        codes = self._from_logits(X, lambda xp, logits: xp.argmax(logits, axis=1))
        with home_of(codes).scope():
            return labels.decode(codes, self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return accuracy(self.predict(X), y, sample_weight)
