"""The default fit: it runs the learners while they show promise, and blends what they offer."""
