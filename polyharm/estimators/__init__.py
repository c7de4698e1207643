"""Estimators with scikit-learn's conventions. Only this package imports scikit-learn."""

from .classifier import CascadeClassifier
from .regressor import CascadeRegressor
from .spline import PolyharmonicSpline

__all__ = ["CascadeClassifier", "CascadeRegressor", "PolyharmonicSpline"]
