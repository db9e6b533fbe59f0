"""Image sets and their annotations."""
