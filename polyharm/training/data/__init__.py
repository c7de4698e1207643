"""Sources of batches: arrays and streams."""
