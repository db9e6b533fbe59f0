"""Folds for cross-validation, which keep groups whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cbm_audit.core.groups import Groups
from cbm_audit.core.parallel import parallel_map

FOLDS = 5


def fold_numbers(strata: np.ndarray, count: int, rng: np.random.Generator, groups: Groups = None) -> np.ndarray:
    """Give each row one of `count` random numbers, evenly in each stratum. A group takes its first row's stratum."""
    if groups is not None:
        _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
        return fold_numbers(strata[first_rows], count, rng)[group_of_row]
    shuffled = rng.permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    numbers = np.empty(len(strata), dtype=int)
    numbers[order] = np.arange(len(strata)) % count
    return numbers


@dataclass(frozen=True, eq=False)
class Folds:
    numbers: np.ndarray  # (n,) each row's fold

    @classmethod
    def random(cls, rows: int, rng: np.random.Generator, groups: Groups, strata: np.ndarray | None = None) -> "Folds":
        return cls(fold_numbers(np.zeros(rows) if strata is None else strata, FOLDS, rng, groups))

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield the (n,) mask of each fold's rows."""
        return (self.numbers == number for number in np.unique(self.numbers))

    def out_of_fold(self, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return (n, ...) predictions, each from a fit that left out the row's fold.

        `predict` takes the mask of a fold, fits on the other rows, and returns its predictions for that fold's rows.
        """
        by_fold = np.concatenate(parallel_map(predict, list(self)))
        predictions = np.empty_like(by_fold)
        predictions[np.argsort(self.numbers, kind="stable")] = by_fold
        return predictions
