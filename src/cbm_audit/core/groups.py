"""Rows that belong together, such as one patient's images. Groups are (N,) whole numbers; None means independent."""

import numpy as np
import pandas as pd
import scipy
from scipy.sparse import coo_array

Groups = np.ndarray | None


def group_numbers(names: np.ndarray) -> np.ndarray:
    """A number for each name. A row without a name is a group by itself."""
    numbers, distinct = pd.factorize(np.asarray(names, dtype=object))
    unnamed = numbers < 0
    numbers[unnamed] = len(distinct) + np.arange(unnamed.sum())
    return numbers


def groups_of(groups: Groups, rows: np.ndarray) -> Groups:
    return None if groups is None else groups[rows]


def count_groups(groups: Groups, used: np.ndarray) -> int:
    """How many groups the rows of a mask come from."""
    return int(used.sum()) if groups is None else len(np.unique(groups[used]))


def effective_groups(groups: Groups, used: np.ndarray) -> int:
    """How many groups of equal size the rows of a mask are worth (Kish, 1965). A stray row adds next to nothing."""
    if groups is None or not used.any():
        return int(used.sum())
    sizes = np.unique(groups[used], return_counts=True)[1]
    return round(sizes.sum() ** 2 / (sizes**2).sum())


def with_their_groups(groups: Groups, used: np.ndarray) -> np.ndarray:
    """An (N,) or (N, K) mask, widened to every row that shares a group with one of its rows."""
    if groups is None:
        return used
    by_group = np.zeros((groups.max(initial=-1) + 1, *used.shape[1:]), dtype=bool)
    np.logical_or.at(by_group, groups, used)
    return by_group[groups]


def linked_groups(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Return a group for each of `count` items, so that the items of each (first, second) pair share one."""
    links = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def merge_groups(first: np.ndarray, second: Groups) -> np.ndarray:
    """Return the smallest groups that split no group of either."""
    if second is None:
        return first
    return linked_groups(first, first.max() + 1 + second, first.max() + second.max() + 2)[first]


def one_row_each(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sorted positions of one random row from each group."""
    shuffled = rng.permutation(len(groups))
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def separate_groups(first: Groups, second: Groups) -> tuple[Groups, Groups]:
    """Two sets that were numbered each by itself, renumbered so that they share no group."""
    if first is None or second is None:
        return first, second
    return first, second + first.max() + 1
