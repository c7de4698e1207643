"""Polyharmonic cascades: on mini-batches for noisy rows, and trained to convergence for clean ones."""
