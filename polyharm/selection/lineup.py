"""Which learners a task gets."""

from ..learners.cascade.converged import Converged
from ..learners.cascade.mini_batches import MiniBatches, SharedFeatures
from ..learners.chain import Chain
from ..learners.learner import Learner
from ..learners.linear import Linear
from ..learners.spline import Finish, MapSpline, Spline
from ..learners.task import Task
from ..learners.trees import Trees
from ..training.losses import Squared


def lineup(task: Task) -> list[Learner]:
    """The first stage of each learner that the user allows and the task admits. Ties go to the earlier one."""
    allowed = task.config.learners
    fits_whole_batches = obstacle_to_whole_batches(task) is None
    learners: list[Learner] = []
    if "linear" in allowed:
        trees_follow = "trees" in allowed and "cascade" not in allowed
        learners.append(Chain(Linear(), Trees()) if trees_follow else Linear())
    if "spline" in allowed and fits_whole_batches:
        learners += [Spline(), Spline(thins=True), MapSpline()]
    if "cascade" in allowed:
        learners += [Chain(MiniBatches(), Trees()) if "trees" in allowed else MiniBatches(), SharedFeatures()]
    if "cascade" in allowed and fits_whole_batches:
        learners.append(Chain(Converged(), Finish()))
    if "trees" in allowed and "linear" not in allowed and "cascade" not in allowed:
        learners.append(Trees())
    if not learners:
        raise ValueError(f"learners has only 'spline', which can't be used {obstacle_to_whole_batches(task)}.")
    return learners


def obstacle_to_whole_batches(task: Task) -> str | None:
    """Why a task can't have splines and converging cascades, as the end of a sentence; or None if it can."""
    if task.targets.classes is not None:
        return "for classes"
    if task.targets.loss != Squared():
        return "with any loss but the squared one"
    if task.data.processes.size > 1:
        return "with several processes"
    return None
