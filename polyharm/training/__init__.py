"""How a cascade learns."""

from .batch_size import suggest_batch_size
from .checkpoint import Checkpoint
from .clustering import cluster_labels, representatives
from .gauss_newton import GaussNewton
from .optimizer import Report, State
from .result import Result
from .sgd import SGD
from .slopes import Slopes
from .train import train
from .warm_start import warm_start

__all__ = [
    "SGD",
    "Checkpoint",
    "GaussNewton",
    "Report",
    "Result",
    "Slopes",
    "State",
    "cluster_labels",
    "representatives",
    "suggest_batch_size",
    "train",
    "warm_start",
]
