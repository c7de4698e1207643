"""A module's function as plain torch operations, which torch can differentiate to any order, export and compile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..backends import Array, get_backend
from ..backends.tracing import Program, Symbol, tracing_backend
from ..model import Cascade

if TYPE_CHECKING:
    from ..features.columns.encoding import Encoding
    from ..terms.output_map import OutputMap
    from ..terms.term import Term

_TRACING = tracing_backend(get_backend("torch"))


def cascade_program(cascade: Cascade, dtype: str) -> Program:
    """From rows (r, n) and each package's values, all in `dtype`, to the outputs (r, s)."""
    return _program([cascade], cascade.widths[0], dtype, lambda rows, cascades: cascades[0].forward(rows.mT))


def estimator_program(
    n_inputs: int, encoding: "Encoding | None", terms: Sequence["Term"], output_map: "OutputMap", dtype: str
) -> Program:
    """From rows (r, n) and the values of each cascade in turn, all in `dtype`, to the outputs, (r, s) or (r,)."""
    # Imported here, because they load scikit-learn.
    from ..features.columns import Columns
    from ..predictor.evaluator import Evaluator

    def outputs(rows: Array, cascades: list[Cascade]) -> Array:
        in_turn = iter(cascades)
        traced = [
            replace(term, function=next(in_turn)) if term.kind == "cascade" else term.to(_TRACING) for term in terms
        ]
        evaluator = Evaluator(Columns(n_inputs, None, encoding=encoding), traced, replace(output_map, dtype=dtype))
        return output_map.shaped(evaluator.outputs(evaluator.encoded(rows)))

    return _program([term.function for term in terms if term.kind == "cascade"], n_inputs, dtype, outputs)


def _program(
    cascades: Sequence[Cascade], n_inputs: int, dtype: str, outputs: Callable[[Array, list[Cascade]], Array]
) -> Program:
    """Traces ``outputs(rows, cascades)``, for cascades whose values are arguments too."""
    arguments, traced = [Symbol.argument((None, n_inputs), dtype)], []
    with _TRACING.scope():
        for cascade in cascades:
            cascade = cascade.to(_TRACING).astype(dtype)
            values = [Symbol.argument(stage.weights.mT.shape, dtype) for stage in cascade.stages]
            traced.append(with_values(cascade, values))
            arguments += values
        return Program.between(arguments, [outputs(arguments[0], traced)])


def with_values(cascade: Cascade, values: Sequence[Array]) -> Cascade:
    """`Cascade.with_values`, without its checks and their synchronisations."""
    pairs = zip(cascade.stages, values, strict=True)
    return cascade.with_weights(stage.expansion.from_paper(own_values.mT) for stage, own_values in pairs)
