"""The list of operations that a trace leaves."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .symbol import Symbol

# Equal constants are found by their bytes up to this size, and beyond it only if they are one array.
_MOST_COMPARED_BYTES = 2**16


class Step(NamedTuple):
    """One operation. Each array of a program has a number, which is its *slot*.

    Attributes:
        operation: Its name, as in `Symbol`.
        inputs: The slots that it reads.
        options: Its other arguments, by name.
        output: The slot that it fills.
        shape: Its result's, with None for a length that depends on the number of rows.
    """

    operation: str
    inputs: tuple[int, ...]
    options: dict[str, Any]
    output: int
    shape: tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """A function of arrays, for no library in particular. Its arguments are in the first slots.

    Attributes:
        n_slots: The number of its arrays.
        constants: NumPy arrays, by slot.
        steps: In an order in which they can be run.
        results: The slots that it returns.
    """

    n_slots: int
    constants: dict[int, np.ndarray]
    steps: list[Step]
    results: tuple[int, ...]

    def shape_of(self, slot: int) -> tuple[int | None, ...]:
        """That of a step's result."""
        return next(step.shape for step in self.steps if step.output == slot)

    @classmethod
    def between(cls, arguments: Sequence[Symbol], results: Sequence[Symbol]) -> "Program":
        """What makes the results from the arguments. Work that they don't need is left out, and none is repeated."""
        slots = {id(argument): slot for slot, argument in enumerate(arguments)}
        slots_by_content: dict[Hashable, int] = {}
        constants, steps = {}, []
        for array in _in_order(results, known=set(slots)):
            if isinstance(array, Symbol):
                inputs = tuple(slots[id(each)] for each in array.inputs)
                content: Hashable = array.operation, inputs, repr(array.options)
            else:
                content = _content_of(array)
            if content not in slots_by_content:
                slot = slots_by_content[content] = len(arguments) + len(slots_by_content)
                if isinstance(array, Symbol):
                    steps.append(Step(array.operation, inputs, array.options, slot, array.shape))
                else:
                    constants[slot] = array
            slots[id(array)] = slots_by_content[content]
        n_slots = len(arguments) + len(slots_by_content)
        return cls(n_slots, constants, steps, tuple(slots[id(result)] for result in results))


def _in_order(results: Sequence[Symbol], known: set[int]) -> Iterator[Symbol | np.ndarray]:
    """Each array that the results are made from, after its own inputs. A deep chain would overflow a recursion."""
    pending: list = list(reversed(results))
    while pending:
        array = pending[-1]
        missing = [each for each in getattr(array, "inputs", ()) if id(each) not in known]
        if missing:
            pending.extend(reversed(missing))
            continue
        pending.pop()
        if id(array) not in known:
            known.add(id(array))
            yield array


def _content_of(constant: np.ndarray) -> Hashable:
    if constant.nbytes > _MOST_COMPARED_BYTES:
        return id(constant)
    return constant.dtype.name, constant.shape, constant.tobytes()
