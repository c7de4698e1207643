"""The training loop, with its recovery, averaging and checkpoints."""
