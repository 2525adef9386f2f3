"""Events that start runs: the one queue, and the sources that feed it."""
