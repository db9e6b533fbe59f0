"""Fitting linear maps: projections and heads."""
