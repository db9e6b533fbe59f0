"""True labels that are shared within a class, as CUB's attributes are. A class's images then aren't independent.

Label vectors count as classes if rows share them 20 times as often as independent concepts would, and the shared ones
typically differ in three concepts or more, or are ten or more and cover 99% of the rows. They stand in where most
judging rows have no class, or the given classes are coarser. Failing that, the scores are tried, as above or below
their means.

With r the concepts' median share of variance between classes, and g = clip((r - 0.3) / 0.6, 0, 1), a class of m images
counts as m / (1 + (m - 1) g) observations.
"""

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import ratio
from cbm_audit.core.groups import Groups, group_numbers, merge_groups

MIN_CLASSES = 10  # fewer are the task's design and not a sample of anything, so no interval could be built on them
_NONE_BELOW, _FULL_ABOVE = 0.3, 0.9
_FAR_MORE_OFTEN = 20  # than chance, for two rows to share all their labels
# The concepts in which two classes typically differ. Images' own labels have neighbours that differ in 1 or 2.
_MIN_GAP = 3
_MOST_ALONE = 0.01  # the share of rows with a vector of their own, up to which closer vectors are classes too
_MIN_COVERED = 0.25
_GOLDEN = (np.sqrt(5) - 1) / 2


def classes_in(vectors: np.ndarray, groups: Groups) -> np.ndarray | None:
    """Return the (n,) classes that the (n, K) vectors of yes and no come in, or None if they come in none.

    A class is a vector that rows of several groups share, with the rows that lie less than halfway to the next such.
    Sharing must be far more common than for independent concepts, whose chance is the product of p^2 + (1 - p)^2.
    """
    from sklearn.neighbors import NearestNeighbors  # slow to import

    # A concept that repeats or negates another says nothing new.
    columns = {column.tobytes(): k for k, column in enumerate(np.packbits(vectors ^ vectors[0], axis=0).T)}
    vectors = vectors[:, list(columns.values())]
    _, first, vector_of_row = np.unique(np.packbits(vectors, axis=1), axis=0, return_index=True, return_inverse=True)
    members = np.arange(len(vectors)) if groups is None else groups
    sizes = pd.Series(members).groupby(vector_of_row).nunique().to_numpy()
    shared, shares = np.flatnonzero(sizes > 1), vectors.mean(axis=0)
    by_chance = np.prod(shares**2 + (1 - shares) ** 2) * sizes.sum() * (sizes.sum() - 1)
    if len(shared) < 2 or (sizes * (sizes - 1)).sum() < _FAR_MORE_OFTEN * by_chance:
        return None
    distinct = vectors[first].astype(np.float32)
    search = NearestNeighbors(n_neighbors=1, algorithm="brute", metric="sqeuclidean").fit(distinct[shared])
    gap = np.median(np.repeat(search.kneighbors()[0][:, 0], sizes[shared]))
    is_closed_set = len(shared) >= MIN_CLASSES and (sizes == 1).sum() <= _MOST_ALONE * sizes.sum()
    if gap < _MIN_GAP and not is_closed_set:
        return None
    distances, nearest = (part[:, 0] for part in search.kneighbors(distinct))
    is_covered = distances < gap / 2
    if sizes[is_covered].sum() < _MIN_COVERED * sizes.sum():
        return None
    return group_numbers(np.where(is_covered, shared[nearest], np.arange(len(distinct)))[vector_of_row])


def class_level_weight(labels: np.ndarray, codes: np.ndarray) -> float:
    """Return from 0 for labels of single images to 1 for labels of classes, given (n, K) labels and (n,) classes.

        clip((r - 0.3) / 0.6, 0, 1),

    where r is the median over concepts of the share of the label's variance that lies between classes.
    """
    labels, codes = labels[codes >= 0], codes[codes >= 0]
    if (np.bincount(codes) >= 2).sum() < MIN_CLASSES:
        return 0.0
    table = pd.DataFrame(labels)
    by_class = table.groupby(codes)
    counts = by_class.count().to_numpy()
    scatter = np.nansum(by_class.var(ddof=0).to_numpy() * counts, axis=0)
    freedom = np.maximum(counts - 1, 0).sum(axis=0)
    between = 1 - ratio(ratio(scatter, freedom * (freedom >= MIN_CLASSES)), table.var().to_numpy())
    if np.isnan(between).all():
        return 0.0
    typical = np.nanquantile(between, 0.5, method="higher")
    return float(np.clip((typical - _NONE_BELOW) / (_FULL_ABOVE - _NONE_BELOW), 0, 1))


def independent_clusters(codes: np.ndarray, groups: Groups, weight: float) -> Groups:
    """Return the (N,) observations. A class of m images or groups is cut into m / (1 + (m - 1) weight) of them."""
    if weight == 0:
        return groups
    members = np.arange(len(codes)) if groups is None else groups
    table = pd.DataFrame({"code": codes, "member": members})
    place = table.groupby("code")["member"].rank(method="dense").to_numpy(int) - 1
    sizes = table.groupby("code")["member"].transform("nunique").to_numpy()
    # Classes round up at different points, so that the number of clusters changes little by little.
    parts = np.maximum(np.floor(sizes / (1 + (sizes - 1) * weight) + (codes * _GOLDEN) % 1), 1)
    by_class = np.where(codes < 0, np.nan, codes * len(codes) + place % parts)
    clusters = merge_groups(group_numbers(by_class), groups)
    return clusters if len(np.unique(clusters)) >= MIN_CLASSES else groups
