"""A checkpoint of format 1 as one of format 2.

Format 1 held a run's settings as the text that Python printed for them. That text is parsed here, and never run.
"""

import ast
import math
import re
from typing import Any

# "<function f>", "<bound method ...>" or "<built-in function f>", and "<package.Class object>".
_FUNCTION = re.compile(r"<(?:function|bound method|built-in) (?:[^<>]|<[^<>]*>)*>")
_OBJECT = re.compile(r"<(?:[\w.]|<locals>)*?(\w+) object>")
_LOCAL_PREFIX = re.compile(r"(?:[\w.]|<locals>)*<locals>\.")
# The classes whose printed form is known to list their attributes. A user's own may print anything.
_LOSSES = ("Squared", "SquaredHinge", "Huber", "KL", "CrossEntropy")
_SCHEDULES = ("RelativeAlpha", "ScheduledAlpha", "Constant", "RobbinsMonro")
_OWN_CLASSES = ("GaussNewton", "SGD", "EarlyStopping", "State", *_LOSSES, *_SCHEDULES)
_STREAM_EPOCH_STEPS = 100


def migrate(tree: dict[str, Any]) -> dict[str, Any]:
    """The format-2 tree of a format-1 checkpoint, which is left as it is."""
    fingerprint = tree["fingerprint"]
    optimizer, state = fingerprint["optimizer settings"]
    seed, average, dropout, recover, early_stopping = fingerprint["training settings"]
    settings = {
        "start": fingerprint["starting values"][0],
        "optimizer": _description(optimizer),
        "training": {
            "seed": seed,
            "average": bool(average),
            "dropout": dropout,
            "recover": bool(recover),
            "early_stopping": _description(early_stopping),
            "state": _description(state).get("attributes", {}) | {"ratios": []},
        },
        "data": [
            {"training": _source(training), "validation": _source(validation)}
            for training, validation in fingerprint["data or batches"]
        ],
    }
    new_progress = {
        "recoveries": 0,
        "average_start": 0,
        "idle_steps": 0,
        "running_loss": math.inf,
        "lowest_running_loss": math.inf,
    }
    return {
        "kind": "checkpoint",
        "settings": settings,
        "schedule": [],
        "state": tree["state"] | {"ratios": []},
        "progress": tree["progress"] | new_progress,
        "latest": tree["latest"],
        "average": tree["average"],
        "best": tree["best"],
        "fallback": None,
    }


def _source(fingerprint: list[Any] | None) -> dict[str, Any] | None:
    if fingerprint is None:
        return None
    if len(fingerprint) == 1:
        return {"data": fingerprint[0], "slopes": None, "steps": _STREAM_EPOCH_STEPS}
    data, batch_rows, sampler, settings = fingerprint
    return {"data": data, "slopes": None, "batch_rows": batch_rows, "sampler": sampler, "sampler_settings": settings}


def _description(printed: str) -> Any:
    """The description of a printed setting. What can't be read is described as {}, which any object agrees with."""
    text = _FUNCTION.sub("function()", printed)
    text = _OBJECT.sub(r"\1()", text)
    text = _LOCAL_PREFIX.sub("", text)
    try:
        return _described(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}


def _described(node: ast.expr) -> Any:
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    name = ast.unparse(node.func)
    if name.startswith("np."):  # a NumPy scalar, such as np.float64(0.5)
        return ast.literal_eval(node.args[0])
    if name == "function":
        return {"type": name}
    if name not in _OWN_CLASSES:
        return {}
    return {"type": name, "attributes": {keyword.arg: _described(keyword.value) for keyword in node.keywords}}
