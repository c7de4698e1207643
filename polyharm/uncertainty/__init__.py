"""Turns outputs into probabilities and deviations."""
