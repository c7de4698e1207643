"""Cascades and estimators in files."""

from typing import Any

from ..backends import Backend, get_backend
from ..model import Cascade
from ..records.cascades import cascade_from, cascade_record
from ..records.container import PathLike, blaming, read_tree, write_tree
from ..records.migrations import migrate_fit
from .values import decode, encode


def _estimator_classes() -> dict[str, Any]:
    from .. import estimators  # it loads scikit-learn, which a bare cascade doesn't need

    return {name: getattr(estimators, name) for name in estimators.__all__}


def save(model: Any, path: PathLike) -> None:
    """Write a cascade or a fitted estimator to one safetensors file. A failed save leaves the old file whole."""
    if isinstance(model, Cascade):
        write_tree(path, {"kind": "Cascade", "packages": cascade_record(model)})
        return
    kind = type(model).__name__
    if _estimator_classes().get(kind) is not type(model):
        raise TypeError(
            f"save(model, path) takes a Cascade or one of polyharm's estimators, not a {kind}. Use joblib for that."
        )
    if not hasattr(model, "fit_"):
        raise ValueError(f"This {kind} is not fitted: call fit before saving it.")
    parameters = model.get_params(deep=False)
    del parameters["backend"]
    write_tree(path, {"kind": kind, "parameters": encode(parameters), "fit": encode(model.fit_.record())})


def load(path: PathLike, backend: str | Backend | None = None) -> Any:
    """Read what `save` wrote, onto `backend` or the chosen one. A checkpoint gives its cascade so far.

    Raises:
        FileFormatError: The file is truncated, altered, foreign or from a newer release.
    """
    place = get_backend(backend)
    tree = read_tree(path)
    with blaming(path):
        if tree["kind"] == "Cascade":
            return cascade_from(tree["packages"], place)
        if tree["kind"] == "checkpoint":
            return cascade_from(tree["best"] or tree["average"] or tree["latest"], place)
        return _estimator_from(tree, backend, place)


def _estimator_from(tree: dict[str, Any], backend_parameter: str | Backend | None, place: Backend) -> Any:
    from ..estimators.fit import Fit

    model = _estimator_classes()[tree["kind"]](**decode(tree["parameters"]), backend=backend_parameter)
    model.fit_ = Fit.from_record(migrate_fit(decode(tree["fit"]), tree["version"]), place)
    return model
