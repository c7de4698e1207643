"""Fitting: functions from a configuration and rows to a `Fit`."""
