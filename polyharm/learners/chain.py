"""Fits one learner to what another leaves."""

from dataclasses import dataclass, replace

from .candidate import Candidate, on_top_of
from .learner import Brief, Learner, Outcome


@dataclass(frozen=True)
class Chain(Learner):
    """Offers each of the `first` learner's candidates, both as it is and with the `second` learner's on top."""

    first: Learner
    second: Learner

    def promise(self, brief: Brief) -> float:
        return self.first.promise(brief)

    def learn(self, brief: Brief) -> Outcome:
        bases, sequels = self.first.learn(brief)
        sums = [total for base in bases for total in built_on(base, self.second, brief)]
        return Outcome([*bases, *sums], [replace(self, first=sequel) for sequel in sequels])


def built_on(base: Candidate, learner: Learner, brief: Brief) -> list[Candidate]:
    """The base plus each of the learner's candidates for what it leaves."""
    if not base.versions:
        return []
    additions, _ = learner.learn(replace(brief, base=base))
    return [on_top_of(base, addition) for addition in additions]
