"""Whether a labeller's errors depend on the activations, given the true label. docs/methods.md derives the test.

The leading principal axes of the activations are first shrunk to the variance of the eighth, and long rows are clipped,
so that neither drowns a weak link. The permutations are exact up to 512 rows.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import scipy

from cbm_audit.core.arrays import Rows, ratio
from cbm_audit.core.groups import Groups, count_groups
from cbm_audit.core.parallel import parallel_map, sum_rows, take_rows
from cbm_audit.core.seeds import generator
from cbm_audit.stats.correlations import ROUNDING, masked_sums
from cbm_audit.stats.levelling import Levelling
from cbm_audit.stats.sign_flips import sign_flip_test

POOL = 512  # rows of a side that are permuted; with no more than this, the test is exact
_POOL_CELLS = 2**25
_FIRST_DRAWS, _DRAWS, _MOST_DRAWS = 128, 1024, 32768
_ENOUGH_ERRORS = 30  # with fewer, the null is too lumpy for a fitted tail
_FAR = 20  # standard deviations above the first draws, where more of them would change nothing that matters


@dataclass(frozen=True)
class ConditionalTest:
    correlations: np.ndarray  # (K, d)
    p_values: np.ndarray  # (K,), NaN where the label is a function of the truth
    effects: np.ndarray  # (K,), correlation of r with each side's best direction, less what chance gives


def residuals(labels: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels centred within each true value (0 if unknown), and each entry's side: 0, 1, or -1 if unknown."""
    sides = np.where(np.isnan(labels) | np.isnan(truth), -1, truth).astype(np.int8)
    centred = np.zeros(labels.shape, order="F")
    for concept in range(labels.shape[1]):
        for side in (0, 1):
            rows = np.flatnonzero(sides[:, concept] == side)
            values = labels[rows, concept].astype(np.float64)
            if len(rows) and np.ptp(values) > 0:
                centred[rows, concept] = values - values.mean()
    return centred, np.asfortranarray(sides)


class _Sums(NamedTuple):
    """Over each concept's known rows. A first axis of 2 is the side."""

    products: np.ndarray  # (K, d) of residuals and standardised activations
    totals: np.ndarray  # (2, K, d)
    squares: np.ndarray  # (K, d)
    levelled_products: np.ndarray  # (2, K, d)
    levelled_totals: np.ndarray  # (2, K, d)
    levelled_squares: np.ndarray  # (2, K)


def _sums(levelling: Levelling, block: np.ndarray, centred: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, ...]:
    values, known, positive = levelling.standardise(block), sides >= 0, sides == 1

    def by_side(rows: np.ndarray) -> np.ndarray:
        of_positives = masked_sums(positive, rows)
        return np.stack([masked_sums(known, rows) - of_positives, of_positives])

    plain = centred.T @ values, by_side(values), masked_sums(known, values**2)
    values = levelling.level(values)
    products = np.stack([(centred * on_side).T @ values for on_side in (~positive, positive)])
    return *plain, products, by_side(values), by_side(np.einsum("nd,nd->n", values, values))


@lru_cache(maxsize=16)
def permutations(size: int, start: int, stop: int, *names: object) -> np.ndarray:
    """Every concept gets the same draws, so that its p-value doesn't depend on its position or its company."""
    rng = generator("permutations", size, start, *names)
    return rng.permuted(np.tile(np.arange(size, dtype=np.int16), (stop - start, 1)), axis=1)


