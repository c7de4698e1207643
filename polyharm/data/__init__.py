"""Reads and checks what users give: features, labels, targets and weights, and splits their rows."""
