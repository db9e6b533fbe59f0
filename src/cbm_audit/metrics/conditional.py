"""Whether a labeller's errors depend on the activations, given the true label. docs/methods.md derives the test.

The statistic is |Z'r|^2 over its exact mean under permutation: r is the label centred within each true value, and Z
the levelled activations. Its null distribution comes from permuting r within those two groups.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.stats import pearson3

from cbm_audit.core.parallel import parallel_map, sum_rows, take_rows
from cbm_audit.core.seeds import generator
from cbm_audit.core.types import Rows, ratio
from cbm_audit.metrics.correlations import ROUNDING, masked_sums
from cbm_audit.metrics.levelling import Levelling

POOL = 512  # rows of a group that are permuted; with no more than this, the test is exact
_POOL_CELLS = 2**25
_FIRST_DRAWS, _DRAWS, _MOST_DRAWS = 128, 1024, 32768
_ENOUGH_ERRORS = 30  # with fewer, the null is too lumpy for a fitted tail


@dataclass(frozen=True)
class ConditionalTest:
    correlations: np.ndarray  # (K, d)
    p_values: np.ndarray  # (K,), NaN where the label is a function of the truth
    effects: np.ndarray  # (K,), correlation of r with the best direction, less what chance gives


def residuals(labels: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels centred within each true value (0 if unknown), and each entry's group: 0, 1, or -1 if unknown."""
    groups = np.where(np.isnan(labels) | np.isnan(truth), -1, truth).astype(np.int8)
    centred = np.zeros(labels.shape, order="F")
    for concept in range(labels.shape[1]):
        for group in (0, 1):
            rows = np.flatnonzero(groups[:, concept] == group)
            values = labels[rows, concept].astype(np.float64)
            if len(rows) and np.ptp(values) > 0:
                centred[rows, concept] = values - values.mean()
    return centred, np.asfortranarray(groups)


