"""A name that pickles of format 1 refer to."""


class Scaling:
    """Holds a pickled scaling's fields until `records.migrations` reads them."""
