"""Writes a fitted estimator as an ONNX file."""

import os
from collections.abc import Sequence
from typing import Any

from .backends.tracing import Runner
from .estimators.fitted import FittedModel
from .predictor.predictor import OUTPUTS


def export_onnx(model: Any, path: str | os.PathLike[str], outputs: Sequence[str] = ("prediction",)) -> None:
    """Write a fitted estimator as an ONNX graph, which takes any number of rows. It needs the ``onnx`` extra.

    The graph's input is "X", of shape (rows, columns) in float64, with the numbers that `as_rows` gives.

    Args:
        model: A fitted estimator, with no date among its columns.
        path: The file to write.
        outputs: Some of "prediction", "jacobian" and "deviation", which become the names of the graph's outputs.
    """
    try:
        import ndonnx
        import onnx

        from .backends.onnx import OnnxBackend
    except ImportError as error:
        raise ImportError(f'export_onnx needs ndonnx ({error}): pip install "polyharm[onnx]".') from error

    names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
    if not names:
        raise ValueError(f"outputs is empty: choose some of {', '.join(map(repr, OUTPUTS))}.")
    _require_exportable(model)
    backend, predictor = OnnxBackend(), model.predictor_
    program = predictor.program(names, "float64", backend)
    rows = ndonnx.argument(shape=("rows", predictor.columns.count), dtype=ndonnx.float64)
    graph = ndonnx.build({"X": rows}, dict(zip(names, Runner(program, backend)(rows), strict=True)))
    _declare_shapes(graph, [program.shape_of(slot) for slot in program.results])
    onnx.save(graph, os.fspath(path), format="protobuf")


def _require_exportable(model: Any) -> None:
    if not isinstance(model, FittedModel):
        raise TypeError(f"export_onnx takes a fitted estimator, and this is a {type(model).__name__}.")
    model.predictor_.columns.refuse_dates("an ONNX graph")
    if model.fit_.settings.get("complex"):
        raise ValueError("ONNX has no complex arithmetic: fit the real and imaginary parts as columns.")


def _declare_shapes(graph: Any, shapes: Sequence[tuple[int | None, ...]]) -> None:
    """ONNX's own inference loses some lengths on the way, and a user's runtime shows these."""
    for output, shape in zip(graph.graph.output, shapes, strict=True):
        for axis, length in zip(output.type.tensor_type.shape.dim, shape, strict=True):
            if length is None:
                axis.dim_param = "rows"
            else:
                axis.dim_value = length
