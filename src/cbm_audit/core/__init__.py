"""Types, errors, seeds and parallelism that every other layer uses."""
