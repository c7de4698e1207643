"""An estimator's parameters, checked, as a typed configuration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._checks import count, one_of, positive
from ..model.points import MOST_POINTS
from ..training import Checkpoint, GaussNewton
from ..training.losses import Loss, Poisson, as_loss
from ..training.optimizer import Optimizer

DESCRIPTIONS = """
        effort: Multiplies the work that a fit may do: 0.1 is a quick look, and 10 is the most that helps.
        learners: Some of "linear", "spline", "cascade" and "trees", to blend only those.
        n_jobs: As in scikit-learn, the number of joblib's workers. By default threads share the work.
        hidden_widths: The widths between packages, such as (32, 32).
        n_points: The most k-means points in the first constellation, or 0 for an octahedron alone.
        projection: The most principal components that the inputs are reduced to, or None.
        scaling: "robust" scales each column, "ramps" adds soft steps along it, and None leaves X as it is.
        outputs: "independent" for a copy of the cascade for each output, or "shared" for one.
        optimizer: "gauss_newton", "sgd", or a `GaussNewton` or `SGD`, which brings its own loss and α.
        alpha: The paper's α, or one of its forms in `polyharm.training.schedules`.
        batch_size: The most rows in a step.
        max_epochs: The most passes over the data in `fit`.
        dropout: The share of the first basis that each step zeroes.
        average: Whether to average the values over recent steps.
        early_stopping: Whether to stop when the validation loss stalls. The best model is kept either way.
        validation_fraction: The share of rows that each cascade holds out. With 0, none are.
        warm_start: Whether `fit` goes on from the fitted model.
        checkpoint: A path or `Checkpoint`. A `fit` that was killed resumes from it.
        memory_limit: Bytes for a step and its caches: by default 4 GiB, or 16 GiB on a GPU.
        random_state: A whole number fixes the result.
        dtype: "float32" or "float64". With "auto", cascades that train on mini-batches are float32.
        backend: By default where device input lies, and for host input the chosen backend.
        verbose: Whether to show progress bars.
"""
LEARNERS = ("linear", "spline", "cascade", "trees")
#: The parameters that describe one cascade on mini-batches, and their values when they are left alone.
CASCADE_PARAMETERS = {
    "hidden_widths": "auto",
    "n_points": "auto",
    "projection": "auto",
    "scaling": "auto",
    "outputs": "auto",
    "optimizer": "gauss_newton",
    "alpha": "auto",
    "batch_size": "auto",
    "max_epochs": "auto",
    "dropout": "auto",
}


@dataclass(frozen=True)
class Config:
    """What the user asked of a fit. None stands for "auto", and the rest are as in `DESCRIPTIONS`.

    Attributes:
        may_project: False if the user forbade a projection.
        scaling: "robust", "ramps" or "none".
        optimizer: One that is given whole. Otherwise `uses_sgd` says which to build.
        dtype: That of cascades on mini-batches. `dtype_is_given` says whether the user chose it.
        wants_plain_cascade: Whether the model must be one cascade on mini-batches, because the user set one of
            `CASCADE_PARAMETERS`, or holds no rows out.
        target_transform: "auto", "log" or None. A classifier has None.
        members: How many cascades share the effort.
        least_patience: The epochs without a gain that a run on mini-batches always waits for.
    """

    effort: float
    learners: tuple[str, ...]
    n_jobs: int | None
    loss: Loss | None
    target_transform: str | None
    hidden_widths: tuple[int, ...] | None
    n_points: int | None
    projection: int | None
    may_project: bool
    scaling: str | None
    outputs: str | None
    optimizer: Optimizer | None
    uses_sgd: bool
    alpha: Any
    batch_size: int | None
    max_epochs: int | None
    dropout: float | None
    average: bool
    early_stopping: bool
    validation_fraction: float | None
    checkpoint: Checkpoint | None
    memory_limit: int | None
    seed: int
    dtype: str
    dtype_is_given: bool
    verbose: bool
    wants_plain_cascade: bool
    members: int = 1
    least_patience: int = 0

    @classmethod
    def of(cls, parameters: dict[str, Any], losses: tuple[str, ...]) -> "Config":
        """Check an estimator's parameters. `losses` are the names that it takes, with its default first."""
        given = {name: None if _is_auto(value) else value for name, value in parameters.items()}
        optimizer = _whole_optimizer(parameters, losses)
        dtype = _choice("dtype", parameters, "float32", "float64")
        n_points = _count_or_auto("n_points", parameters, least=0)
        if n_points is not None and n_points > MOST_POINTS:
            raise ValueError(f"n_points is {n_points}: use at most {MOST_POINTS}.")
        return cls(
            effort=_effort(parameters),
            learners=_learners(parameters),
            n_jobs=_n_jobs(parameters["n_jobs"]),
            loss=optimizer.loss if optimizer else _loss(parameters["loss"], losses),
            target_transform=_target_transform(parameters),
            hidden_widths=_widths(parameters["hidden_widths"]),
            n_points=n_points,
            projection=None if given["projection"] is None else count("projection", given["projection"]),
            may_project=parameters["projection"] is not None,
            scaling="none" if parameters["scaling"] is None else _choice("scaling", parameters, "robust", "ramps"),
            outputs=_choice("outputs", parameters, "independent", "shared"),
            optimizer=optimizer,
            uses_sgd=parameters["optimizer"] == "sgd",
            alpha=None if _is_auto(parameters["alpha"]) else GaussNewton(parameters["alpha"]).alpha,
            batch_size=_count_or_auto("batch_size", parameters),
            max_epochs=_count_or_auto("max_epochs", parameters),
            dropout=_share_or_auto("dropout", parameters),
            average=bool(parameters["average"]),
            early_stopping=bool(parameters["early_stopping"]),
            validation_fraction=_share_or_auto("validation_fraction", parameters),
            checkpoint=Checkpoint.of(parameters["checkpoint"]),
            memory_limit=parameters["memory_limit"],
            seed=_seed(parameters),
            dtype=dtype or "float32",
            dtype_is_given=dtype is not None,
            verbose=bool(parameters["verbose"]),
            wants_plain_cascade=_describes_a_cascade(parameters),
        )

    def shape_of_cascade(self) -> dict[str, Any]:
        """The parameters that the user gave of those that a trained cascade can't change, with the user's values."""
        names = "hidden_widths", "n_points", "projection", "scaling", "outputs"
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.scaling == "none":
            given["scaling"] = None
        if not self.may_project:
            given["projection"] = None
        return given | {"dtype": self.dtype} if self.dtype_is_given else given


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _count_or_auto(name: str, parameters: dict[str, Any], least: int = 1) -> int | None:
    return None if _is_auto(parameters[name]) else count(name, parameters[name], least=least)


