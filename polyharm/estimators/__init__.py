"""Estimators with scikit-learn's conventions."""

from .classifier import CascadeClassifier
from .moved import register_old_names
from .regressor import CascadeRegressor
from .spline import PolyharmonicSpline

__all__ = ["CascadeClassifier", "CascadeRegressor", "PolyharmonicSpline"]

register_old_names()
