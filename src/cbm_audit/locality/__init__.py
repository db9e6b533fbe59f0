"""Audits from images: where a concept looks, and a repair that makes it look at its part. It needs no torch."""
