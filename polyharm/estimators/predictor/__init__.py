"""The immutable value that a fit produces."""
