"""The size of a labeller's errors, and the three statistics of whether they are systematic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cbm_audit.core.arrays import Rows, known_mean
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.parallel import take_rows
from cbm_audit.stats.conditional import conditional_test
from cbm_audit.stats.correlations import error_correlations, holm_significant
from cbm_audit.stats.intervals import holm

_IN_MEMORY_CELLS = 2**26


@dataclass(frozen=True)
class SurrogateErrors:
    """`table` has a row a concept. The arrays are (K, d), and are not part of the public interface."""

    table: pd.DataFrame
    absolute: np.ndarray
    significant: np.ndarray


def flags(values: ArrayLike, defined: ArrayLike) -> pd.arrays.BooleanArray:
    return pd.arrays.BooleanArray(np.asarray(values, dtype=bool), ~np.asarray(defined, dtype=bool))


def _independent_rows(groups: Groups, used: np.ndarray) -> float:
    """Kish's effective number of groups. A correlation over rows is mostly that of the large ones."""
    if groups is None or not used.any():
        return used.sum()
    sizes = np.unique(groups[used], return_counts=True)[1]
    return sizes.sum() ** 2 / (sizes**2).sum()


def measure_errors(
    activations: Rows,
    labels: np.ndarray,
    truth: np.ndarray,
    concepts: list[str],
    seed: int,
    alpha: float = 0.05,
    groups: Groups = None,
) -> SurrogateErrors:
    """From (N, d) activations, and (N, K) labels and truth with NaN for unknown."""
    known = ~np.isnan(labels) & ~np.isnan(truth)
    counts, rows = known.sum(axis=0), np.flatnonzero(known.any(axis=1))
    independent = np.array([_independent_rows(groups, of_concept) for of_concept in known.T])
    if 0 < len(rows) < len(labels) and len(rows) * activations.shape[1] <= _IN_MEMORY_CELLS:
        activations, labels, truth = take_rows(activations, rows), labels[rows], truth[rows]
        groups = groups_of(groups, rows)
    errors = labels - truth
    errors[:, ((labels < 0) | (labels > 1)).any(axis=0)] = np.nan  # a raw score minus a label is no error
    signed, absolute = np.split(error_correlations(activations, np.hstack([errors, np.abs(errors)])), 2)
    significant = holm_significant(absolute, independent, alpha)
    significant_signed = holm_significant(signed, independent, alpha)
    test = conditional_test(activations, labels, truth, seed, groups)
    table = pd.DataFrame(
        {
            "concept": concepts,
            "error": known_mean(np.abs(errors), axis=0),
            "rho_signed": known_mean(np.abs(signed), axis=1),
            "rho_absolute": known_mean(np.abs(absolute), axis=1),
            "rho_conditional": known_mean(np.abs(test.correlations), axis=1),
            "p_value": test.p_values,
            "systematic": flags(holm(test.p_values) <= alpha, ~np.isnan(test.p_values)),
            "n_truth": counts,
            "effect": test.effects,
            "flagged_signed": flags(significant_signed.any(axis=1), ~np.isnan(signed).all(axis=1)),
            "flagged_absolute": flags(significant.any(axis=1), ~np.isnan(absolute).all(axis=1)),
        }
    )
    return SurrogateErrors(table, absolute, significant)
