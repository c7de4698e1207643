"""A trial's held-out errors at any smoothing, and the one test of which setting does clearly better.

It works on the host, where the samples are: the matrices are small, and a GPU is slow at stacks of eigenproblems.
"""

import numpy as np

from ..backends import get_backend
from .basis import Basis
from .clusters import members_by_size
from .kernels import RadialKernel
from .samples import STRAY
from .solving import standardised
from .system import LEAST_PRECISION, System
from .trials import Trial

#: The one smoothing that is factorised, and the least that survives rounding, beside the kernel matrix's entries.
_REFERENCE, _LEAST = 1e-6, 1e-13
#: A smoothing does nothing unless it takes this share off some component of the values.
_LEAST_DAMPING = 0.05
#: A neighbourhood can't judge a smoothing that leaves it fewer degrees of freedom than this.
_LEAST_FREEDOM = 6
_STRIDE = 4
#: Squared errors count less and less above this many times that of the worst tenth.
_WILD = 10.0
#: A clear gain is this share of the loss, and so many standard errors. Fewer will do to smooth noisy values further.
_LEAST_GAIN, _EVIDENCE, _FURTHER_EVIDENCE = 0.05, 1.5, 0.5


class SmoothingPath:
    """What `LeftOutGroups` gives for one smoothing, for all of them, from an eigendecomposition of each neighbourhood.

    Let G be the projected inverse at smoothing s₀, scaled by the samples' own smoothing, with eigenvalues g. At
    smoothing s it has the same eigenvectors, and eigenvalues g / (1 + (s − s₀) g).

    Attributes:
        largest: The most smoothing that these neighbourhoods can judge.
    """

    def __init__(self, trial: Trial, kernel: RadialKernel, degree: int) -> None:
        numpy, members = get_backend("numpy"), trial.members
        self.trial, self.kernel, self.degree = trial, kernel, degree
        samples = trial.samples._replace(values=standardised(trial.samples.values))
        points, values, relative = samples.stacked(members, numpy)
        basis = Basis(points, kernel, max(degree, kernel.least_degree), numpy)
        self._sizes = np.median(basis.magnitudes / relative, axis=1, keepdims=True)
        roots = np.sqrt(relative)
        inverse = System(basis, _REFERENCE * self._sizes * relative).projected_inverse() * roots * roots.mT
        inverse[~np.isfinite(inverse)] = 0.0  # a neighbourhood that float64 can't solve gets no say
        decompositions = numpy.map(np.linalg.eigh, list(inverse), cost=10.0 * members.shape[1] ** 3)
        eigenvalues, self._vectors = (np.stack(part) for part in zip(*decompositions, strict=True))
        # The tail's eigenvalues are 0 but for rounding.
        self._eigenvalues = eigenvalues[..., None] * (eigenvalues[..., None] * self._sizes > 1e-6)
        self._rotated = self._vectors.mT @ (values / roots)
        # A stray point's error is huge whatever the smoothing.
        self._is_stray = np.linalg.norm(points - basis.frame.centre, axis=-1) > STRAY * basis.frame.unit[..., 0]

        self.largest = 10.0 * members.size * float(self._sizes.max())
        self._least = _LEAST_DAMPING / max(self._at(0.0).max(), 1 / self.largest)
        if not trial.is_whole:
            ranked = np.sort(np.where(self._eigenvalues > 0, self._eigenvalues, np.inf), axis=1)
            self.largest = 1 / float(np.quantile(ranked[:, _LEAST_FREEDOM], 0.25, method="lower"))

    def _at(self, smoothing: float) -> np.ndarray:
        """The eigenvalues (c, m, 1) at a factor on the samples' smoothing."""
        return self._eigenvalues / np.abs(1.0 + (smoothing + (_LEAST - _REFERENCE) * self._sizes) * self._eigenvalues)

    def squared_errors(self, groups: np.ndarray, smoothings: np.ndarray) -> np.ndarray:
        """(t, c, inner), with `groups` (c, m) held out: weighted, summed over the outputs, and NaN for none."""
        count = groups.shape[1]
        eigenvalues = np.concat([self._at(each) for each in smoothings], axis=-1)
        coefficients = [np.concat(self._vectors @ (each[..., None] * self._rotated)) for each in eigenvalues.T.mT]
        squares = np.full((len(smoothings), groups.size), np.nan)
        for members in members_by_size(groups):
            members = members[(members % count < self.trial.inner).any(axis=1)]
            owners, vectors = members[:, 0] // count, self._vectors.reshape(-1, count)[members]
            # What the tail leaves free of a group is singular if the tail can't do without it.
            free = (vectors * (self._eigenvalues > 0).mT[owners]) @ vectors.mT
            is_spare = np.linalg.eigvalsh(free)[:, 0] > LEAST_PRECISION
            members, owners, vectors = members[is_spare], owners[is_spare], vectors[is_spare]
            steadying = 1 + 1e-14 * np.eye(members.shape[1])  # twins can make a block singular in float64
            for turn, radial in enumerate(coefficients):
                blocks = (vectors * eigenvalues[owners, None, :, turn]) @ vectors.mT
                squares[turn, members] = np.sum(np.linalg.solve(blocks * steadying, radial[members]) ** 2, axis=-1)
        return np.where(self._is_stray, np.nan, squares.reshape(-1, *groups.shape))[..., : self.trial.inner]

    def raised(self, start: float, is_alone: bool) -> float:
        """A smoothing above `start` that is clearly better, with samples held out alone or in groups, or `start`."""
        groups, lowest = self.trial.members if is_alone else self.trial.groups, max(start, self._least)
        ladder = lowest * 2 ** np.arange(1, np.log2(self.largest / lowest + 1))
        # The errors change smoothly, so every few rungs are tried first, and then those beside the best.
        rungs = np.arange(len(ladder))
        coarse = rungs[::-_STRIDE]
        squares = self.squared_errors(groups, np.r_[start, ladder[coarse]])
        best = np.r_[-1, coarse][np.argmin(_losses(squares)[0].sum(axis=1))]
        fine = np.setdiff1d(rungs[np.abs(rungs - best) < _STRIDE], coarse)
        if len(fine):
            squares = np.concat([squares, self.squared_errors(groups, ladder[fine])])
        evidence = _FURTHER_EVIDENCE if start > 0 else _EVIDENCE
        return float(np.r_[start, ladder[coarse], ladder[fine]][clear_winner(squares, groups, evidence)])

    def beats_the_tail(self, smoothing: float, groups: np.ndarray) -> bool:
        """Whether held-out groups are predicted better than by the tail alone. Only a whole trial can tell."""
        squares = self.squared_errors(groups, np.array([self.largest, smoothing]))
        return clear_winner(squares, groups, _FURTHER_EVIDENCE) == 1


def clear_winner(squared_errors: np.ndarray, groups: np.ndarray, evidence: float = _EVIDENCE) -> int:
    """Of settings with squared errors (t, c, inner): the best if it is clearly better than the first, or else 0."""
    losses, known = _losses(squared_errors)
    if not known.any():
        return 0
    best = int(np.argmin(losses.sum(axis=1)))
    # A group's errors go together, so it counts once as evidence.
    _, numbers = np.unique(groups[:, : known.shape[1]][known], return_inverse=True)
    gains = np.bincount(numbers, losses[0] - losses[best])
    chance = evidence * np.sqrt(len(gains)) * gains.std()
    return best if gains.sum() > max(chance, _LEAST_GAIN * losses[0].sum()) else 0


def _losses(squared_errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The losses (t, any) at the samples where every setting has an error, and a mask (c, inner) of those."""
    known = np.isfinite(squared_errors).all(axis=0)
    squares = squared_errors[:, known] + 1e-20  # rounding is a tie
    if not known.any():
        return squares, known
    # A wild error counts only by its logarithm, so that one bad station can't choose for all the others.
    return np.log1p(squares / (_WILD * np.quantile(squares, 0.9, axis=1).min())), known
