"""A name that pickles of format 1 refer to."""


class Uncertainty:
    """Holds a pickled deviation's fields until `records.migrations` reads them."""