def _share_or_auto(name: str, parameters: dict[str, Any]) -> float | None:
    if _is_auto(parameters[name]):
        return None
    share = positive(name, parameters[name], or_zero=True)
    if share >= 1:
        raise ValueError(f"{name} is {share}: give a share below 1.")
    return share


def _effort(parameters: dict[str, Any]) -> float:
    effort = positive("effort", parameters["effort"])
    if effort != 1 and not _is_auto(parameters["max_epochs"]):
        raise ValueError(f"effort is {effort}, but max_epochs fixes the work too: give only one of them.")
    return effort


def _learners(parameters: dict[str, Any]) -> tuple[str, ...]:
    given = parameters["learners"]
    if _is_auto(given):
        return LEARNERS
    names = (given,) if isinstance(given, str) else given
    if not isinstance(names, tuple | list | set | frozenset) or not names:
        raise ValueError(f"learners is {given!r}: give 'auto', or some of {LEARNERS}.")
    chosen = tuple(one_of("A learner", name, LEARNERS) for name in names)
    if set(chosen) != {"cascade"} and _describes_a_cascade(parameters):
        raise ValueError(
            f"learners is {given!r}, but a parameter of the cascade, or validation_fraction=0, asks for one cascade."
        )
    return chosen


def _target_transform(parameters: dict[str, Any]) -> str | None:
    given = parameters.get("target_transform")
    if given is None:
        return None
    if given == "log" and (parameters["loss"] == "poisson" or isinstance(parameters["loss"], Poisson)):
        raise ValueError("The Poisson loss already fits the logarithm of the mean: leave target_transform alone.")
    return one_of("target_transform", given, ("auto", "log"))


def _n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs is {n_jobs!r}: give a number of workers, or -1 for one on each core.")
    return None if n_jobs is None else int(n_jobs)


def _describes_a_cascade(parameters: dict[str, Any]) -> bool:
    return parameters["validation_fraction"] == 0 or not all(
        isinstance(parameters[name], str) and parameters[name] == default
        for name, default in CASCADE_PARAMETERS.items()
    )


def _choice(name: str, parameters: dict[str, Any], *choices: str) -> str | None:
    chosen = one_of(name, parameters[name], ("auto", *choices))
    return None if chosen == "auto" else chosen


def _widths(widths: Any) -> tuple[int, ...] | None:
    if _is_auto(widths):
        return None
    if not isinstance(widths, tuple | list):
        raise ValueError(f"hidden_widths is {widths!r}: give a tuple, such as (32, 32).")
    return tuple(count("A hidden width", width) for width in widths)


def _loss(loss: Any, names: tuple[str, ...]) -> Loss | None:
    if isinstance(loss, Loss):
        return loss
    return None if one_of("loss", loss, names) == "auto" else as_loss(loss)


def _whole_optimizer(parameters: dict[str, Any], losses: tuple[str, ...]) -> Any:
    """The optimizer if it is given as an object. Raises if another parameter contradicts it."""
    optimizer, alpha, limit = parameters["optimizer"], parameters["alpha"], parameters["memory_limit"]
    if not isinstance(optimizer, Optimizer):
        if one_of("optimizer", optimizer, ("gauss_newton", "sgd")) == "sgd" and not _is_auto(alpha):
            raise ValueError("alpha is for Gauss–Newton. To set SGD's steps, give optimizer=SGD(rate).")
        return None

    contradictions = {
        "loss": parameters["loss"] != losses[0] and _loss(parameters["loss"], losses) != optimizer.loss,
        "alpha": not _is_auto(alpha) and alpha != getattr(optimizer, "alpha", None),
        "memory_limit": limit is not None and optimizer.memory_limit not in (None, limit),
    }
    for name, contradicts in contradictions.items():
        if contradicts:
            raise ValueError(f"{name} is {parameters[name]!r}, but the optimizer brings its own: set it there instead.")
    return optimizer if limit is None else replace(optimizer, memory_limit=limit)  # type: ignore[type-var]


def _seed(parameters: dict[str, Any]) -> int:
    if parameters["random_state"] is not None:
        return int(check_random_state(parameters["random_state"]).randint(2**31 - 1))
    if parameters["checkpoint"] is not None:
        return 0  # a resumed fit must repeat the choices of the one that was killed
    return int(np.random.default_rng().integers(2**31))
