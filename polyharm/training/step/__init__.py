"""The parts of one step: its batch, the pass over it, and the linearised problem."""
