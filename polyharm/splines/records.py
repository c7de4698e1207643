"""Splines from their records."""

from typing import Any

import numpy as np

from .._checks import count, one_of, positive
from ..backends import Backend
from .deviation import Noise
from .exact import ExactSpline
from .groups import PatchGroup
from .kernels import kernel_named
from .patches import PatchSpline
from .samples import Samples
from .spline import Spline
from .tail import tail_size
from .tree import Tree

_NUMBERS = "miss", "noise_smoothing"


class _Arrays:
    """Reads a record's arrays, and holds those that share a letter of their shapes to one size."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        self.sizes: dict[str, int] = {}

    def read(self, name: str, shape: str, dtype: type = np.float64) -> np.ndarray:
        array = self._record.get(name)
        if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape) or array.size == 0:
            raise ValueError(f"The spline's {name} must be a {np.dtype(dtype)} array with {len(shape)} axes.")
        expected = tuple(self.sizes.setdefault(letter, size) for letter, size in zip(shape, array.shape, strict=True))
        if array.shape != expected:
            raise ValueError(f"The spline's {name} has shape {array.shape}, where its other arrays need {expected}.")
        if not np.isfinite(array).all():
            raise ValueError(f"The spline's {name} has NaN or infinity.")
        return array


def spline_from(record: dict[str, Any], backend: Backend) -> Spline:
    """The inverse of `Spline.record`. It raises ValueError if the record is inconsistent."""
    kind = one_of("The spline's kind", record.get("kind"), [ExactSpline.kind, PatchSpline.kind])
    kernel = kernel_named(record.get("kernel", ""))
    degree = count("The spline's degree", record.get("degree"), least=-1)
    miss, smoothing = (positive(f"The spline's {name}", record.get(name), or_zero=True) for name in _NUMBERS)
    arrays = _Arrays(record)
    samples = Samples(arrays.read("points", "kn"), arrays.read("values", "ks"), arrays.read("smoothing", "k"))
    noise = Noise(arrays.read("noise_scatter", "s"), smoothing)
    common = samples, arrays.read("metric", "n"), kernel, degree, miss, noise, backend
    if kind == ExactSpline.kind:
        arrays.sizes["q"] = tail_size(arrays.sizes["n"], degree)
        return ExactSpline(*common, arrays.read("radial", "ks"), arrays.read("tail", "qs"))

    if not isinstance(record.get("groups"), list):
        raise ValueError("The spline's groups must be a list.")
    groups = tuple(_group_from(group, arrays.sizes) for group in record["groups"])
    coarse = record.get("coarse") and _group_from(record["coarse"], arrays.sizes | {"p": 1})
    return PatchSpline(*common, _tree_from(arrays, sum(len(group.members) for group in groups)), groups, coarse)


def _group_from(record: dict[str, Any], sizes: dict[str, int]) -> PatchGroup:
    degree = count("A patch's degree", record.get("degree"), least=-1)
    arrays = _Arrays(record)
    arrays.sizes = sizes | {"q": tail_size(sizes["n"], degree), "1": 1}
    members = arrays.read("members", "pm", np.int32)
    if members.min() < 0 or members.max() >= sizes["k"]:
        raise ValueError("The spline's members are not among its points.")
    frames = arrays.read("centres", "p1n"), arrays.read("units", "p11")
    return PatchGroup(degree, members, *frames, arrays.read("radial", "pms"), arrays.read("tail", "pqs"))


def _tree_from(arrays: _Arrays, patches: int) -> Tree:
    """A tree that every row can go down: each node has one parent, before it, and each patch has one leaf."""
    corners = arrays.read("low", "tn"), arrays.read("high", "tn")
    links = arrays.read("axis", "t", np.int64), arrays.read("target", "t", np.int64)
    tree = Tree(*corners, *links, arrays.read("overlap", "t"))
    inner = np.flatnonzero(tree.axis >= 0)
    children = np.concat([tree.target[inner], tree.target[inner] + 1])
    sound = (
        np.array_equal(np.sort(children), np.arange(1, arrays.sizes["t"]))
        and np.array_equal(tree.target[tree.leaves()], np.arange(patches))
        and np.all(tree.target[inner] > inner)
        and np.all((tree.axis >= -1) & (tree.axis < arrays.sizes["n"]))
        and np.all(tree.low < tree.high)
        and np.all(tree.overlap[tree.axis < 0] > 0)
    )
    if not sound:
        raise ValueError("The spline's low, high, axis, target and overlap don't form a tree of its patches.")
    return tree
