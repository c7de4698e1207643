"""A fitted model as one immutable value, which predicts and differentiates."""
