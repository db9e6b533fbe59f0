"""Concept projections and heads, and the ways to fit them."""
