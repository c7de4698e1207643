"""Splines through scattered points: exact ones, and blended patches for any number of points."""

from .exact import ExactSpline, fit_exact
from .kernels import KERNELS, RadialKernel
from .records import spline_from
from .spline import Spline

__all__ = ["KERNELS", "ExactSpline", "RadialKernel", "Spline", "fit_exact", "spline_from"]
