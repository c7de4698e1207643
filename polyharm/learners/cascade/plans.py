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
# Few rows get a share of it, since they can teach little however many outputs they have.
_WORK, _ROWS_FOR_ALL_WORK = 4.8e11, 750
_MEMBERS = 4
_FEWEST_STEPS, _MOST_STEPS = 8, 250
# Each trial's share of the steps, and the share of its error that the rest may reach.
_TRIALS = (0.12, 0.15), (0.23, 0.4), (0.65, 1.0)
_REACH_OF_MORE_ROWS = 0.15


class Leg(NamedTuple):
    """So many steps, each on the same `rows` leading training rows. Later legs may `reach` this share of its error."""

    rows: int
    steps: int
    reach: float


@dataclass(frozen=True)
class Plan:
    """The members' shape and schedule.

    Attributes:
        hidden_widths: The widths between their packages.
        legs: On the same rows or on more.
        members: How many cascades to average.
        turns: How many of them share the folds out, and hold out different rows.
    """

    hidden_widths: tuple[int, ...]
    legs: tuple[Leg, ...]
    members: int
    turns: int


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
    turns = min(n_folds, max(2, round(wanted)))
    members = turns * max(1, round(wanted / turns))
    work = _WORK * effort * max(1.0, n_rows * per_row / _FIRST_EQUATIONS) ** 0.5 / max(members, 2)
    work *= min(n_outputs, 2)  # shared outputs save the work of a cascade for each
    work *= min(1.0, n_rows * (1 + slopes_per_row) / _ROWS_FOR_ALL_WORK)
    stages: list[tuple[int, int]] = []
    for rows in sizes:
        equations = rows * per_row
        step_cost = equations * n_values * min(equations, n_values) + 2e7
        steps = min(work / len(sizes) / step_cost, _MOST_STEPS * effort**0.5)
        if steps >= _FEWEST_STEPS / 2 or not stages:
            stages.append((rows, max(_FEWEST_STEPS, round(steps))))
    return Plan(widths, _legs(stages), members, turns)


def _legs(stages: list[tuple[int, int]]) -> tuple[Leg, ...]:
    """Stages of so many rows and steps, with the first cut into trials."""
    (rows, steps), *later = stages
    trials = [Leg(rows, max(1, round(share * steps)), reach) for share, reach in _TRIALS]
    if later:
        trials = [trial._replace(reach=trial.reach * _REACH_OF_MORE_ROWS) for trial in trials]
    return (*trials, *(Leg(rows, steps, _REACH_OF_MORE_ROWS) for rows, steps in later))


def _widths(equations: float, n_outputs: int, effort: float) -> tuple[int, ...]:
    if n_outputs > 1:
        return (12, 12, max(12, n_outputs))
    if equations < _FEW_EQUATIONS:
        return (16, 16, 16, 16)
    width = 11 if equations > _MANY_EQUATIONS else 8
    return (round(width * min(effort, 16) ** 0.15),) * 5
