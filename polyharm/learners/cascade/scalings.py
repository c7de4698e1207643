"""The scalings that a fit on mini-batches may choose among."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import Array
from ...data.dataset import Dataset
from ...features import fit_scaling
from ...features.projection import principal_axes
from ...features.scaling import Scaling
from ..config import Config
from . import defaults


class Sample(NamedTuple):
    """Random training rows on the backend, which set-up is done on.

    Attributes:
        rows: (r, n).
        targets: (r, s), encoded.
    """

    rows: Array
    targets: Array

    @classmethod
    def of(cls, data: Dataset, dtype: str, generator: np.random.Generator) -> "Sample":
        """Up to 10,000 rows, and fewer if they are wide."""
        most_rows = int(np.clip(2**23 // data.X.shape[1], 500, 10_000))
        rows, y = data.sample(most_rows, generator)
        return cls(rows, data.backend.asarray(data.encode(y), dtype))


def candidate_scalings(config: Config, data: Dataset, sample: Sample, *, more_to_come: bool) -> list[Scaling]:
    """The scalings worth a pilot, the plainest first. `more_to_come` is whether later rows may differ from these."""
    backend, n_columns, scales = data.backend, sample.rows.shape[1], config.scaling != "none"
    if scales:
        scalings = _column_scalings(config, data, sample)
    else:
        scalings = [Scaling.linear(np.zeros(n_columns), np.ones(n_columns))]

    forced = config.projection is not None
    may_project = config.may_project and scales and not more_to_come
    if forced or (may_project and defaults.is_wide(data.total_rows(), n_columns)):
        centred, features = fit_scaling.centred(scalings[0], backend, sample.rows, config.dtype)
        size = config.projection or defaults.PROJECTED_WIDTH
        axes = principal_axes(backend, features, sample.targets, size, forced=forced)
        if axes is not None:
            return [replace(centred, mix=axes)]
    if not scales:
        return scalings
    return [fit_scaling.centred(scaling, backend, sample.rows, config.dtype)[0] for scaling in scalings]


def _column_scalings(config: Config, data: Dataset, sample: Sample) -> list[Scaling]:
    quantiles = fit_scaling.column_quantiles(data.backend, sample.rows)
    ranges = fit_scaling.real_ranges(*data.extremes(), sample.rows)
    plain = fit_scaling.robust_columns(quantiles, ranges)
    ramped = fit_scaling.with_ramps(plain, quantiles)
    if config.scaling == "robust" or not ramped.has_ramps:
        return [plain]
    return [ramped] if config.scaling == "ramps" else [plain, ramped]
