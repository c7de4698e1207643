"""Cascades as trees of plain values and host arrays, for files and for pickles."""

import copyreg
from typing import Any

import numpy as np

from ..backends import Backend
from ..errors import FileFormatError
from ..model.cascade import Cascade
from ..model.constellation import Constellation
from ..model.joined import Joined
from ..model.kernel import Kernel
from ..model.octahedron import Octahedron
from ..model.package import Package, host_arrays
from ..model.points import Points

Record = dict[str, Any]

#: The version of the records in a pickle. In a file, the container has the version.
PICKLE_VERSION = 1


def cascade_record(cascade: Cascade) -> list[Record]:
    """A record for each package. Weights are kept as they are, because rotating them to `values` would round them."""
    return [
        {"constellation": _constellation_record(package.constellation), **host_arrays(package)}
        for package in cascade.packages
    ]


def cascade_from(records: list[Record], backend: Backend) -> Cascade:
    """The inverse of `cascade_record`.

    Raises:
        ValueError: The records are damaged. Nothing much larger than their arrays has been allocated.
    """
    try:
        return Cascade([_package_from(record, backend) for record in records])
    except (KeyError, IndexError, TypeError, OverflowError) as error:
        raise ValueError(f"A cascade's record lacks an entry, or has one of the wrong kind ({error!r}).") from error


def _package_from(record: Record, backend: Backend) -> Package:
    constellation = _constellation_from(record["constellation"])
    weights = _checked_array(record, "weights", ("float32", "float64"), n_axes=3)
    arrays = {"weights": weights}
    # Without their coefficients, a small file's points could ask for a solve of any size.
    if not isinstance(constellation, Octahedron):
        arrays["coefficients"] = _checked_array(record, "coefficients", ("float64",), n_axes=3)
    return Package.from_host_arrays(constellation, arrays, backend)


def _checked_array(record: Record, name: str, dtypes: tuple[str, ...], n_axes: int) -> np.ndarray:
    array = record[name]
    if not isinstance(array, np.ndarray):
        raise ValueError(f"A package's {name} are a {type(array).__name__}, not an array.")
    if array.dtype.name not in dtypes or array.ndim != n_axes or array.size == 0:
        raise ValueError(
            f"A package's {name} are {array.dtype} of shape {array.shape}. "
            f"They must be {' or '.join(dtypes)}, with {n_axes} axes, none of them empty."
        )
    return array


def _constellation_record(constellation: Constellation) -> Record:
    kernel = {"b": constellation.kernel.b, "c": constellation.kernel.c}
    if isinstance(constellation, Octahedron):
        return {"kind": "octahedron", "kernel": kernel, "inputs": constellation.n_inputs}
    if isinstance(constellation, Points):
        return {"kind": "points", "kernel": kernel, "points": constellation.points, "sigma2": constellation.sigma2}
    if isinstance(constellation, Joined):
        _, points = constellation.parts
        return _constellation_record(points) | {"kind": "joined"}
    raise TypeError(f"A {type(constellation).__name__} can't be saved: only the built-in constellations can.")


def _constellation_from(record: Record) -> Constellation:
    kind = record["kind"]
    kernel = Kernel(record["kernel"]["b"], record["kernel"]["c"])
    if kind == "octahedron":
        return Octahedron(record["inputs"], kernel=kernel)
    if kind not in ("points", "joined"):
        raise ValueError(f"There is no constellation of the kind {kind!r}.")
    points = Points(_checked_array(record, "points", ("float64",), n_axes=2), record["sigma2"], kernel=kernel)
    return Joined(points) if kind == "joined" else points


# A pickle names only `unpickle` and its backend. The parts of a record are pickled in their turn, so
# those that were shared stay shared, and a constellation of the user's own is pickled in its own way.


def unpickle(version: int, record: Record) -> Cascade | Package | Constellation:
    """What a pickle's record stands for. Pickles name this function, so it must not move."""
    if version != PICKLE_VERSION:
        raise FileFormatError(
            f"This pickle has format version {version}, and this release reads {PICKLE_VERSION}. "
            "If it is newer, upgrade polyharm."
        )
    if record["kind"] == "cascade":
        return Cascade(record["packages"])
    if record["kind"] == "package":
        return Package.from_host_arrays(record["constellation"], record, record["backend"], record["stacked"])
    return _constellation_from(record)


def _pickle_cascade(cascade: Cascade) -> tuple[Any, ...]:
    return unpickle, (PICKLE_VERSION, {"kind": "cascade", "packages": list(cascade.packages)})


def _pickle_package(package: Package) -> tuple[Any, ...]:
    record = {
        "kind": "package",
        "constellation": package.constellation,
        "backend": package.backend,
        "stacked": package.stage.stacked,
        **host_arrays(package),
    }
    return unpickle, (PICKLE_VERSION, record)


def _pickle_constellation(constellation: Constellation) -> tuple[Any, ...]:
    return unpickle, (PICKLE_VERSION, _constellation_record(constellation))


# These match exact types. A subclass is pickled by the methods that it inherits.
copyreg.pickle(Cascade, _pickle_cascade)
copyreg.pickle(Package, _pickle_package)
copyreg.pickle(Octahedron, _pickle_constellation)
copyreg.pickle(Points, _pickle_constellation)
copyreg.pickle(Joined, _pickle_constellation)
