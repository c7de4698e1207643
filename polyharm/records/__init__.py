"""Versioned records: models as trees of plain values and arrays, and the files that hold them."""
