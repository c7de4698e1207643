"""`save` and `load`. docs/saving.md describes the format."""

import os
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from .backends import Backend, get_backend
from .errors import FileFormatError
from .model import Cascade
from .records.cascades import cascade_from, cascade_record
from .records.container import PathLike, read_tree, write_tree
from .training import SGD, Checkpoint, GaussNewton
from .training.losses import LOSSES
from .training.schedules import Constant, RelativeAlpha, RobbinsMonro, ScheduledAlpha


def _estimator_classes() -> dict[str, Any]:
    from . import estimators

    return {name: getattr(estimators, name) for name in estimators.__all__}


def _setting_classes() -> dict[str, Any]:
    """The only classes that a file can name, so that opening one runs no code of its choosing."""
    from .estimators.scaling import Scaling
    from .estimators.uncertainty import Uncertainty

    classes = [
        SGD,
        GaussNewton,
        Checkpoint,
        Constant,
        RobbinsMonro,
        RelativeAlpha,
        ScheduledAlpha,
        Scaling,
        Uncertainty,
    ]
    return {cls.__name__: cls for cls in (*classes, *LOSSES.values())}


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
    if not hasattr(model, "cascade_"):
        raise ValueError(f"This {kind} is not fitted: call fit before saving it.")
    parameters = model.get_params(deep=False)
    fitted = {
        name: value for name, value in vars(model).items() if name not in parameters and name != "_metadata_request"
    }
    del parameters["backend"]
    parts = {"parameters": parameters, "fitted": fitted}
    write_tree(
        path, {"kind": kind} | {part: {k: _encode(v) for k, v in items.items()} for part, items in parts.items()}
    )


def load(path: PathLike, backend: str | Backend | None = None) -> Any:
    """Read what `save` wrote, onto `backend` or the chosen one. A checkpoint gives its cascade so far.

    Raises:
        FileFormatError: The file is truncated, altered, foreign or from a newer release.
    """
    place, tree = get_backend(backend), read_tree(path)
    try:
        if tree["kind"] == "Cascade":
            return cascade_from(tree["packages"], place)
        if tree["kind"] == "checkpoint":
            return cascade_from(tree["best"] or tree["average"] or tree["latest"], place)
        parameters, fitted = (
            {k: _decode(v, place) for k, v in tree[part].items()} for part in ("parameters", "fitted")
        )
        model = _estimator_classes()[tree["kind"]](**parameters, backend=backend)
        vars(model).update(fitted)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise FileFormatError(f"{path} does not hold a model that this release knows ({error!r}).") from error
    return model


def _encode(value: Any) -> Any:
    """A setting as JSON values and numeric arrays. Anything else becomes {"type": ..., "value": ...}."""
    if value is None or isinstance(value, bool | int | float | str | np.number | np.bool_):
        return value
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return value
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        items = value.astype(str) if value.dtype.kind in "Mm" else value
        kind, value = "labels", [value.dtype.str, _encode(items.tolist())]
    elif isinstance(value, tuple):
        kind, value = "tuple", _encode(list(value))
    elif isinstance(value, dict):
        kind, value = "dict", [[_encode(key), _encode(item)] for key, item in value.items()]
    elif isinstance(value, np.random.RandomState):
        value = _encode(value.get_state())
    elif isinstance(value, Cascade):
        value = cascade_record(value)
    elif is_dataclass(value) and _setting_classes().get(kind) is type(value):
        value = {field.name: _encode(getattr(value, field.name)) for field in fields(value)}
    else:
        raise TypeError(f"The model holds a {kind}, which a file without code can't. Use joblib or pickle instead.")
    return {"type": kind, "value": value}


def _decode(item: Any, backend: Backend) -> Any:
    if isinstance(item, list):
        return [_decode(entry, backend) for entry in item]
    if not isinstance(item, dict):
        return item
    value = item["value"]
    match item["type"]:
        case "labels":
            return np.array(value[1], dtype=value[0])
        case "tuple":
            return tuple(_decode(value, backend))
        case "dict":
            return dict(_decode(value, backend))
        case "RandomState":
            random_state = np.random.RandomState()
            random_state.set_state(_decode(value, backend))
            return random_state
        case "Cascade":
            return cascade_from(value, backend)
        case kind:
            return _setting_classes()[kind](**{name: _decode(entry, backend) for name, entry in value.items()})
