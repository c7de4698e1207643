"""Gaussian processes with a learned geometry, and splines of all the rows of a map."""

from .learner import Finish, Spline
from .patches import MapSpline

__all__ = ["Finish", "MapSpline", "Spline"]