def _pool(centred: np.ndarray, members: np.ndarray) -> np.ndarray:
    """From a side's rows in random order: those with the largest residuals, and then the first of the rest."""
    if len(members) <= POOL:
        return members
    priority = np.arange(len(members))
    sizes = np.abs(centred[members])
    cut = np.partition(sizes, -POOL // 4)[-POOL // 4]
    priority[np.concatenate([np.flatnonzero(sizes > cut), np.flatnonzero(sizes == cut)])[: POOL // 4]] = -1
    return members[np.sort(np.argpartition(priority, POOL)[:POOL])]


@dataclass(frozen=True)
class _Side:
    rows: np.ndarray  # the pool, as positions in the rows at hand
    residuals: np.ndarray
    size: int
    share: float  # of the statistic's mean
    direction: np.ndarray  # (d,) Z'r


@dataclass(frozen=True)
class _Concept:
    observed: float
    sides: list[_Side]
    excess: float
    effective_errors: float


def _p_value(concept: _Concept, parts: list[np.ndarray], seed: int) -> float:
    weights = []
    for side, part in zip(concept.sides, parts, strict=True):  # so that each side has its true share of the mean
        values = side.residuals - side.residuals.mean()
        mean = values @ values / (len(values) - 1) * np.einsum("nd,nd->", part, part, dtype=np.float64)
        weights.append((values * np.sqrt(side.share / mean if mean > 0 else 0)).astype(np.float32))
    grams = [part @ part.T if part.shape[1] > len(part) else None for part in parts]

    def term(side: int, start: int, stop: int) -> np.ndarray:
        shuffled, gram = weights[side][permutations(len(weights[side]), start, stop, seed, side)], grams[side]
        if gram is not None:
            return np.einsum("bn,bn->b", shuffled @ gram, shuffled)
        return np.square(shuffled @ parts[side]).sum(axis=1)

    def draw(start: int, stop: int) -> np.ndarray:
        return np.sum([term(side, start, stop) for side in range(len(parts))], axis=0)

    def count(null: np.ndarray) -> int:
        return int((null >= concept.observed * (1 - 1e-4)).sum())  # float32 must not break ties

    null = draw(0, _FIRST_DRAWS)
    is_far = concept.effective_errors >= _ENOUGH_ERRORS and concept.observed > null.mean() + _FAR * null.std()
    if count(null) < _FIRST_DRAWS // 4 and not (is_far and null.std() > 0):
        null = np.append(null, draw(_FIRST_DRAWS, _DRAWS))
    if count(null) == 0 and concept.effective_errors >= _ENOUGH_ERRORS and null.std() > 0:
        mean, spread = null.mean(dtype=np.float64), null.std(dtype=np.float64)
        skew = (((null - mean) / spread) ** 3).mean() + 0.2  # about a standard error, on the careful side
        return float(
            np.clip(scipy.stats.pearson3.sf(concept.observed, max(skew, 0), mean, spread), 1e-300, 1 / (_DRAWS + 1))
        )
    while concept.effective_errors < _ENOUGH_ERRORS and count(null) < 5 and len(null) < _MOST_DRAWS:
        null = np.append(null, draw(len(null), 2 * len(null)))
    return (count(null) + 1) / (len(null) + 1)


def _test_concepts(values: np.ndarray, seed: int, concepts: list[_Concept]) -> list[tuple[float, float]]:
    results = []
    for concept in concepts:
        parts = [values[side.rows] for side in concept.sides]
        parts = [part - part.mean(axis=0) for part in parts]
        along = sum(
            side.size * np.mean((part @ side.direction) ** 2) for side, part in zip(concept.sides, parts, strict=True)
        )
        effect = np.clip(ratio(concept.excess, np.sqrt(along)), 0, 1)
        results.append((_p_value(concept, parts, seed), float(effect)))
    return results


def _batches(pools: dict[int, dict[int, np.ndarray]], width: int) -> list[tuple[list[int], np.ndarray]]:
    """Runs of concepts whose pools fit in memory together, each with the rows that it needs."""
    batches: list[tuple[list[int], set[int]]] = []
    for concept, sides in pools.items():
        if not batches or len(batches[-1][1]) * width > _POOL_CELLS:
            batches.append(([], set()))
        batches[-1][0].append(concept)
        batches[-1][1].update(*(rows.tolist() for rows in sides.values()))
    return [(concepts, np.array(sorted(rows))) for concepts, rows in batches]


def _permutation_test(
    activations: Rows, levelling: Levelling, centred: np.ndarray, sides: np.ndarray, sums: _Sums, seed: int
) -> np.ndarray:
    """(K, 2) p-values and effects, for independent rows."""
    sizes, label_scatter = _sizes_and_scatter(centred, sides)
    scatter = sums.levelled_squares - (sums.levelled_totals**2).sum(axis=2) / np.maximum(sizes, 1)
    scatter[scatter <= ROUNDING * sums.levelled_squares] = 0
    means = label_scatter / np.maximum(sizes - 1, 1) * scatter  # (2, K): each side's term, on average by chance
    statistic, order = (sums.levelled_products**2).sum(axis=(0, 2)), generator("pool", seed).permutation(len(sides))
    pools = {
        int(k): {int(s): _pool(centred[:, k], order[sides[order, k] == s]) for s in np.flatnonzero(means[:, k])}
        for k in np.flatnonzero(means.any(axis=0))
    }

    def describe(k: int, rows: np.ndarray) -> _Concept:
        mean, total = means[:, k].sum(), label_scatter[:, k].sum()
        directions = sums.levelled_products[:, k].astype(np.float32)
        parts = [
            _Side(np.searchsorted(rows, pool), centred[pool, k], sizes[s, k], means[s, k] / mean, directions[s])
            for s, pool in pools[k].items()
        ]
        excess = (statistic[k] - mean) / np.sqrt(total)
        effective = total**2 / np.square(np.square(centred[:, k])).sum()
        return _Concept(statistic[k] / mean, parts, excess, effective)

    results = np.full((sides.shape[1], 2), np.nan)
    for concepts, rows in _batches(pools, activations.shape[1]):
        values = levelling.level(levelling.standardise(take_rows(activations, rows))).astype(np.float32)
        shares = [share for share in np.array_split(concepts, 8) if len(share)]
        tested = parallel_map(
            partial(_test_concepts, values, seed), [[describe(k, rows) for k in share] for share in shares]
        )
        results[concepts] = np.concatenate(tested)
    return results


def _sizes_and_scatter(centred: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(2, K) each: a side's number of rows, and its residuals' sum of squares."""
    masks = [sides == side for side in (0, 1)]
    return np.sum(masks, axis=1), np.stack([np.einsum("nk,nk,nk->k", centred, centred, mask) for mask in masks])


def _partial_correlations(centred: np.ndarray, sides: np.ndarray, sums: _Sums) -> np.ndarray:
    """(K, d) correlations of the label with each activation, both centred within each side."""
    sizes, label_scatter = _sizes_and_scatter(centred, sides)
    scatter = sums.squares - (sums.totals**2 / np.maximum(sizes, 1)[..., None]).sum(axis=0)
    scatter[scatter <= ROUNDING * sums.squares] = 0
    return np.clip(ratio(sums.products, np.sqrt(scatter * label_scatter.sum(axis=0)[:, None])), -1, 1)


def conditional_test(
    activations: Rows, labels: np.ndarray, truth: np.ndarray, seed: int, groups: Groups = None
) -> ConditionalTest:
    """Whether each of the (N, K) labels depends on the (N, d) activations, given its (N, K) truth. NaN is unknown.

    A side is the rows with one true value. With r_s the label centred on side s, and Z_s the levelled activations,

        T = |Z_0' r_0|^2 + |Z_1' r_1|^2.

    Each side is squared by itself: where a labeller both misses and fires falsely, the two would otherwise cancel.
    The null distribution comes from permuting r within each side or, with (N,) groups, from `sign_flip_test`.
    """
    centred, sides = residuals(labels, truth)
    used = sides.max(axis=1) >= 0
    levelling = Levelling.of(activations, used, seed)
    sums = _Sums(*sum_rows(partial(_sums, levelling), activations, centred, sides))
    if groups is None or count_groups(groups, used) == used.sum():
        results = _permutation_test(activations, levelling, centred, sides, sums, seed)
    else:
        results = sign_flip_test(activations, levelling, centred, sides, groups, seed)
    return ConditionalTest(_partial_correlations(centred, sides, sums), results[:, 0], results[:, 1])
