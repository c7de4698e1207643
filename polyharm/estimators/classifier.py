"""Classification."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from .._checks import one_of, positive
from ..backends import Array, Backend, home_of
from ..backends.placement import on_host
from ..training.losses import KL, CrossEntropy, log_softmax
from ..training.processes import Processes
from ..training.step.batch import checked_weights
from . import labels
from .base import CascadeEstimator
from .calibration import fit_logits
from .dataset import Dataset
from .parameters import DESCRIPTIONS
from .search import Candidate, Search


class CascadeClassifier(ClassifierMixin, CascadeEstimator):
    __doc__ = f"""A polyharmonic cascade for classes. Each "auto" is chosen from the data's shape and validation scores.

    Args:
        loss: "squared_hinge", "squared", "huber", "cross_entropy", "kl", or a `Loss`.
        class_weight: A weight for each label as a dict, or "balanced".{DESCRIPTIONS}
    Attributes:
        classes_: The labels, sorted, in NumPy.
        cascade_: The cascade. Its inputs are those that `scaling_` gives.
        settings_: What each "auto" became.
        history_: The chosen cascade's training history, as `Result.history`.
    """

    class_weight: Any
    _losses = ("auto", "squared_hinge", "squared", "huber", "cross_entropy", "kl")

    def __init__(
        self,
        *,
        loss: Any = "auto",
        class_weight: Any = None,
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
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        checkpoint: Any = None,
        memory_limit: int | None = None,
        random_state: Any = None,
        dtype: str = "float32",
        backend: str | Backend | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call fixes the scaling, and `classes` if y lacks some."""
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all the rows at once. Give partial_fit a dict of weights.")
        if (
            classes is not None
            and hasattr(self, "classes_")
            and not np.array_equal(np.unique(on_host(classes)), self.classes_)
        ):
            raise ValueError(f"classes is not the same as in the first call, which gave {self.classes_.tolist()}.")
        return self._fit(X, y, sample_weight, incremental=True, classes=classes)

    def _start_targets(self, y: Any, n_rows: int, backend: Backend, processes: Processes, **declared: Any) -> None:
        given = declared.get("classes")
        found = labels.distinct(labels.read_labels(y, n_rows, backend) if given is None else np.asarray(on_host(given)))
        self.classes_ = np.unique(np.concat(processes.gather(found)))
        labels.require_classes(self.classes_)
        self._flat, self._output_dtype = len(self.classes_) == 2, self.dtype
        n_outputs = 1 if self._flat else len(self.classes_)
        self.output_scale_, self.output_offset_ = np.full(n_outputs, self._usual_scale()), np.zeros(n_outputs)

    def _usual_scale(self) -> float:
        """From outputs to logits, before calibration: an output of 1 is a probability near 0.95."""
        return 1.0 if self._outputs_are_logits() else 3.0

    def _outputs_are_logits(self) -> bool:
        return isinstance(self._loss(), KL | CrossEntropy)

    def _dataset(self, X: Array, y: Any, weights: Array | None, backend: Backend, processes: Processes) -> Dataset:
        codes = labels.encode(labels.read_labels(y, X.shape[0], backend), self.classes_)
        home, dtype, logits = home_of(codes), self.dtype, self._outputs_are_logits()
        if self.class_weight is not None:
            by_row = home.xp.take(home.asarray(self._class_weights(codes, processes), "float64"), codes)
            both = home if weights is None or home.owns(weights) else backend
            weights = by_row if weights is None else both.asarray(by_row, "float64") * both.asarray(weights, "float64")
        columns = backend.asarray(np.arange(len(self.classes_))[self._flat :], "int32")

        def encode(rows: Array) -> Array:
            one_hot = backend.asarray(backend.asarray(rows, "int32")[:, None] == columns, dtype)
            return one_hot if logits else 2.0 * one_hot - 1.0

        return Dataset(X, codes, weights, encode)

    def _class_weights(self, codes: Array, processes: Processes) -> np.ndarray:
        classes = self.classes_.tolist()
        if isinstance(self.class_weight, dict):
            unknown = [label for label in self.class_weight if label not in classes]
            if unknown and not all(label in self.class_weight for label in classes):
                raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the classes {classes}.")
            return np.array(
                [positive("A class weight", self.class_weight.get(label, 1), or_zero=True) for label in classes]
            )
        one_of("class_weight", self.class_weight, ("balanced",))
        present, times = map(on_host, home_of(codes).xp.unique_counts(codes))
        sizes = np.sum(processes.gather(np.bincount(present, times, len(classes))), axis=0)
        return 1 / np.maximum(sizes, 1)

    def _calibrate(self, search: Search, chosen: Candidate) -> None:
        if chosen.validation:
            held_out = chosen.validation.outputs(chosen.result.cascade)
            fitted = fit_logits(search.backend, held_out, self._usual_scale())
            self.output_scale_, self.output_offset_ = (np.full(search.n_outputs, value) for value in fitted)

    def decision_function(self, X: Any) -> Array:
        """Calibrated logits (r, classes), or for two classes the log-odds (r,) of the second."""
        data, restore = self._read(X)
        return restore(self._shaped(self._evaluate(data)))

    def _from_logits(self, X: Any, finish: Any) -> Array:
        """``finish(xp, logits)``, with a logit for each class."""
        data, restore = self._read(X)
        backend, logits = self.cascade_.backend, self._evaluate(data)
        with backend.scope():
            return restore(
                finish(backend.xp, backend.xp.concat([0 * logits, logits], axis=1) if self._flat else logits)
            )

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
        predicted = self.predict(X)
        home = home_of(predicted)
        truth = labels.read_labels(y if home.owns(y) else on_host(y), predicted.shape[0], home)
        if not home.owns(truth) or home.name == "numpy":
            return float(accuracy_score(truth, on_host(predicted), sample_weight=on_host(sample_weight)))
        weights = checked_weights(sample_weight, truth.shape[0], home)
        with home.scope():
            right = home.asarray(predicted, "float64") == home.asarray(truth, "float64")
            weights = home.xp.ones_like(right) if weights is None else weights
            right, weights = (home.asarray(array, "float64") for array in (right, weights))
            return float(home.xp.sum(right * weights) / home.xp.sum(weights))
