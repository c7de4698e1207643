"""The former names of input_rows.py."""

from .input_rows import InputRows as Rows
from .input_rows import dtype_name, float_dtype

__all__ = ["Rows", "dtype_name", "float_dtype"]
