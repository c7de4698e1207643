"""What the replacements for CUDA's libraries share."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np

from .counters import count_launch

#: The dtypes for CUDA's type codes, and for the letters that start a routine's name.
DTYPE_OF_CODE = {0: np.float32, 1: np.float64}
DTYPE_OF_LETTER = {"s": np.float32, "d": np.float64}


def as_launch(name, function):
    """`function`, counted as one launch, and as silent about NaN as a GPU is."""

    def launch(*arguments, **keywords):
        count_launch(name)
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)

    launch.__name__ = name
    return launch


def in_both_precisions(routines):
    """From {"potrf": f}, {"spotrf": ..., "dpotrf": ...}, which call f with the dtype first."""
    return {
        letter + name: as_launch(name, partial(function, dtype))
        for name, function in routines.items()
        for letter, dtype in DTYPE_OF_LETTER.items()
    }


def provide_module(name, members):
    """Make `name` import as a module with these members, in place of the one that needs a GPU."""
    module = ModuleType(name)
    vars(module).update(members)
    sys.modules[name] = module
    package, _, attribute = name.rpartition(".")
    setattr(import_module(package), attribute, module)
