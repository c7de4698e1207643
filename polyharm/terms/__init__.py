"""The smooth functions that a model sums, and the map from their sum to its outputs."""
