"""The parameters that the classifier and the regressor share."""

from typing import Any

from .._checks import count, one_of, positive
from ..training.optimizer import Optimizer
from .settings import is_auto

DESCRIPTIONS = """
        hidden_widths: The widths between packages, such as (32, 32).
        n_points: How many k-means points the first constellation has, or 0 for an octahedron alone.
        projection: The number of principal components that the inputs are reduced to, or None.
        scaling: "robust" scales each column, "ramps" adds soft steps along it, and None leaves X as it is.
        outputs: "independent" for a copy of the cascade for each output, or "shared" for one.
        optimizer: "gauss_newton", "sgd", or a `GaussNewton` or `SGD`, whose own loss and α are then used.
        alpha: The paper's α, or a `RelativeAlpha` or `ScheduledAlpha`.
        batch_size: The most rows in a step.
        max_epochs: The most passes over the data.
        dropout: The share of the first basis that each step zeroes.
        average: Whether to average the values over recent steps.
        early_stopping: Whether to stop when the validation loss stalls. The best model is kept either way.
        validation_fraction: The share of rows held out, up to 4,000. With 0, or under 50 rows, none are.
        warm_start: Whether `fit` goes on from the fitted model.
        checkpoint: A path or `Checkpoint`. A `fit` that was killed resumes from it.
        memory_limit: Bytes for a step and its caches: by default 4 GiB, or 16 GiB on a GPU.
        random_state: A whole number fixes the result.
        dtype: "float32" or "float64".
        backend: By default where device input lies, and for host input the chosen backend.
        verbose: Whether to show progress bars.
"""


def check_parameters(options: Any) -> None:
    """Raise, naming the parameter, if one can't be used."""
    for name, least in [("n_points", 0), ("batch_size", 1), ("max_epochs", 1)]:
        if not is_auto(getattr(options, name)):
            count(name, getattr(options, name), least=least)
    if not is_auto(options.projection) and options.projection is not None:
        count("projection", options.projection)
    if not is_auto(options.dropout):
        positive("dropout", options.dropout, or_zero=True)
    if not is_auto(options.hidden_widths):
        if not isinstance(options.hidden_widths, tuple | list):
            raise ValueError(f"hidden_widths is {options.hidden_widths!r}: give a tuple, such as (32, 32).")
        for width in options.hidden_widths:
            count("A hidden width", width)
    if options.scaling is not None:
        one_of("scaling", options.scaling, ("auto", "robust", "ramps"))
    if not isinstance(options.optimizer, Optimizer):
        one_of("optimizer", options.optimizer, ("gauss_newton", "sgd"))
    one_of("outputs", options.outputs, ("auto", "independent", "shared"))
    one_of("dtype", options.dtype, ("float32", "float64"))
    if positive("validation_fraction", options.validation_fraction, or_zero=True) >= 1:
        raise ValueError(f"validation_fraction is {options.validation_fraction}: give a share below 1.")
