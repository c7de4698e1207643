"""Plots of a training history, and of slices through a model. They need Matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.dates import ConciseDateFormatter

from .backends.placement import on_host
from .features.columns import Columns, Matrix
from .features.columns.slices import Sweep, given_row, sweep, typical_row
from .model import Cascade
from .terms.output_map import Z_90

_CURVE_STEPS, _SURFACE_STEPS = 200, 60


def history(run: Any, names: Sequence[str] | None = None, *, x: str = "epoch", ax: Any = None) -> Any:
    """Plot a `Result`'s or a fitted estimator's history, and return the axes.

    Args:
        names: The entries to draw; by default the losses.
        x: "epoch", "step" or "seconds".
    """
    records = run.fit_.history if hasattr(run, "fit_") else run.history
    if not records:
        raise ValueError("There is no history to plot: this model was solved directly, or trained for no epoch.")
    ax = ax or plt.subplots(layout="constrained")[1]
    for name in names or [name for name in records[0] if name.endswith("loss")]:
        ax.plot([record[x] for record in records], [record[name] for record in records], marker=".", label=name)
    ax.set_xlabel(x)
    for text in ax.legend().get_texts():
        text.set_parse_math(False)
    return ax


def curve(model: Any, X: Any, feature: int | str, *, output: int = 0, at: Any = None, ax: Any = None) -> Any:
    """Plot an output along one column, with its 90% interval where the model has one, and return the axes.

    Args:
        model: A fitted estimator or a `Cascade`. For a classifier, the output is a class's probability.
        X: Rows that give the column's range, or its 30 commonest levels.
        feature: The column's number or name.
        output: The number of the target or class.
        at: The row that fixes the other columns; by default their medians and commonest levels.
    """
    (steps,), (label,), mean, deviation = _slice(model, X, [feature], _CURVE_STEPS, output, at)
    ax = ax or plt.subplots(layout="constrained")[1]
    places = _places(steps)
    ax.plot(places, mean, "o" if steps.is_discrete else "-")
    if deviation is not None:
        draw_interval = ax.vlines if steps.is_discrete else ax.fill_between
        draw_interval(places, mean - Z_90 * deviation, mean + Z_90 * deviation, alpha=0.25, label="90% interval")
        ax.legend()
    _label_axis(ax.xaxis, steps, label)
    ax.set_ylabel(_output_name(model, output), parse_math=False)
    return ax


def surface(model: Any, X: Any, features: Sequence[int | str], *, output: int = 0, at: Any = None) -> Any:
    """Plot an output over two columns, beside its deviation where the model has one, and return the figure.

    The arguments are as for `curve`.
    """
    if len(features) != 2:
        raise ValueError(f"features is {features!r}: give two columns.")
    (across, up), labels, mean, deviation = _slice(model, X, features, _SURFACE_STEPS, output, at)
    panels = {_output_name(model, output): mean}
    if deviation is not None:
        panels["standard deviation"] = deviation
    figure, axes = plt.subplots(1, len(panels), figsize=(5 * len(panels), 4), squeeze=False, layout="constrained")
    for ax, (title, heights) in zip(axes[0], panels.items(), strict=True):
        if across.is_discrete or up.is_discrete:
            picture = ax.pcolormesh(_places(across), _places(up), heights)
        else:
            picture = ax.contourf(_places(across), _places(up), heights, levels=20)
        figure.colorbar(picture, ax=ax)
        _label_axis(ax.xaxis, across, labels[0])
        _label_axis(ax.yaxis, up, labels[1])
        ax.set_title(title, parse_math=False)
    return figure


class _Slice(NamedTuple):
    """One output of a model on a grid, which has an axis for each sweep, as `np.meshgrid` orders them."""

    sweeps: list[Sweep]
    labels: list[str]
    mean: np.ndarray
    deviation: np.ndarray | None


def _slice(model: Any, X: Any, features: Sequence[int | str], size: int, output: int, at: Any) -> _Slice:
    columns, values = _read(model, X)
    positions = [_position(columns, feature) for feature in features]
    sweeps = [sweep(columns, position, values[:, position], size) for position in positions]
    grids = np.meshgrid(*(steps.values for steps in sweeps))

    fixed = typical_row(columns, values) if at is None else given_row(columns, at)
    queries = np.tile(fixed, (grids[0].size, 1))
    for position, grid in zip(positions, grids, strict=True):
        queries[:, position] = grid.ravel()

    def on_grid(results: np.ndarray) -> np.ndarray:
        return results.reshape(*grids[0].shape, -1)[..., output]

    mean, deviation = _predictions(model, queries)
    labels = [_label(columns, position) for position in positions]
    return _Slice(sweeps, labels, on_grid(mean), None if deviation is None else on_grid(deviation))


def _read(model: Any, X: Any) -> tuple[Columns, np.ndarray]:
    """The model's columns, and their values in X on the host."""
    if isinstance(model, Cascade):
        columns, matrix = Columns.of(X, model.backend)
    else:
        columns = model.predictor_.columns
        matrix = columns.read(X, model.predictor_.backend, type(model).__name__)
    columns.require_usable(matrix.rows)
    return columns, np.asarray(on_host(matrix.rows), dtype=np.float64)


def _position(columns: Columns, feature: int | str) -> int:
    if not isinstance(feature, str):
        return range(columns.count)[feature]
    names = [] if columns.names is None else columns.names.tolist()
    if feature not in names:
        raise ValueError(f"There is no feature {feature!r}: choose from {names or 'the numbers of the columns'}.")
    return names.index(feature)


def _predictions(model: Any, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The outputs, and their deviations if the model has them."""
    if isinstance(model, Cascade):
        return model(values), None
    rows = Matrix(values, on_host)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows), None
    if model.predictor_.deviation is None:
        return model.predict(rows), None
    return model.predict(rows, return_std=True)


def _label(columns: Columns, position: int) -> str:
    name = f"feature {position}" if columns.names is None else columns.names[position]
    return f"{name} (seconds)" if columns.kind_of(position) == "duration" else name


def _output_name(model: Any, output: int) -> str:
    if hasattr(model, "classes_"):
        return f"probability of {model.classes_[output]}"
    is_only_output = not isinstance(model, Cascade) and model.predictor_.output_map.n_outputs == 1
    return "prediction" if is_only_output else f"output {output}"


def _places(steps: Sweep) -> np.ndarray:
    return np.arange(len(steps.shown)) if steps.is_discrete else steps.shown


def _label_axis(axis: Any, steps: Sweep, label: str) -> None:
    axis.set_label_text(label, parse_math=False)
    if steps.is_discrete:
        is_crowded = axis.axis_name == "x" and sum(len(text) + 2 for text in steps.shown) > 50
        axis.set_ticks(_places(steps), steps.shown, parse_math=False, rotation=90 if is_crowded else 0)
    elif steps.shown.dtype.kind == "M":
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
