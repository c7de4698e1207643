"""Joins a program's elementwise steps into few kernels, for a device on which each launch costs."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .program import Program, Step
from .symbol import ELEMENTWISE, function_of


@dataclass(frozen=True)
class Kernel:
    """Elementwise steps of one shape, as a function ``(xp, *arrays)`` for `Backend.fuse`. Equal ones compile once.

    Attributes:
        steps: Each one's operation, inputs and options. Its arguments are numbered first, and then its steps.
        results: The numbers of those that it returns.
    """

    steps: tuple[tuple[str, tuple[int, ...], tuple], ...]
    results: tuple[int, ...]

    @property
    def __name__(self) -> str:
        return f"{len(self.steps)}_steps"

    def __call__(self, xp: Any, *arguments: Any) -> tuple:
        arrays = list(arguments)
        for operation, inputs, options in self.steps:
            if operation == "astype":  # inside a kernel, only the method works
                arrays.append(arrays[inputs[0]].astype(dict(options)["dtype"]))
            else:
                arrays.append(function_of(operation, {}, xp)(*(arrays[number] for number in inputs)))
        return tuple(arrays[number] for number in self.results)


class Fused(NamedTuple):
    """A kernel, and the slots that it reads and fills."""

    kernel: Kernel
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def fused(program: Program) -> list[Step | Fused]:
    """The program's steps in an order in which they can be run, with elementwise ones joined."""
    groups = _groups(program.steps)
    passed_on = set(program.results)
    for group in groups:
        own = {step.output for step in group}
        passed_on.update(slot for step in group for slot in step.inputs if slot not in own)
    return [group[0] if len(group) == 1 else _joined(group, passed_on) for group in groups]


def _groups(steps: list[Step]) -> list[list[Step]]:
    """Each step goes into the earliest round that its inputs allow. A round's elementwise steps group by shape."""
    places: dict[int, tuple[int, Hashable]] = {}  # each slot's round and kind
    groups = defaultdict(list)
    for step in steps:
        kind = step.shape if step.operation in ELEMENTWISE else step.output
        earlier = [places[slot] for slot in step.inputs if slot in places]
        round_ = max((their_round + (their_kind != kind) for their_round, their_kind in earlier), default=0)
        places[step.output] = round_, kind
        groups[round_, kind].append(step)
    return [groups[place] for place in sorted(groups, key=lambda place: place[0])]


def _joined(group: list[Step], passed_on: set[int]) -> Fused:
    made = [step.output for step in group]
    inputs = tuple(dict.fromkeys(slot for step in group for slot in step.inputs if slot not in made))
    outputs = tuple(slot for slot in made if slot in passed_on)
    numbers = {slot: number for number, slot in enumerate([*inputs, *made])}
    steps = tuple(
        (step.operation, tuple(numbers[slot] for slot in step.inputs), tuple(step.options.items())) for step in group
    )
    return Fused(Kernel(steps, tuple(numbers[slot] for slot in outputs)), inputs, outputs)
