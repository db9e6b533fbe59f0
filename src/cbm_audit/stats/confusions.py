"""What a labeller's errors follow: another concept, or the class.

Each other concept and each class gets the likelihood ratio of the labels split by it, within each true value, less
2 log(number of candidates of its kind). The best is named if it beats the best of 499 permutations.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import bdtrc

from cbm_audit.core.arrays import ratio
from cbm_audit.core.groups import Groups, one_row_each
from cbm_audit.core.parallel import run_all
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.stats.conditional import permutations
from cbm_audit.stats.intervals import Z
from cbm_audit.stats.surrogate import flags

_CELLS_PER_SIDE = 1000
_DRAWS = 499
_LOOKS = (16, 48, 128, _DRAWS)  # after so many draws, the test stops if its answer is certain
_CERTAIN = 1e-3
_FAR = 30  # each 2 of deviance divides the tail by e, so a draw is a million times less likely to get this much further
_TIE = 1e-2  # deviances closer than this are equal but for float32


@dataclass(frozen=True)
class Confusion:
    candidate: int
    truth: int  # the true value of the concept at which the confusion is clearest
    effect: float  # there, how much higher the label is with the candidate than without
    p_value: float  # corrected for the number of candidates


@dataclass(frozen=True)
class _Candidates:
    present: csr_array  # (N, M); where there are many concepts or classes, a row has few of them
    known: np.ndarray | None  # an (N, M) mask, or None if all are

    @classmethod
    def of(cls, values: np.ndarray) -> "_Candidates":
        present = csr_array(values == 1, dtype=np.float32)
        return cls(present, ~np.isnan(values) if np.isnan(values).any() else None)


class _Side:
    """The cells with one value of the true label. A cell is a row or, with groups, some like rows of one group."""

    def __init__(self, labels: np.ndarray, cells: np.ndarray, candidates: _Candidates, rows: np.ndarray) -> None:
        """From the (n,) labels and cell numbers of those rows."""
        _, first_rows, cell_of_row, sizes = np.unique(cells, return_index=True, return_inverse=True, return_counts=True)
        is_binary = ((labels == 0) | (labels == 1)).all()
        levels = labels if is_binary else pd.Series(labels).rank().to_numpy() / (len(labels) + 1)
        self.raw = np.bincount(cell_of_row, labels) / sizes
        self.labels = (np.bincount(cell_of_row, levels) / sizes).astype(np.float32)
        self.present = candidates.present[rows[first_rows]]
        self.known = None if candidates.known is None else candidates.known[rows[first_rows]].astype(np.float32)
        ones = np.ones((1, len(sizes)), dtype=np.float32)
        self.rows, self.hits = self._over_known(ones), ones @ self.present
        self.dispersion = self.labels.var() / (self.labels.mean() * (1 - self.labels.mean()))  # 1 for binary labels

    def _over_known(self, values: np.ndarray) -> np.ndarray:
        return values[:1].sum(keepdims=True) if self.known is None else values @ self.known

    def deviances(self, labels: np.ndarray) -> np.ndarray:
        """(draws, M) likelihood ratios. Unlike a correlation, they don't blow up on one error in a rare candidate."""
        total, inside = self._over_known(labels), labels @ self.present
        gain = (
            _entropy(total, self.rows) - _entropy(inside, self.hits) - _entropy(total - inside, self.rows - self.hits)
        )
        return 2 * gain / self.dispersion

    def difference(self, candidate: int) -> float:
        inside = self.present[:, [candidate]].toarray().ravel() == 1
        outside = ~inside if self.known is None else ~inside & (self.known[:, candidate] == 1)
        return float(self.raw[inside].mean() - self.raw[outside].mean())


def _entropy(total: np.ndarray, rows: np.ndarray) -> np.ndarray:
    share = np.clip(total / np.maximum(rows, 1), 1e-6, 1 - 1e-6)
    return -rows * (share * np.log(share) + (1 - share) * np.log(1 - share))


def _cells(candidates: np.ndarray, groups: Groups) -> np.ndarray:
    """(N,) numbers, equal for the rows of a group that agree on every candidate."""
    if groups is None:
        return np.arange(len(candidates))
    patterns = pd.factorize(np.array([row.tobytes() for row in np.nan_to_num(candidates, nan=-1)], dtype=object))[0]
    return np.unique(np.column_stack([groups, patterns]), axis=0, return_inverse=True)[1].ravel()


def _sides(
    candidates: _Candidates, cells: np.ndarray, groups: Groups, seed: int, labels: np.ndarray, truth: np.ndarray
) -> dict[int, _Side]:
    """The sides on which the label varies. Each group gives one cell, so that cells can be permuted."""
    rng = generator("confusion", seed)
    known = np.flatnonzero(~np.isnan(labels + truth))
    chosen = known if groups is None else known[one_row_each(groups[known], rng)]
    sides = {}
    for value in (0, 1):
        sample = at_most(chosen[truth[chosen] == value], _CELLS_PER_SIDE, rng)
        rows = sample if groups is None else known[np.isin(cells[known], cells[sample])]
        if len(rows) and np.ptp(labels[rows]) > 0:
            sides[value] = _Side(labels[rows], cells[rows], candidates, rows)
    return {value: side for value, side in sides.items() if np.ptp(side.labels) > 0}


