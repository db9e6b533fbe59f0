"""Choosing names by correlation. It only proposes: verdicts come from other rows. n rows, U units, K concepts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.naming.units import Units, in_blocks
from cbm_audit.stats.agreement import MIN_PER_SIDE
from cbm_audit.stats.rivals import correlations

NONE = -1
_NAMED_BY_CHANCE = 1e-4  # of noise units, if they were normal. Sparse ones are skewed, so more get a name.
_CHUNK_CELLS = 2**23
_PAIRS = 64
_OWN_VARIANCE = 0.05  # a concept with less than this share left, given the first name, is that name's twin


def _sparse_correlations(values: sparse.csc_array, table: np.ndarray) -> np.ndarray:
    """As `stats.rivals.correlations`, for scores that are all known, in time that grows with those that aren't zero."""
    values, is_known = values.astype(np.float64).T, ~np.isnan(table)
    known = np.ones((len(table), 1)) if is_known.all() else is_known.astype(float)
    centred = np.nan_to_num(table - known_mean(table, axis=0))
    squares = values.power(2) @ known
    scatter = squares - (values @ known) ** 2 / np.maximum(known.sum(axis=0), 1)
    scatter = np.where(scatter > 1e-10 * squares, scatter, 0)  # a constant leaves only rounding
    return np.nan_to_num(ratio(values @ centred, np.sqrt(scatter * (centred**2).sum(axis=0))))


@dataclass(frozen=True)
class Links:
    correlation: np.ndarray  # (U, K)
    is_clear: np.ndarray  # (U, K) whether it is positive beyond chance, and rests on more than a few rows

    @classmethod
    def of(cls, units: Units, rows: np.ndarray, table: np.ndarray, searched: int) -> "Links":
        """With the (n, K) table on those rows. `searched` names are tried in all, for Bonferroni's correction."""
        is_known = ~np.isnan(table)
        is_raised = (table > np.fmin.reduce(table, axis=0, initial=np.inf)).astype(np.float32)
        if sparse.issparse(units.values) and not np.isnan(units.values.data).any():
            values = units.values[rows]
            found, together = _sparse_correlations(values, table), (values != 0).astype(np.float32).T @ is_raised
        else:
            found, together = np.zeros((2, len(units), table.shape[1]))
            for block in units.blocks():
                values = units.columns(rows, block)
                found[block] = correlations(values, table)
                together[block] = (np.abs(values) > 0).astype(np.float32).T @ is_raised
        spread = 1 / np.sqrt(np.maximum(is_known.sum(axis=0) - 3, 1))  # of Fisher's z
        bar = np.tanh(-ndtri(_NAMED_BY_CHANCE / max(searched, 1)) * spread)
        return cls(found, (found > bar) & (together >= MIN_PER_SIDE))

    def best(self, names: list[str]) -> "Choice":
        """Ties go by name, so that the order of the columns doesn't count."""
        by_name = np.argsort(names)
        clear = np.pad(np.where(self.is_clear, self.correlation.round(6), 0)[:, by_name], ((0, 0), (1, 0)))
        return Choice(np.append(NONE, by_name)[clear.argmax(axis=1)], clear.max(axis=1))


@dataclass(frozen=True)
class Choice:
    column: np.ndarray  # (U,) each unit's best, or NONE
    correlation: np.ndarray  # (U,) 0 without one. It is the largest of many, so it is never reported.


def best_words(units: Units, rows: np.ndarray, table: np.ndarray, names: list[str]) -> Choice:
    """For a table too wide for all its correlations to be held."""
    best = Choice(np.full(len(units), NONE), np.zeros(len(units)))
    for words in in_blocks(np.argsort(names), _CHUNK_CELLS // max(len(units), len(rows))):
        found = Links.of(units, rows, table[:, words], len(names)).best([names[word] for word in words])
        column = np.where(found.correlation > best.correlation, words[found.column], best.column)
        best = Choice(column, np.maximum(found.correlation, best.correlation))
    return best


def second_names(links: Links, first: np.ndarray, table: np.ndarray, names: list[str]) -> np.ndarray:
    """(U,) the concept b that adds most to each unit's first name a, or NONE. It has the largest

    (r_ub - r_ua r_ab) / sqrt(1 - r_ab^2).
    """
    second, named = np.full(len(first), NONE), np.flatnonzero(first != NONE)
    if len(named):
        between, own = correlations(table, table)[first[named]], links.correlation[named]
        left = 1 - between**2
        added = (own - links.correlation[named, first[named], None] * between) / np.sqrt(np.maximum(left, 1e-9))
        second[named] = Links(added, links.is_clear[named] & (left > _OWN_VARIANCE)).best(names).column
    return second


def paired_correlations(units: Units, rows: np.ndarray, table: np.ndarray, column: np.ndarray) -> np.ndarray:
    """(U,) of each unit with its own column of the table; NaN if it has none, or if either is constant."""
    found = np.full(len(units), np.nan)
    for block in in_blocks(np.flatnonzero(column != NONE), _PAIRS):
        values, (distinct, places) = units.columns(rows, block), np.unique(column[block], return_inverse=True)
        own = correlations(values, table[:, distinct])[np.arange(len(block)), places]
        found[block] = np.where(own == 0, np.nan, own)
    return found
