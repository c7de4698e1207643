"""The polyharmonic cascade."""
from .backends import *
from .model import *
from .training.gauss_newton import GaussNewton
__version__ = "0.1.0"
