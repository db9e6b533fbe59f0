"""The share of a score's gap that a change to the images takes away, with its interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from cbm_audit.stats.intervals import Estimate


@dataclass(frozen=True)
class Sides:
    """n labelled images of one concept."""

    present: np.ndarray  # (n,) booleans
    groups: np.ndarray  # (n,) whole numbers; images of different groups are independent
    weights: np.ndarray  # (n,)

    def select(self, rows: np.ndarray) -> "Sides":
        return Sides(self.present[rows], self.groups[rows], self.weights[rows])

    @property
    def smaller_side(self) -> int:
        """How many groups the rarer of presence and absence comes from."""
        return min(len(np.unique(self.groups[side])) for side in (self.present, ~self.present))


def _gaps(values: np.ndarray, sides: Sides) -> tuple[np.ndarray, np.ndarray, float]:
    """For (n, m) values: the m gaps, their cluster-robust covariance, and its degrees of freedom."""
    _, group_of_row = np.unique(sides.groups, return_inverse=True)
    gaps, influence = np.zeros(values.shape[1]), np.zeros((group_of_row.max() + 1, values.shape[1]))
    effective_groups = []
    for sign, side in ((1, sides.present), (-1, ~sides.present)):
        weights = sides.weights[side] / sides.weights[side].sum()
        mean, group_weights = weights @ values[side], np.bincount(group_of_row[side], weights)
        # A group pulls the mean towards itself, which would shrink its own deviation (Bell and McCaffrey, 2002).
        scale = sign * weights / np.sqrt(1 - group_weights[group_of_row[side]])
        np.add.at(influence, group_of_row[side], scale[:, None] * (values[side] - mean))
        gaps += sign * mean
        effective_groups.append(1 / (group_weights**2).sum())
    return gaps, influence.T @ influence, max(min(effective_groups) - 1, 1)


def share_of_gap(drops: np.ndarray, scores: np.ndarray, sides: Sides) -> Estimate:
    """gap(drops) / gap(scores), where gap(v) = mean(v | present) - mean(v | absent) for (n,) values v.

    With drops = scores - scores with an area hidden, it is the share lost. The interval is Fieller's: every r for
    which gap(drops - r scores) is compatible with 0. It is undefined unless gap(scores) is clearly positive.
    """
    if sides.smaller_side < 2:
        return Estimate()
    (lost, gap), covariance, freedom = _gaps(np.column_stack([drops, scores]).astype(float), sides)
    margin = stdtrit(freedom, 0.975) ** 2 * covariance
    a, b, c = gap**2 - margin[1, 1], lost * gap - margin[0, 1], lost**2 - margin[0, 0]
    if gap <= 0 or a <= 0:
        return Estimate()
    root = np.sqrt(max(b**2 - a * c, 0))
    return Estimate(float(lost / gap), float((b - root) / a), float((b + root) / a))
