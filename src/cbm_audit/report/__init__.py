"""Figures and HTML, drawn from saved results."""
