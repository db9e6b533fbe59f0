"""Which images to show for a concept."""

import numpy as np


def highest(scores: np.ndarray, count: int) -> list[int]:
    return [int(row) for row in np.argsort(-scores, kind="stable")[:count] if not np.isnan(scores[row])]


def most_wrong(scores: np.ndarray, labels: np.ndarray, truth: np.ndarray, count: int) -> list[tuple[int, str]]:
    """The surest false alarms and the surest misses, in turn."""
    alarms = highest(np.where((labels == 1) & (truth == 0), scores, np.nan), count)
    misses = highest(np.where((labels == 0) & (truth == 1), -scores, np.nan), count)
    ranked = sorted(
        [(i, row, note) for rows, note in ((alarms, "false alarm"), (misses, "missed")) for i, row in enumerate(rows)]
    )
    return [(row, note) for _, row, note in ranked[:count]]
