"""Estimators, from format 1, which was their attributes by name, to format 2's record of a fit."""

from typing import Any

from ..cascades import cascade_record

_FITTED = (
    "cascade_",
    "scaling_",
    "output_scale_",
    "output_offset_",
    "classes_",
    "settings_",
    "history_",
    "n_iter_",
    "n_features_in_",
    "feature_names_in_",
    "smoothing_",
    "_amplitude",
    "_flat",
    "_latest",
    "_output_dtype",
    "_split_seed",
    "_steps",
    "_uncertainty",
)


def migrate_file(tree: dict[str, Any]) -> dict[str, Any]:
    """A saved estimator's tree in format 2."""
    parameters = {name: _retagged(value) for name, value in tree["parameters"].items()}
    fitted = {name: _retagged(value) for name, value in tree["fitted"].items()}
    return {"kind": tree["kind"], "parameters": parameters, "fit": _fit_record(fitted)}


def migrate_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled estimator's state in format 2. Parameters and the user's own attributes stay as they are."""
    fitted = {name: state[name] for name in _FITTED if state.get(name) is not None}
    for name in {"cascade_", "_latest"} & fitted.keys():
        fitted[name] = cascade_record(fitted[name])
    for name in {"scaling_", "_uncertainty"} & fitted.keys():
        fitted[name] = vars(fitted[name])
    rest = {name: value for name, value in state.items() if name not in _FITTED}
    return rest | {"$fit": {"version": 2, "backend": state["cascade_"].backend, "record": _fit_record(fitted)}}


def _retagged(item: Any) -> Any:
    """A value of format 1, in which every dict was {"type", "value"}, as format 2 writes it."""
    if isinstance(item, list):
        return [_retagged(entry) for entry in item]
    if not isinstance(item, dict):
        return item
    kind, value = item["type"], item["value"]
    if kind == "Cascade":
        return value
    if not isinstance(value, dict):
        return {"$type": kind, "value": _retagged(value)}
    fields = {name: _retagged(entry) for name, entry in value.items()}
    if kind in ("Scaling", "Uncertainty"):
        return fields
    return {"$type": kind, "value": fields}


def _fit_record(fitted: dict[str, Any]) -> dict[str, Any]:
    deviation: dict[str, Any] | None
    report: dict[str, Any]
    if "_amplitude" in fitted:  # a spline
        deviation = {"kind": "package", "amplitude": fitted["_amplitude"]}
        report = {"settings": {"smoothing": fitted["smoothing_"]}, "history": [], "progress": None}
    else:
        laplace = fitted.get("_uncertainty")
        deviation = laplace and {"kind": "laplace", "term": 0, "box": None, **laplace}
        progress = {"latest": fitted.get("_latest"), "steps": fitted["_steps"], "split_seed": fitted["_split_seed"]}
        progress |= {"trains_last_term": True, "fits": 1, "seen": None, "wishes": None, "stream": None}
        report = {"settings": fitted["settings_"], "history": fitted["history_"], "progress": progress}
    columns = {"count": fitted["n_features_in_"], "names": fitted.get("feature_names_in_")}
    predictor: dict[str, Any] = {
        "columns": columns | {"kinds": [], "encoding": None},
        "terms": [{"kind": "cascade", "scaling": fitted["scaling_"], "function": fitted["cascade_"], "mix": None}],
        "output_map": {
            "scale": fitted["output_scale_"],
            "offset": fitted["output_offset_"],
            "flat": fitted["_flat"],
            "dtype": fitted["_output_dtype"],
        },
        "deviation": deviation,
        "error_shape": None,
        "classes": fitted.get("classes_"),
    }
    return {"predictor": predictor, "importances": None, **report}
