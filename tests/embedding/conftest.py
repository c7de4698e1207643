"""Each compiled function runs once here, so optimising it would take most of the time."""

import jax

jax.config.update("jax_disable_most_optimizations", True)
