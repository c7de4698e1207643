"""Runs a program on a backend."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..generic import Array, Backend
from .fusion import Fused, fused
from .program import Program, Step
from .symbol import function_of


class _Call(NamedTuple):
    """A function, the slots that it reads, the one or several that it fills, and those that are not read again."""

    function: Callable[..., Any]
    inputs: tuple[int, ...]
    output: int | tuple[int, ...]
    spent: tuple[int, ...]


class Runner:
    """A program with its constants on a backend. A call changes nothing, and reads no array's values or length."""

    def __init__(self, program: Program, backend: Backend) -> None:
        self._program, self._backend = program, backend
        self._slots: list[Array] = [None] * program.n_slots
        with backend.scope():
            for slot, constant in program.constants.items():
                self._slots[slot] = backend.asarray(np.asarray(constant, order="C"), constant.dtype.name)
        self._calls = _calls(fused(program) if backend.fuses_programs else program.steps, program.results, backend)
        self._results = program.results

    def __call__(self, *arguments: Array) -> list[Array]:
        """The program's results."""
        slots = [*arguments, *self._slots[len(arguments) :]]
        for function, inputs, output, spent in self._calls:
            result = function(*[slots[slot] for slot in inputs])
            if isinstance(output, int):
                slots[output] = result
            else:
                for slot, array in zip(output, result, strict=True):
                    slots[slot] = array
            for slot in spent:
                slots[slot] = None
        return [slots[slot] for slot in self._results]

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self._program, self._backend)


def _calls(steps: Sequence[Step | Fused], results: tuple[int, ...], backend: Backend) -> list[_Call]:
    calls, read_later = [], set(results)
    for step in reversed(steps):
        spent = tuple(set(step.inputs) - read_later)
        read_later.update(step.inputs)
        if isinstance(step, Fused):
            calls.append(_Call(backend.fuse(step.kernel), step.inputs, step.outputs, spent))
        elif step.operation in ("transposed", "held"):  # which the standard lacks
            calls.append(_Call(getattr(backend, step.operation), step.inputs, step.output, spent))
        else:
            calls.append(_Call(function_of(step.operation, step.options, backend.xp), step.inputs, step.output, spent))
    return calls[::-1]
