"""The one interface between the learners and the selector."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data.splits import Folds
from .candidate import Candidate, Findings
from .task import Task
from .training_set import TrainingSets

#: The promise of a learner that must run, and of one that must not.
ALWAYS, NEVER = 0.0, math.inf


@dataclass(frozen=True, eq=False)
class Brief:
    """What a learner is given: the frozen task, the folds, and how the fit stands.

    Errors are held-out ones over the targets' spread, with an entry for each of the task's parts.

    Attributes:
        errors: Those of each candidate so far, by its name.
        leader: The best candidate so far.
        findings: Those of the best candidate that has any.
        base: If there is one, the learner fits what this candidate leaves.
    """

    task: Task
    folds: Folds
    training_sets: TrainingSets
    errors: dict[str, np.ndarray] = field(default_factory=dict)
    leader: Candidate | None = None
    findings: Findings | None = None
    base: Candidate | None = None

    @property
    def least_errors(self) -> np.ndarray:
        """The least error of any candidate, for each part."""
        return np.min([np.full(len(self.task.parts), math.inf), *self.errors.values()], axis=0)

    @property
    def room(self) -> np.ndarray:
        """For each part, how far the least error may lie above the noise."""
        if self.findings is None or self.leader is None or self.leader.findings is not self.findings:
            return self.least_errors  # a model that beats the spline shows that its noise was not all noise
        return self.least_errors - self.findings.floor

    def lag_of(self, name: str) -> float:
        """A candidate's error over the least one, for the part where it does best."""
        return float(np.min(self.errors[name] / self.least_errors))


class Outcome(NamedTuple):
    """What one stage of a learner gives: its candidates, and the stages that could follow."""

    candidates: Sequence[Candidate] = ()
    sequels: Sequence["Learner"] = ()


class Learner(ABC):
    """One stage of a way of fitting. It is an immutable value, which holds what its earlier stages found."""

    @abstractmethod
    def promise(self, brief: Brief) -> float:
        """The share of the least error so far that this stage might reach. At 1 or more it is not run."""

    @abstractmethod
    def learn(self, brief: Brief) -> Outcome:
        """Do this stage's work."""
