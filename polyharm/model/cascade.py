"""A chain of packages, its outputs and their derivatives."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._checks import count, one_of
from ..backends import Array, Backend, get_backend
from ..backends.placement import admit, require_finite
from . import walk
from .chunking import Chunking
from .hessian import Hessians
from .initial import starting_values
from .input_rows import InputRows, dtype_name
from .jacobian import jacobian_of_chunk
from .kernel import Kernel
from .package import Package
from .stage import Stage


class Cascade:
    """A chain of packages with s outputs. It is immutable.

    Either there are s independent copies, each with one output, or one shared copy with s outputs.

    Args:
        packages: Packages on one backend, with one dtype and the same number of copies.

    Attributes:
        packages: The packages, as a tuple.
        backend: Where the values lie.
        dtype: "float32" or "float64".
        copies: s for independent copies, and 1 for a shared cascade.
    """

    def __init__(self, packages: Iterable[Package], *, _chunking: Chunking | None = None) -> None:
        self.packages = tuple(packages)
        if _chunking is None:  # otherwise the packages are shaped like those of a cascade that has been checked
            _check_chain(self.packages)
        self.stages = tuple(package.stage for package in self.packages)
        self.chunking = _chunking or Chunking.of(self.stages)
        last = self.packages[-1]
        self.backend, self.dtype, self.copies = last.backend, last.dtype, last.copies
        self._recast: Cascade | None = None

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The number of inputs, the hidden widths, and s."""
        return (*(package.n_inputs for package in self.packages), self.copies * self.packages[-1].n_outputs)

    @property
    def n_parameters(self) -> int:
        """The number of trainable values."""
        return self.copies * sum(n_out * k for n_out, k in self.chunking.shapes)

    @classmethod
    def from_widths(
        cls,
        widths: Sequence[int],
        *,
        outputs: str = "independent",
        kernel: Kernel = Kernel(),
        dtype: Any = "float32",
        seed: int | np.random.Generator | None = 0,
        backend: str | Backend | None = None,
    ) -> "Cascade":
        """A cascade on octahedra, with the paper's starting values.

        Args:
            widths: The number of inputs, the hidden widths, and the number of outputs s.
            outputs: "independent" for a copy of the cascade for each output, or "shared" for one.
            kernel: The kernel of every package.
            dtype: "float32" or "float64".
            seed: It gives the same values on every backend.
            backend: By default the chosen one.
        """
        widths = [count("A width", width) for width in widths]
        if len(widths) < 2:
            raise ValueError(f"widths is {widths}: give at least the numbers of inputs and outputs.")
        copies = 1
        if one_of("outputs", outputs, ("independent", "shared")) == "independent":
            copies, widths[-1] = widths[-1], 1
        dtype, backend = dtype_name(dtype), get_backend(backend)
        start = starting_values(widths, copies, kernel, np.random.default_rng(seed))
        return cls(Package(octahedron, values, dtype=dtype, backend=backend) for octahedron, values in start)

    def __repr__(self) -> str:
        return f"Cascade({list(self.widths)}, {self.outputs}, {self.dtype}, on {self.backend.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Cascade, (self.packages,)

    def __deepcopy__(self, memo: object) -> "Cascade":
        return self

    @property
    def outputs(self) -> str:
        """Either "independent" or "shared"."""
        return "independent" if self.copies == self.widths[-1] else "shared"

    @property
    def values(self) -> list[Array]:
        """A copy of each package's Y, of shape (copies, k, n_out), in the paper's coordinates."""
        reshape = self.backend.xp.reshape
        with self.backend.scope():
            return [reshape(package.values, (self.copies, -1, package.n_outputs)) for package in self.packages]

    def with_values(self, values: Sequence[Any]) -> "Cascade":
        """A cascade with these constellations and copies of new `values`."""
        if len(values) != len(self.packages):
            raise ValueError(f"There are {len(values)} arrays for {len(self.packages)} packages: give one each.")
        packages = [
            Package(old.constellation, new, dtype=self.dtype, backend=self.backend)
            for old, new in zip(self.packages, values, strict=True)
        ]
        for position, (old, new) in enumerate(zip(self.packages, packages, strict=True)):
            if old.weights.shape != new.weights.shape:
                shape = (old.copies, old.constellation.n_points, old.n_outputs)
                raise ValueError(f"values[{position}] has the wrong shape: give {shape}.")
        return Cascade(packages)

    def with_weights(self, weights: Iterable[Array]) -> "Cascade":
        """A cascade that takes over each package's weights, unchecked and uncopied. Internal."""
        packages = [
            Package(old.constellation, Stage(old.expansion, new, stacked=old.stage.stacked))
            for old, new in zip(self.packages, weights, strict=True)
        ]
        return Cascade(packages, _chunking=self.chunking)

    def to(self, backend: str | Backend) -> "Cascade":
        """This cascade on another backend."""
        return Cascade(package.to(backend) for package in self.packages)

    def astype(self, dtype: Any) -> "Cascade":
        """This cascade in "float32" or "float64"."""
        if dtype_name(dtype) == self.dtype:
            return self
        if self._recast is None:
            self._recast = Cascade(package.astype(dtype) for package in self.packages)
        return self._recast

    def rows(self, X: Any) -> InputRows:
        """X, checked as input for this cascade. Internal."""
        return InputRows(X, self.widths[0], self.backend, self.dtype)

    def __call__(self, X: Any, *, check_finite: bool = True) -> Array:
        """Outputs (r, s) for rows X (r, n), computed in chunks.

        With ``check_finite=False`` bad rows give NaN instead of an error, and a GPU is never
        synchronised for device input.
        """
        rows = self.rows(X)
        if rows.source.wants_gradient(X):
            raise ValueError(
                "X requires a gradient, and none would flow through this call. "
                "Use polyharm.nn.CascadeModule, or pass X.detach()."
            )
        return rows.apply(self.forward, self.chunking, check_finite=check_finite)

    def jacobian(self, X: Any, *, check_finite: bool = True) -> Array:
        """Derivatives of the outputs by the inputs, of shape (r, s, n)."""
        of_chunk = partial(jacobian_of_chunk, self.stages)
        return self.rows(X).apply(of_chunk, self.jacobian_chunking, check_finite=check_finite)

    def hessian(self, X: Any, *, check_finite: bool = True) -> Array:
        """Second derivatives of the outputs by the inputs, of shape (r, s, n, n).

        Towards a constellation's point they grow like the logarithm of the distance. They level off
        within 1e-6 of it, so they are finite everywhere.
        """
        return self.rows(X).apply(self.hessians.of_chunk, self.hessians.chunking, check_finite=check_finite)

    @cached_property
    def jacobian_chunking(self) -> Chunking:
        """The cut for first derivatives. Internal."""
        return Chunking.of(self.stages, walks_back=self.widths[-1])

    @cached_property
    def hessians(self) -> Hessians:
        """What second derivatives need. Internal."""
        with self.backend.scope():
            return Hessians(self.packages)

    def vjp(self, X: Any, *, check_finite: bool = True) -> tuple[Array, Callable[[Any], Array]]:
        """Outputs (r, s), and a function from a gradient by them (r, s) to the gradient by X (r, n).

        The function keeps each package's inputs and logarithms, so its memory grows with r.
        """
        rows = self.rows(X)
        traces: dict[int, walk.Trace] = {}

        def forward(span: slice) -> Array:
            return self.forward(rows.features_major(span, copy=True), traces.setdefault(span.start, []))

        def pullback(cotangent: Any) -> Array:
            cotangent = self.per_output(cotangent, rows.count, "cotangent")
            if check_finite:
                require_finite(cotangent, "cotangent")

            def backward(span: slice) -> Array:
                seed = self.by_copy(self.backend.asarray(cotangent[span, :], self.dtype))
                trace = list(traces[span.start])
                _, by_inputs = walk.backward(self.stages, trace, seed, to_inputs="summed", keep_factors=False)
                return by_inputs.mT

            return rows.join(backward, self.chunking, check_finite=check_finite)

        return rows.join(forward, self.chunking, check_finite=check_finite), pullback

    def per_output(self, data: Any, n_rows: int, name: str) -> Array:
        """`data`, checked to be (r, s), or (r,) if there is one output. Internal."""
        data, _ = admit(data, self.backend, name)
        shape, wanted = tuple(data.shape), (n_rows, self.widths[-1])
        if shape == (n_rows,) and self.widths[-1] == 1:
            return data[:, None]
        if shape != wanted:
            raise ValueError(
                f"{name} has shape {shape}: give {wanted}, a row for each row of X and a column for each output."
            )
        return data

    def by_copy(self, data: Array) -> Array:
        """(r, s) -> (copies, s / copies, r). Internal."""
        return self.backend.xp.reshape(data.mT, (self.copies, data.shape[1] // self.copies, data.shape[0]))

    def by_row(self, data: Array) -> Array:
        """(copies, s / copies, r) -> (r, s). Internal."""
        if self.copies == 1:
            return data[0, ...].mT
        return data[:, 0, :].mT

    def forward(self, x: Array, trace: walk.Trace | None = None) -> Array:
        """Inputs (n, r) -> outputs (r, s), with no checks, chunks or scope. Internal."""
        return self.by_row(walk.forward(self.stages, x, trace))


def _check_chain(packages: Sequence[Package]) -> None:
    """Raise unless each package can feed the next."""
    if not packages or not all(isinstance(package, Package) for package in packages):
        raise ValueError("A cascade needs one or more Packages. To build them, use Cascade.from_widths.")
    for position, (before, after) in enumerate(pairwise(packages)):
        for what, given, taken in [
            ("width", before.n_outputs, after.n_inputs),
            ("number of copies", before.copies, after.copies),
            ("dtype", before.dtype, after.dtype),
            ("backend", before.backend, after.backend),
        ]:
            if given != taken:
                raise ValueError(
                    f"Packages {position} and {position + 1} differ in {what} ({given} and {taken}): "
                    "make them the same."
                )
    last = packages[-1]
    if last.copies > 1 and last.n_outputs > 1:
        raise ValueError(
            f"There are {last.copies} copies with {last.n_outputs} outputs each. "
            "Give each copy one output, or use one copy."
        )
