"""Plots of a training history, and of slices through a model. They need Matplotlib."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from .backends.placement import on_host
from .model import Cascade

_Z_90 = 1.6449


def history(run: Any, names: Sequence[str] | None = None, *, x: str = "epoch", ax: Any = None) -> Any:
    """Plot a `Result`'s or a fitted estimator's history, and return the axes.

    Args:
        names: The entries to draw; by default the losses.
        x: "epoch", "step" or "seconds".
    """
    records = run.history_ if hasattr(run, "history_") else run.history
    ax = ax or plt.subplots(layout="constrained")[1]
    for name in names or [name for name in records[0] if name.endswith("loss")]:
        ax.plot([record[x] for record in records], [record[name] for record in records], marker=".", label=name)
    ax.set_xlabel(x)
    for text in ax.legend().get_texts():
        text.set_parse_math(False)
    return ax


def curve(model: Any, X: Any, feature: int | str, *, output: int = 0, at: Any = None, ax: Any = None) -> Any:
    """Plot an output along one feature, with its 90% interval where the model has one, and return the axes.

    Args:
        model: A fitted estimator or a `Cascade`. For a classifier, the output is a class's probability.
        X: Rows that give the feature's range.
        feature: A column's number or name.
        output: The number of the target or class.
        at: The row that fixes the other features; by default their medians.
    """
    (grid,), (label,), mean, deviation = _slice(model, X, [feature], 200, output, at)
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.plot(grid, mean)
    if deviation is not None:
        ax.fill_between(grid, mean - _Z_90 * deviation, mean + _Z_90 * deviation, alpha=0.25, label="90% interval")
        ax.legend()
    ax.set_xlabel(label, parse_math=False)
    ax.set_ylabel(_output_name(model, output), parse_math=False)
    return ax


def surface(model: Any, X: Any, features: Sequence[int | str], *, output: int = 0, at: Any = None) -> Any:
    """Plot an output over two features, beside its deviation where the model has one, and return the figure.

    The arguments are as for `curve`.
    """
    if len(features) != 2:
        raise ValueError(f"features is {features!r}: give two columns.")
    grids, labels, mean, deviation = _slice(model, X, features, 60, output, at)
    panels = {_output_name(model, output): mean} | ({} if deviation is None else {"standard deviation": deviation})
    figure, axes = plt.subplots(1, len(panels), figsize=(5 * len(panels), 4), squeeze=False, layout="constrained")
    for ax, (title, values) in zip(axes[0], panels.items(), strict=True):
        figure.colorbar(ax.contourf(*grids, values, levels=20), ax=ax)
        ax.set_xlabel(labels[0], parse_math=False)
        ax.set_ylabel(labels[1], parse_math=False)
        ax.set_title(title, parse_math=False)
    return figure


def _output_name(model: Any, output: int) -> str:
    return f"probability of {model.classes_[output]}" if hasattr(model, "classes_") else f"output {output}"


def _slice(model: Any, X: Any, features: Sequence[int | str], size: int, output: int, at: Any) -> tuple[Any, ...]:
    """The grids, their labels, the output on them, and its deviation or None."""
    rows = np.asarray(on_host(X), dtype=np.float64)
    names = list(getattr(X, "columns", getattr(model, "feature_names_in_", range(rows.shape[1]))))
    if unknown := [feature for feature in features if isinstance(feature, str) and feature not in names]:
        raise ValueError(f"There is no feature {unknown[0]!r}: choose from {names}.")
    columns = [names.index(feature) if isinstance(feature, str) else feature for feature in features]
    grids = np.meshgrid(*(np.linspace(rows[:, column].min(), rows[:, column].max(), size) for column in columns))
    queries: Any = np.tile(
        np.median(rows, axis=0) if at is None else np.ravel(on_host(at)).astype(float), (grids[0].size, 1)
    )
    queries[:, columns] = np.stack([grid.ravel() for grid in grids], axis=1)
    if hasattr(X, "columns"):
        queries = type(X)(dict(zip(names, queries.T, strict=True)))

    deviation = None
    if isinstance(model, Cascade):
        mean = model(queries)
    elif hasattr(model, "predict_proba"):
        mean = model.predict_proba(queries)
    elif model.predictor_.deviation is None:
        mean = model.predict(queries)
    else:
        mean, deviation = model.predict(queries, return_std=True)
    mean, deviation = (None if a is None else a.reshape(*grids[0].shape, -1)[..., output] for a in (mean, deviation))
    labels = [name if isinstance(name := names[column], str) else f"feature {name}" for column in columns]
    return grids, labels, mean, deviation
