"""Checks of a model's derivatives and of a step's optimality, for your own property tests.

Each raises AssertionError if the property fails. They take any backend, and are meant for a few rows at a time.
"""

from .closeness import TOLERANCE, assert_close
from .input_derivatives import check_input_derivatives
from .steps import check_optimality, check_value_derivatives, value_jacobian

__all__ = [
    "TOLERANCE",
    "assert_close",
    "check_input_derivatives",
    "check_optimality",
    "check_value_derivatives",
    "value_jacobian",
]
