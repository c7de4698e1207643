"""From a user's table to the matrix that terms see, in two steps.

First each cell becomes one number, its *value*: the number itself, a date's seconds, a category's position among its
levels, or NaN for a gap. Then an `Encoding` turns values (r, count) into the finite *matrix* (r, width), which has
indicators for levels and gaps, a date's weekday and so on. The second step runs on any backend, a chunk at a time.
"""

from .columns import Columns
from .derivatives import by_own_columns, with_gaps
from .encoding import EncodedRows
from .learning import learn_columns
from .table import Matrix, open_table

__all__ = ["Columns", "EncodedRows", "Matrix", "by_own_columns", "learn_columns", "open_table", "with_gaps"]
