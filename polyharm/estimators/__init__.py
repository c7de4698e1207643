"""Estimators with scikit-learn's conventions."""

from .classifier import CascadeClassifier
from .regressor import CascadeRegressor
from .spline import PolyharmonicSpline

__all__ = ["CascadeClassifier", "CascadeRegressor", "PolyharmonicSpline"]
