"""Stores, tables, arrays and images on disk."""
