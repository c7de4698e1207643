"""From a user's columns to the inputs of a term."""
