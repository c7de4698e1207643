"""A `CascadeModule` that release 0.3.0 pickled names its terms' classes by the modules that they were in then."""

import sys
from importlib import import_module
from types import ModuleType

from ..terms.soft_trees import SoftTrees

#: Each old name under this package, and the present one under polyharm.
_MOVED = {
    "features": "features",
    "features.columns": "features.columns",
    "features.columns.encoding": "features.columns.encoding",
    "features.scaling": "features.scaling",
    "predictor": "terms",
    "predictor.affine": "terms.affine",
    "predictor.output_map": "terms.output_map",
    "predictor.terms": "terms.terms",
}


class _OldCache:
    """Stands for a part of the trees' cache, which is dropped once it has been read."""

    def __init__(self, *_: object) -> None:
        pass


def register_old_names() -> None:
    """Let pickle import the old names."""
    for old, present in _MOVED.items():
        sys.modules[f"polyharm.estimators.{old}"] = import_module(f"polyharm.{present}")
    trees = sys.modules["polyharm.estimators.predictor.soft_trees"] = ModuleType("soft_trees")
    vars(trees).update(SoftTrees=SoftTrees, _Level=_OldCache, _Placed=_OldCache)
