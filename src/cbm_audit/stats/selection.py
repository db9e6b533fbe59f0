"""Whether the rows on which a score is compared with true labels were picked by that score.

The labelled rows' ranks get the Wilcoxon and Ansari-Bradley tests, at 1% over all concepts. Where over 5% of the scores
are missing, there are also tests for a link with the label, and for a range that was cut out of the values.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from cbm_audit.core.groups import Groups
from cbm_audit.stats.ranks import ranks

_EDGE_ROWS = 10
_SHARP_GAP = 20  # times the spacing beside it. Among draws from a smooth density, the largest is about log(n) times.


@dataclass(frozen=True)
class Picking:
    p_value: float = np.nan
    spread: float = np.nan  # the variance of the chosen rows' ranks, over that of all rows


def _p_value(values: np.ndarray, chosen: np.ndarray, groups: Groups) -> float:
    """Of the chosen rows' mean, if rows or whole groups had been drawn at random without replacement."""
    centred, share = values - values.mean(), chosen.mean()
    squares = (centred**2).sum()
    if groups is not None:
        squares = max(squares, (np.bincount(groups, centred) ** 2).sum())
    if squares < 1e-12:
        return 1.0
    return float(2 * ndtr(-abs(centred[chosen].sum()) / np.sqrt(squares * share * (1 - share))))


def picking(values: np.ndarray, chosen: np.ndarray, groups: Groups = None) -> Picking:
    """Tests whether the rows of an (N,) mask are a random sample of the (N,) values.

    With u the rank over N, it compares the means of u (Wilcoxon) and of |u - 1/2| (Ansari and Bradley).
    """
    if not 0 < chosen.sum() < len(chosen) or np.ptp(values) == 0:
        return Picking()
    places = (ranks(values) - 0.5) / len(values)
    smallest = min(_p_value(part, chosen, groups) for part in (places, np.abs(places - 0.5)))
    return Picking(min(2 * smallest, 1), float(places[chosen].var() / places.var()))


def has_sharp_gap(scores: np.ndarray) -> bool:
    """Whether a range of values has been cut out of the (n,) scores. Two natural modes thin out towards their gap."""
    spacings = np.diff(np.unique(scores))
    if len(spacings) <= 2 * _EDGE_ROWS:
        return False
    windows = sliding_window_view(spacings, 2 * _EDGE_ROWS + 1)
    beside = np.maximum(windows[:, :_EDGE_ROWS].mean(axis=1), windows[:, -_EDGE_ROWS:].mean(axis=1))
    return bool((windows[:, _EDGE_ROWS] > _SHARP_GAP * beside).any())
