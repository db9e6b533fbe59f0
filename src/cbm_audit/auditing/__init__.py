"""The per-concept audit and the repairs."""
