"""How large the converged cascades are, and how long they train."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

# Under this many equations a step is solved in the rows' space, where more values cost little.
_FEW_EQUATIONS = 700
# Early steps learn as much from this many equations as from all.
_FIRST_EQUATIONS = 2500
_MANY_EQUATIONS = 8000
# Multiplications that the cascades may spend on a few thousand equations. It grows with their root.
_WORK = 4.8e11
_MEMBERS = 4
_FEWEST_STEPS, _MOST_STEPS = 8, 250


class Stage(NamedTuple):
    """So many steps, each on the same `rows` leading training rows."""

    rows: int
    steps: int


@dataclass(frozen=True)
class Plan:
    """One cascade's shape and schedule.

    Attributes:
        hidden_widths: The widths between its packages.
        stages: On more and more rows.
        members: How many such cascades to average: the same number for each fold.
    """

    hidden_widths: tuple[int, ...]
    stages: tuple[Stage, ...]
    members: int


def plan_for(n_rows: int, n_inputs: int, n_outputs: int, slopes_per_row: float, n_folds: int, effort: float) -> Plan:
    """The plan for so many training rows, each with an equation for every output and every known slope of it."""
    per_row = n_outputs * (1 + slopes_per_row)
    widths = _widths(n_rows * per_row, n_outputs, effort)
    n_values = sum((2 * n + 1) * width for n, width in pairwise([n_inputs, *widths, n_outputs]))

    sizes = [n_rows]
    while sizes[0] * per_row > 2 * _FIRST_EQUATIONS and sizes[0] > 600:
        sizes.insert(0, sizes[0] // 3)
    # On few rows a cascade's error is mostly chance, which averaging removes. On many, it is unfinished training.
    wanted = (_MEMBERS if n_rows * per_row < _MANY_EQUATIONS else 2) * effort**0.4
    members = n_folds * max(1, round(wanted / n_folds))
    work = _WORK * effort * max(1.0, n_rows * per_row / _FIRST_EQUATIONS) ** 0.5 / max(members, 2)
    work *= min(n_outputs, 2)  # shared outputs save the work of a cascade for each
    stages: list[Stage] = []
    for rows in sizes:
        equations = rows * per_row
        step_cost = equations * n_values * min(equations, n_values) + 2e7
        steps = min(work / len(sizes) / step_cost, _MOST_STEPS * max(effort, 1) ** 0.5)
        if steps >= _FEWEST_STEPS / 2 or not stages:
            stages.append(Stage(rows, max(_FEWEST_STEPS, round(steps))))
    return Plan(widths, tuple(stages), members)


def _widths(equations: float, n_outputs: int, effort: float) -> tuple[int, ...]:
    if n_outputs > 1:
        return (12, 12, max(12, n_outputs))
    if equations < _FEW_EQUATIONS:
        return (16, 16, 16, 16)
    width = 11 if equations > _MANY_EQUATIONS else 8
    return (round(width * min(effort, 16) ** 0.15),) * 5
