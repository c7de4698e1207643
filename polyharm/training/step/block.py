"""J for a run of rows, held in factors, and the products that the factors make cheap."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product as all_pairs

from ...backends import Array, Backend
from ...model.walk import Factors

#: The factors of each package in turn.
Term = Sequence[Factors]


class Block:
    """The rows of J that a run of a batch's rows gives.

    A vector over its equations is (copies, 1, equations), with each row's equations side by side.

    Args:
        terms: J is their sum. Outputs have one term, and slopes two, by the product rule.
        equations_per_row: e. If it is above 1, there is one copy, a row's equations share its bases, and each
            sensitivity is (e, n_out, rows). The equations are then the outputs, so the last one is diagonal.
    """

    def __init__(self, backend: Backend, terms: Sequence[Term], equations_per_row: int = 1) -> None:
        self.backend = backend
        self.terms = terms
        self.equations_per_row = equations_per_row
        first = terms[0][0].sensitivity
        self.copies = first.shape[0] // equations_per_row
        self.n_rows = first.shape[-1]
        self.n_equations = self.n_rows * equations_per_row

    def mapped(self, function: Callable[[Array], Array]) -> "Block":
        """The block with a function applied to every factor."""
        terms = [[Factors(function(h), function(g)) for h, g in term] for term in self.terms]
        return Block(self.backend, terms, self.equations_per_row)

    def cut(self, rows: slice) -> "Block":
        """The block of some rows alone."""
        if rows.stop - rows.start == self.n_rows:
            return self
        return self.mapped(lambda factor: factor[..., rows])

    def apply(self, changes: Sequence[Array]) -> Array:
        """J ΔY, the left side of (21)."""
        product, sums = self.backend.product, self.backend.column_sums
        parts = (
            sums(product(change, h) * g) for term in self.terms for change, (h, g) in zip(changes, term, strict=True)
        )
        return self._side_by_side(add_up(parts))

    def apply_transposed(self, vector: Array) -> Iterator[Array]:
        """Jᵀ v (25), (31), one package at a time."""
        xp, product = self.backend.xp, self.backend.product
        if self.equations_per_row > 1:
            vector = xp.reshape(vector, (self.n_rows, self.equations_per_row)).mT[:, None, :]

        def share(factors: Factors) -> Array:
            weighted = factors.sensitivity * vector
            if self.equations_per_row > 1:
                weighted = xp.sum(weighted, axis=0, keepdims=True)
            return product(weighted, factors.basis.mT)

        for of_package in zip(*self.terms, strict=True):
            yield add_up(map(share, of_package))

    def diagonal(self) -> Array:
        """The diagonal of J Jᵀ."""
        dots = self.backend.column_dots
        parts = (dots(a.basis, b.basis) * dots(a.sensitivity, b.sensitivity) for a, b in _paired(self, self))
        return self._side_by_side(add_up(parts))

    def gram_with(self, other: "Block", first_gram: Array | None = None) -> Array:
        """J J_otherᵀ = Σ (H Hᵀ) ∘ (G Gᵀ) (29). `first_gram` is the first package's H Hᵀ, if that is at hand."""
        if self.equations_per_row > 1:
            return add_up(self._gram_of_outputs(a, b) for a, b in _paired(self, other))
        inner = self.backend.inner
        pairs = _paired(self, other)
        a, b = next(pairs)
        total = inner(a.sensitivity, b.sensitivity)
        total *= inner(a.basis, b.basis) if first_gram is None else first_gram
        for a, b in pairs:
            if a.sensitivity.shape[-2] == 1:
                total += inner(a.basis * a.sensitivity, b.basis * b.sensitivity)
            else:
                total = self.backend.add_product(total, inner(a.sensitivity, b.sensitivity), inner(a.basis, b.basis))
        return total

    def _gram_of_outputs(self, a: Factors, b: Factors) -> Array:
        """One package's (H Hᵀ) ∘ (G Gᵀ), with H Hᵀ formed once for all of a row's equations."""
        xp, inner, per_row = self.backend.xp, self.backend.inner, self.equations_per_row
        of_bases = xp.repeat(inner(a.basis, b.basis), per_row, axis=-1)
        of_sensitivities = inner(self._side_by_side(a.sensitivity), self._side_by_side(b.sensitivity))
        gram = xp.reshape(of_sensitivities, (self.n_rows, per_row, -1))
        gram *= xp.reshape(of_bases, (self.n_rows, 1, -1))
        return xp.reshape(gram, (1, self.n_equations, -1))

    def _side_by_side(self, stacked: Array) -> Array:
        """(e, m, rows) -> (1, m, equations). With one equation for a row, the first axis is the copies, and stays."""
        if self.equations_per_row == 1:
            return stacked
        xp = self.backend.xp
        return xp.reshape(xp.permute_dims(stacked, (1, 2, 0)), (1, stacked.shape[1], -1))


def _paired(left: Block, right: Block) -> Iterator[tuple[Factors, Factors]]:
    """Each package's factors, for every term of one block with every term of the other."""
    for left_term, right_term in all_pairs(left.terms, right.terms):
        yield from zip(left_term, right_term, strict=True)


def add_up(arrays: Iterable[Array]) -> Array:
    """The sum of new arrays, formed in the first."""
    remaining = iter(arrays)
    total = next(remaining)
    for array in remaining:
        total += array
    return total
