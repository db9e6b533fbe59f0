"""Mending concepts: their labels, or their thresholds after a shift."""