def _p_value(sides: list[_Side], observed: float, handicaps: np.ndarray, seed: int, alpha: float, far: float) -> float:
    """Of the best candidate, against the best of each permutation (Westfall and Young)."""
    null = np.empty(0)
    for start, stop in pairwise((0, *_LOOKS)):
        draws = [
            side.deviances(side.labels[permutations(len(side.labels), start, stop, seed, "confusion", number)])
            for number, side in enumerate(sides)
        ]
        null = np.append(null, (np.sum(draws, axis=0) - handicaps).max(axis=1))
        exceeded = int((null >= observed - _TIE).sum())
        if observed > null.max() + far:
            break
        if exceeded and bdtrc(exceeded - 1, stop, alpha) < _CERTAIN:
            return (exceeded + 1) / (stop + 1)
    return (exceeded + 1) / (_DRAWS + 1)


def _confusion(
    by_truth: dict[int, _Side], handicaps: np.ndarray, seed: int, alpha: float, far: float
) -> Confusion | None:
    if not by_truth:
        return None
    values, sides = list(by_truth), list(by_truth.values())
    by_side = np.array([side.deviances(side.labels[None])[0] for side in sides])
    deviances = by_side.sum(axis=0)
    observed = deviances - handicaps
    if deviances.max() < 4:  # not even significant by itself
        return None
    if (p_value := _p_value(sides, observed.max(), handicaps, seed, alpha, far)) > alpha:
        return None
    tied = []
    for candidate in np.flatnonzero((observed >= observed.max() - _TIE) & (deviances > _TIE)).tolist():
        clearest = by_side[:, candidate].argmax()
        tied.append(Confusion(candidate, values[clearest], sides[clearest].difference(candidate), float(p_value)))
    return max(tied, key=lambda found: found.effect, default=None)  # of complementary candidates, the present one


def find_confusions(
    labels: np.ndarray, truth: np.ndarray, classes: np.ndarray, seed: int, alpha: float = 0.05, groups: Groups = None
) -> list[Confusion | None]:
    """For each concept, what best predicts its errors, if anything does beyond chance.

    Candidates are the columns of `truth`, then those of `classes` (N, C; one-hot, and C may be 0). The two kinds are
    equally suspect beforehand, so each of many classes needs more evidence than each of few concepts.
    With (N,) groups, a group counts once: by the mean label of its rows that share a random row's truth and class.
    """
    counts = [truth.shape[1], classes.shape[1]]
    handicaps = 2 * np.log(np.repeat([counts[0], max(counts[1], counts[0] + 1)], counts))  # a tie goes to the concept
    candidates = np.hstack([truth, classes]).astype(np.float32)
    sides = partial(_sides, _Candidates.of(candidates), _cells(candidates, groups), groups, seed)
    far = _FAR if groups is None else np.inf  # the means of groups can have a long tail

    def find(own_labels: np.ndarray, own_truth: np.ndarray) -> Confusion | None:
        return _confusion(sides(own_labels, own_truth), handicaps, seed, alpha, far)

    return run_all(partial(find, *pair) for pair in zip(labels.T.copy(), truth.T.copy(), strict=True))


def _within_class(values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Deviations from the class means, their degrees of freedom, and the adjusted share of variance between classes."""
    table = pd.DataFrame(values.astype(np.float64))
    grouped = table.groupby(codes)
    deviations = (table - grouped.transform("mean")).fillna(0).to_numpy()
    freedom = (table.count() - (grouped.count() > 0).sum()).to_numpy()
    return deviations, freedom, np.clip(1 - ratio(ratio((deviations**2).sum(axis=0), freedom), table.var()), 0, 1)


def class_dependence(labels: np.ndarray, truth: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
    """Labels merely follow the class if it explains them, and within a class they say nothing about the truth."""
    labels, truth, codes = labels[codes >= 0], truth[codes >= 0], codes[codes >= 0]
    unknown = np.isnan(labels + truth)
    of_labels, freedom, _ = _within_class(np.where(unknown, np.nan, labels), codes)
    of_truth, _, truth_share = _within_class(np.where(unknown, np.nan, truth), codes)
    share = _within_class(labels, codes)[2]
    varies = (np.abs(of_labels) > 1e-9).any(axis=0)
    within = ratio(
        (of_labels * of_truth).sum(axis=0), np.sqrt((of_labels**2).sum(axis=0) * (of_truth**2).sum(axis=0)) * varies
    )
    # If the truth doesn't vary within classes, following the class is right. Without truth, only a full match tells.
    testable = (freedom >= 20) & (truth_share < 0.95)
    uninformed = ~varies | (within + ratio(Z, np.sqrt(np.maximum(freedom, 0))) < 0.25)
    follows = np.where(testable, (share >= 0.2) & uninformed, (share >= 0.99) & np.isnan(truth_share))
    defined = ~np.isnan(share) & ((freedom >= 20) | follows)
    return pd.DataFrame(
        {
            "class_share_labels": share,
            "class_share_truth": truth_share,
            "within_class_correlation": within,
            "follows_class": flags(follows, defined),
        }
    )
