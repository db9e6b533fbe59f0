"""A classifier's (n, C) outputs: logits or probabilities, with a single column for the second of two classes."""

import numpy as np
from scipy.special import logsumexp

MOST_CLASSES_RANKED = 250  # with more, no class is set against all others, which takes a pass over the rows each
_SMALLEST = 1e-12


def are_probabilities(outputs: np.ndarray) -> bool:
    known = outputs[~np.isnan(outputs).any(axis=1)]
    add_up = known.shape[1] == 1 or np.allclose(known.sum(axis=1), 1, atol=0.02)
    return bool(((known >= 0) & (known <= 1)).all() and add_up)


def as_logits(outputs: np.ndarray, *, from_probabilities: bool = False) -> np.ndarray:
    """Return a logit for each class, also where there was a single column."""
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs if from_probabilities else np.zeros_like(outputs), outputs])
    return np.log(np.maximum(outputs, _SMALLEST)) if from_probabilities else outputs


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Return each class's log-odds against all others. Unlike probabilities, they don't tie at 1."""
    logits = as_logits(logits).astype(float)
    is_top = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    total, rest = (logsumexp(part, axis=1, keepdims=True) for part in (logits, np.where(is_top, -np.inf, logits)))
    return logits - np.where(is_top, rest, total + np.log1p(-np.where(is_top, 0, np.exp(logits - total))))
