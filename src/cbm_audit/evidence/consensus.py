"""One label sample from several raters' labels."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cbm_audit.core.arrays import padded
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats import raters
from cbm_audit.stats.agreement import auroc_with_interval
from cbm_audit.stats.intervals import Z

_WARY = 1.28  # a one-sided test at 10%: a false alarm only loses the benefit of the doubt


def by_turn(tables: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Pack raters' (N, K) labels into each cell's first vote, second vote and so on, so that cost follows the votes."""
    turns: list[np.ndarray] = []
    counts = None
    for table in tables:
        counts = np.zeros(table.shape, dtype=int) if counts is None else counts
        rows, columns = np.nonzero(~np.isnan(table))
        earlier = counts[rows, columns]
        turns += [np.full_like(table, np.nan) for _ in range(len(turns), earlier.max(initial=0) + 1)]
        for turn in np.unique(earlier):
            cells = rows[earlier == turn], columns[earlier == turn]
            turns[turn][cells] = table[cells]
        counts[rows, columns] += 1
    return {f"vote {turn + 1}": table for turn, table in enumerate(turns)}


def of_raters(tables: dict[str, np.ndarray]) -> LabelSample:
    """From each rater's (N, K) labels. The sample has their majority."""
    votes = np.array(list(tables.values()))
    if len(tables) == 1:
        return LabelSample.of_table(votes[0])
    rows = np.flatnonzero(~np.isnan(votes).all(axis=(0, 2)))
    found = raters.majority(votes[:, rows])
    sample = LabelSample.of_rows(votes.shape[1], rows, found.labels)
    return replace(sample, raters=dict(zip(tables, votes[:, rows], strict=True)), ppv=found.ppv, npv=found.npv)


def with_ties_broken_anew(truth: LabelSample, order_by: np.ndarray | None = None) -> LabelSample:
    """Take the raters' majority again, with ties in the order of the rows, or of the (n, K) values `order_by`."""
    if not truth.raters or not truth.is_uniform:
        return truth
    found = raters.majority(np.array(list(truth.raters.values())), order_by)
    return replace(truth, labels=np.where(np.isnan(truth.labels), np.nan, found.labels), ppv=found.ppv, npv=found.npv)


def _dissent_follows_score(scores: np.ndarray, votes: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """(K,) whether raters disagree more on the images that the score finds hard: those nearer the other side."""
    disputed, statistics = raters.dissent(votes), []
    for value, sign in ((0, 1), (1, -1)):
        area, low, high = auroc_with_interval(sign * scores, np.where(sure == value, disputed, np.nan))
        statistics.append((area - 0.5) / (high - low) * 2 * Z)
    defined = ~np.isnan(statistics)
    return np.nansum(statistics, axis=0) > _WARY * np.sqrt(defined.sum(axis=0)) - 1e-9


def with_sure_labels(evidence: Evidence) -> Evidence:
    """Leave out the labels that the raters leave in doubt, for each concept where that is safe.

    If raters slip at random, leaving those out removes noise and nothing else. If they err on the same hard images as
    the model, it would flatter the model. So a concept keeps its plain majority unless the remaining disagreements can
    be seen not to follow its score.
    """
    if not evidence.truth.raters or not evidence.truth.is_uniform or not evidence.scores.names:
        return evidence
    scores = padded(evidence.scores.values[evidence.truth.rows], len(evidence.concepts))
    truth = with_ties_broken_anew(evidence.truth, scores)  # so that they depend on nothing but the concept's own data
    votes = np.array(list(truth.raters.values()))
    assert truth.ppv is not None and truth.npv is not None  # tables of raters come with them
    sure = raters.sure_labels(votes)
    is_safe = ~_dissent_follows_score(scores, votes, sure.labels) & ~truth.is_graded  # middle grades are in doubt
    labels, ppv, npv = (
        np.where(is_safe, new, old)
        for new, old in ((sure.labels, truth.labels), (sure.ppv, truth.ppv), (sure.npv, truth.npv))
    )
    return replace(evidence, truth=replace(truth, labels=labels, ppv=ppv, npv=npv))
