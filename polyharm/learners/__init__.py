"""The ways of fitting. Each offers candidates, and knows nothing of the others."""
