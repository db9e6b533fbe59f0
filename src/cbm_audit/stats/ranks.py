"""Ranks, of which an audit takes thousands."""

import numpy as np


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties sharing their mean: SciPy's `rankdata`, without the stable sort that takes most of its time."""
    order = np.argsort(values)
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    found = np.empty(len(values))
    found[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))[: len(values)]
    return found
