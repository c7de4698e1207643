"""Reads the derivatives of real targets by the columns, where a simulator gives them."""

from typing import Any

from ..backends import Array, home_of
from ..backends.placement import admit, on_host
from ..features.columns import Columns
from ..terms.output_map import OutputMap
from .dataset import Dataset


def read_gradients(gradients: Any, data: Dataset, columns: Columns, output_map: OutputMap) -> Array:
    """Gradients shaped like ``jacobian(X)`` -> those (r, s, n) of the standardised targets, where they lie."""
    if not columns.is_plain:
        raise ValueError("gradients need X to be plain numbers, with no text, dates or gaps.")
    if hasattr(gradients, "columns") and columns.names is not None:
        names = list(gradients.columns)
        if names != list(columns.names) and set(names) == set(columns.names):
            raise ValueError("gradients has X's columns in another order: give them in the same order.")
    array, _ = admit(gradients, data.backend, "gradients")
    n_rows = data.X.shape[0]
    shape, full = tuple(array.shape), (n_rows, output_map.n_outputs, columns.count)
    usual = (n_rows, columns.count) if output_map.flat else full
    if shape == (n_rows, columns.count) and output_map.n_outputs == 1:
        array = array[:, None, :]
    elif shape != full:
        axes = "rows, columns" if output_map.flat else "rows, targets, columns"
        raise ValueError(f"gradients has shape {shape}: give {usual}, for ({axes}), with NaN for unknown entries.")

    home = home_of(array)
    with home.scope():
        array = home.asarray(array, "float64")
        infinite = home.xp.isinf(data.take(array))
        if home.xp.any(infinite):
            row, _, column = (int(index[0]) for index in home.xp.nonzero(infinite))
            row = row if data.rows is None else data.rows[row]
            name = column if columns.names is None else columns.names[column]
            raise ValueError(f"gradients is infinite in column {name!r}, row {row}: give NaN for an unknown entry.")
        stretches = home.asarray(output_map.scale[None], "float64")
        if output_map.warps is not None:
            stretches = stretches * output_map.slopes(output_map.standardised(on_host(data.y), home), home)[0]
        return array / stretches[..., None]