def _sums(levelling: Levelling, block: np.ndarray, centred: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
    values, known, positive = levelling.standardise(block), groups >= 0, groups == 1

    def by_group(rows: np.ndarray) -> np.ndarray:
        of_positives = masked_sums(positive, rows)
        return np.stack([masked_sums(known, rows) - of_positives, of_positives])

    plain = centred.T @ values, by_group(values), masked_sums(known, values**2)
    values = levelling.level(values)
    return *plain, centred.T @ values, by_group(values), by_group(np.einsum("nd,nd->n", values, values))


@lru_cache(maxsize=16)
def permutations(size: int, start: int, stop: int, *names: object) -> np.ndarray:
    """Every concept gets the same draws, so that its p-value doesn't depend on its position or its company."""
    rng = generator("permutations", size, start, *names)
    return rng.permuted(np.tile(np.arange(size, dtype=np.int16), (stop - start, 1)), axis=1)


def _pool(centred: np.ndarray, members: np.ndarray) -> np.ndarray:
    """From a group's rows in random order: those with the largest residuals, and then the first of the rest."""
    if len(members) <= POOL:
        return members
    priority = np.arange(len(members))
    sizes = np.abs(centred[members])
    cut = np.partition(sizes, -POOL // 4)[-POOL // 4]
    priority[np.concatenate([np.flatnonzero(sizes > cut), np.flatnonzero(sizes == cut)])[: POOL // 4]] = -1
    return members[np.sort(np.argpartition(priority, POOL)[:POOL])]


@dataclass(frozen=True)
class _Group:
    rows: np.ndarray  # the pool, as positions in the rows at hand
    residuals: np.ndarray
    size: int
    share: float  # of the statistic's mean


@dataclass(frozen=True)
class _Concept:
    observed: float
    groups: list[_Group]
    direction: np.ndarray
    excess: float
    effective_errors: float


def _p_value(concept: _Concept, parts: list[np.ndarray], seed: int) -> float:
    weights = []
    for group, part in zip(concept.groups, parts, strict=True):  # so that each group has its true share of the mean
        values = group.residuals - group.residuals.mean()
        mean = values @ values / (len(values) - 1) * np.einsum("nd,nd->", part, part, dtype=np.float64)
        weights.append((values * np.sqrt(group.share / mean if mean > 0 else 0)).astype(np.float32))
    rows = np.vstack(parts)
    gram = rows @ rows.T if rows.shape[1] > len(rows) else None

    def draw(start: int, stop: int) -> np.ndarray:
        shuffled = np.hstack([w[permutations(len(w), start, stop, seed, side)] for side, w in enumerate(weights)])
        if gram is not None:
            return np.einsum("bn,bn->b", shuffled @ gram, shuffled)
        return np.square(shuffled @ rows).sum(axis=1)

    def count(null: np.ndarray) -> int:
        return int((null >= concept.observed * (1 - 1e-4)).sum())  # float32 must not break ties

    null = draw(0, _FIRST_DRAWS)
    if count(null) < _FIRST_DRAWS // 4:
        null = np.append(null, draw(_FIRST_DRAWS, _DRAWS))
    if count(null) == 0 and concept.effective_errors >= _ENOUGH_ERRORS and null.std() > 0:
        mean, spread = null.mean(dtype=np.float64), null.std(dtype=np.float64)
        skew = (((null - mean) / spread) ** 3).mean() + 0.2  # about a standard error, on the careful side
        return float(np.clip(pearson3.sf(concept.observed, max(skew, 0), mean, spread), 1e-300, 1 / (_DRAWS + 1)))
    while concept.effective_errors < _ENOUGH_ERRORS and count(null) < 5 and len(null) < _MOST_DRAWS:
        null = np.append(null, draw(len(null), 2 * len(null)))
    return (count(null) + 1) / (len(null) + 1)


def _test_concepts(values: np.ndarray, seed: int, concepts: list[_Concept]) -> list[tuple[float, float]]:
    results = []
    for concept in concepts:
        parts = [values[group.rows] for group in concept.groups]
        parts = [part - part.mean(axis=0) for part in parts]
        along = sum(
            g.size * np.mean((part @ concept.direction) ** 2) for g, part in zip(concept.groups, parts, strict=True)
        )
        effect = np.clip(ratio(concept.excess, np.sqrt(along)), 0, 1)
        results.append((_p_value(concept, parts, seed), float(effect)))
    return results


def _batches(pools: dict[int, dict[int, np.ndarray]], width: int) -> list[tuple[list[int], np.ndarray]]:
    """Runs of concepts whose pools fit in memory together, each with the rows that it needs."""
    batches: list[tuple[list[int], set[int]]] = []
    for concept, groups in pools.items():
        if not batches or len(batches[-1][1]) * width > _POOL_CELLS:
            batches.append(([], set()))
        batches[-1][0].append(concept)
        batches[-1][1].update(*(rows.tolist() for rows in groups.values()))
    return [(concepts, np.array(sorted(rows))) for concepts, rows in batches]


def conditional_test(activations: Rows, labels: np.ndarray, truth: np.ndarray, seed: int) -> ConditionalTest:
    centred, groups = residuals(labels, truth)
    levelling = Levelling.of(activations, groups.max(axis=1) >= 0, seed)
    products, totals, squares, cut_products, cut_totals, cut_squares = sum_rows(
        partial(_sums, levelling), activations, centred, groups
    )
    sizes = np.stack([(groups == group).sum(axis=0) for group in (0, 1)])
    label_scatter = np.stack([np.einsum("nk,nk,nk->k", centred, centred, groups == group) for group in (0, 1)])
    scatter = squares - (totals**2 / np.maximum(sizes, 1)[..., None]).sum(axis=0)
    scatter[scatter <= ROUNDING * squares] = 0
    correlations = np.clip(ratio(products, np.sqrt(scatter * label_scatter.sum(axis=0)[:, None])), -1, 1)

    cut_scatter = cut_squares - (cut_totals**2).sum(axis=2) / np.maximum(sizes, 1)
    means = label_scatter / np.maximum(sizes - 1, 1) * np.where(cut_scatter > ROUNDING * cut_squares, cut_scatter, 0)
    statistic, order = (cut_products**2).sum(axis=1), generator("pool", seed).permutation(len(labels))
    pools = {
        int(k): {int(g): _pool(centred[:, k], order[groups[order, k] == g]) for g in np.flatnonzero(means[:, k])}
        for k in np.flatnonzero(means.any(axis=0))
    }

    def describe(k: int, rows: np.ndarray) -> _Concept:
        mean, total = means[:, k].sum(), label_scatter[:, k].sum()
        parts = [
            _Group(np.searchsorted(rows, pool), centred[pool, k], sizes[g, k], means[g, k] / mean)
            for g, pool in pools[k].items()
        ]
        excess = (statistic[k] - mean) / np.sqrt(total)
        effective = total**2 / np.square(np.square(centred[:, k])).sum()
        return _Concept(statistic[k] / mean, parts, cut_products[k].astype(np.float32), excess, effective)

    results = np.full((labels.shape[1], 2), np.nan)
    for concepts, rows in _batches(pools, activations.shape[1]):
        values = levelling.level(levelling.standardise(take_rows(activations, rows))).astype(np.float32)
        shares = [share for share in np.array_split(concepts, 8) if len(share)]
        tested = parallel_map(
            partial(_test_concepts, values, seed), [[describe(k, rows) for k in share] for share in shares]
        )
        results[concepts] = np.concatenate(tested)
    return ConditionalTest(correlations, results[:, 0], results[:, 1])
