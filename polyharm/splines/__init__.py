"""Splines through scattered points: exact ones, and blended patches for any number of points."""

from .exact import ExactSpline
from .fitting import fit_exact, fit_spline
from .kernels import KERNELS, RadialKernel
from .patches import PatchSpline
from .records import spline_from
from .residuals import held_out_error
from .spline import Spline
from .tiles import in_compact_order

__all__ = [
    "KERNELS",
    "ExactSpline",
    "PatchSpline",
    "RadialKernel",
    "Spline",
    "fit_exact",
    "fit_spline",
    "held_out_error",
    "in_compact_order",
    "spline_from",
]
