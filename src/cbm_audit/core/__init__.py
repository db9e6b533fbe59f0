"""Errors, names, seeds and parallelism that every other layer uses."""
