"""Going on from a fitted model: warm starts and `partial_fit`."""
