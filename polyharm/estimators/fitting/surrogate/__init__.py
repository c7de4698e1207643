"""Fits to full precision: an exact spline, on top of a trend and of cascades that are trained to convergence."""
