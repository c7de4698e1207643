"""Models as trees of plain values and host arrays, for files."""

from typing import Any

from ..backends import Backend
from ..model.cascade import Cascade
from ..model.constellation import Constellation
from ..model.joined import Joined
from ..model.kernel import Kernel
from ..model.octahedron import Octahedron
from ..model.package import Package, host_arrays
from ..model.points import Points


def _constellation_record(constellation: Constellation) -> dict[str, Any]:
    kernel = {"b": constellation.kernel.b, "c": constellation.kernel.c}
    if isinstance(constellation, Octahedron):
        return {"kind": "octahedron", "kernel": kernel, "inputs": constellation.n_inputs}
    if isinstance(constellation, Points):
        return {"kind": "points", "kernel": kernel, "points": constellation.points, "sigma2": constellation.sigma2}
    if isinstance(constellation, Joined):
        return _constellation_record(constellation.parts[1]) | {"kind": "joined"}
    raise TypeError(f"A {type(constellation).__name__} can't be saved: only the built-in constellations can.")


def _constellation_from(record: dict[str, Any]) -> Constellation:
    kernel = Kernel(**record["kernel"])
    if record["kind"] == "octahedron":
        return Octahedron(record["inputs"], kernel=kernel)
    points = Points(record["points"], record["sigma2"], kernel=kernel)
    return Joined(points) if record["kind"] == "joined" else points


def cascade_record(cascade: Cascade) -> list[dict[str, Any]]:
    """A record for each package. Weights are kept as they are, because rotating them to `values` would round them."""
    return [{"constellation": _constellation_record(p.constellation), **host_arrays(p)} for p in cascade.packages]


def cascade_from(records: list[dict[str, Any]], backend: Backend) -> Cascade:
    """The inverse of `cascade_record`."""
    return Cascade(Package.from_host_arrays(_constellation_from(r["constellation"]), r, backend) for r in records)
