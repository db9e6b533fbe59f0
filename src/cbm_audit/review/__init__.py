"""Collecting true labels from a person."""
