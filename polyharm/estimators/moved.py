"""A `CascadeModule` that release 0.3.0 pickled names its terms' classes by the modules that they were in then."""

import sys
from importlib import import_module

#: Each old name under this package, and the present one under polyharm.
_MOVED = {
    "features": "features",
    "features.columns": "features.columns",
    "features.columns.encoding": "features.columns.encoding",
    "features.scaling": "features.scaling",
    "predictor": "terms",
    "predictor.affine": "terms.affine",
    "predictor.output_map": "terms.output_map",
    "predictor.soft_trees": "terms.soft_trees",
    "predictor.terms": "terms.terms",
}


def register_old_names() -> None:
    """Let pickle import the old names."""
    for old, present in _MOVED.items():
        sys.modules[f"polyharm.estimators.{old}"] = import_module(f"polyharm.{present}")
