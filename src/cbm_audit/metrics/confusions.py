"""What a labeller's errors follow: another concept, or the class."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.types import ratio
from cbm_audit.metrics.conditional import permutations, residuals
from cbm_audit.metrics.intervals import Z
from cbm_audit.metrics.surrogate import flags

_ROWS_PER_GROUP = 1000
_DRAWS = 499


@dataclass(frozen=True)
class Confusion:
    candidate: int
    effect: float  # how much higher the label is with the candidate than without, at equal truth
    p_value: float  # corrected for the number of candidates


def _confusion(
    candidates: np.ndarray, centred: np.ndarray, groups: np.ndarray, seed: int, alpha: float, concept: int
) -> Confusion | None:
    rng = generator("confusion", seed)
    members = [at_most(np.flatnonzero(groups[:, concept] == group), _ROWS_PER_GROUP, rng) for group in (0, 1)]
    members = [rows for rows in members if len(rows) > 1 and np.ptp(centred[rows, concept]) > 0]
    if not members:
        return None
    labels = [(centred[rows, concept] - centred[rows, concept].mean()).astype(np.float32) for rows in members]
    parts = [_centred(candidates[rows]) for rows in members]
    scatters = [np.einsum("nm,nm->m", part, part) for part in parts]
    spread = np.sqrt(sum(label.var(ddof=1) * scatter for label, scatter in zip(labels, scatters, strict=True)))
    design = np.vstack(parts) / np.where(spread > 0, spread, np.inf)
    z = np.concatenate(labels) @ design
    best = int(np.argmax(np.abs(z) * (1 + 1e-4 * (z > 0))))  # of two complementary candidates, name the present one
    if 2 * ndtr(-abs(z[best])) * (spread > 0).sum() > 10 * alpha or not spread.any():
        return None  # too weak to be worth the permutations
    shuffled = np.hstack([v[permutations(len(v), 0, _DRAWS, seed, "confusion", i)] for i, v in enumerate(labels)])
    exceeded = (np.abs(shuffled @ design).max(axis=1) >= abs(z[best]) * (1 - 1e-4)).sum()  # Westfall and Young's max-T
    p_value = (exceeded + 1) / (_DRAWS + 1)
    effect = z[best] * spread[best] / sum(scatter[best] for scatter in scatters)
    return Confusion(best, float(effect), float(p_value)) if p_value <= alpha else None


def _centred(values: np.ndarray) -> np.ndarray:
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    return (filled - filled.sum(axis=0) / np.maximum(known.sum(axis=0), 1).astype(np.float32)) * known


def find_confusions(
    labels: np.ndarray, truth: np.ndarray, candidates: np.ndarray, seed: int, alpha: float = 0.05
) -> list[Confusion | None]:
    """For each concept, the column of `candidates` (N, M) that best predicts its errors, if any does beyond chance."""
    find = partial(_confusion, candidates.astype(np.float32), *residuals(labels, truth), seed, alpha)
    return parallel_map(find, range(labels.shape[1]))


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
    # Without variation within classes in the truth, following the class is right; without truth, only a full match
    # tells.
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
