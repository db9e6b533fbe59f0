"""Fits on more rows than fit in memory, from sums over blocks. n rows, r principal axes, K targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cbm_audit.core.parallel import sum_all
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.ridge import PENALTIES, Ridge

Sums = tuple[np.ndarray, ...]
Block = Callable[[], tuple[np.ndarray, np.ndarray]]  # reads some rows' activations, and their targets or NaN


def _of_block(terms: Callable[[np.ndarray, np.ndarray], Sums], basis: Basis, block: Block) -> Sums:
    values, targets = block()
    return tuple(np.asarray(term, dtype=np.float64) for term in terms(basis.transform(values), targets))


def _moments(rows: np.ndarray, targets: np.ndarray) -> Sums:
    known, filled = (~np.isnan(targets)).astype(np.float32), np.nan_to_num(targets).astype(np.float64)
    of_rows = np.array(len(rows)), rows.sum(axis=0), rows.T @ rows
    return *of_rows, known.sum(axis=0), filled.sum(axis=0), (filled**2).sum(axis=0), rows.T @ known, rows.T @ filled


@dataclass(frozen=True, eq=False)
class Stream:
    """Blocks of rows, with the principal axes and the moments of all of them."""

    blocks: Sequence[Block]
    basis: Basis  # it holds no rows
    centre: np.ndarray  # (r,) the mean of all rows
    scatter: np.ndarray  # (r, r) their covariance
    counts: np.ndarray  # (K,) of the rows in which each target is known
    means: np.ndarray  # (K,)
    variances: np.ndarray  # (K,)
    centres: np.ndarray  # (r, K) the mean of each target's known rows
    covariances: np.ndarray  # (r, K)

    @classmethod
    def along(cls, blocks: Sequence[Block], basis: Basis) -> "Stream":
        """Take the moments along the given axes, in one pass."""
        total, sums, gram, counts, ones, squares, by_known, by_target = sum_all(
            [partial(_of_block, _moments, basis, block) for block in blocks]
        )
        centre, known = sums / total, np.maximum(counts, 1)
        means, centres = ones / known, by_known / known
        variances = squares / known - means**2
        variances = np.where(variances > 1e-12 * means**2, variances, 0)  # a constant's, but for rounding
        scatter, covariances = gram / total - np.outer(centre, centre), by_target / known - centres * means
        return cls(blocks, basis, centre, scatter, counts, means, variances, centres, covariances)

    @classmethod
    def of(cls, blocks: Sequence[Block], sample: np.ndarray) -> "Stream":
        """The (m, d) `sample` scales the features, and gives axes that are then turned to be those of all rows."""
        rough = Basis.of(sample)
        found = cls.along(blocks, rough)
        variances, turn = np.linalg.eigh(found.scatter)
        mean = rough.mean + np.where(np.isinf(rough.spread), 0, rough.spread) * (rough.axes @ found.centre)
        basis = Basis(
            mean, rough.spread, (rough.axes @ turn).astype(np.float32), np.maximum(variances, 0), rough.rows[:0]
        )
        centres, covariances = turn.T @ (found.centres - found.centre[:, None]), turn.T @ found.covariances
        moments = {
            "centre": 0 * variances,
            "scatter": np.diag(variances),
            "centres": centres,
            "covariances": covariances,
        }
        return replace(found, basis=basis, **moments)

    def total(self, terms: Callable[[np.ndarray, np.ndarray], Sums]) -> Sums:
        """Take one pass, and add up `terms(rows along the axes, targets)`."""
        return sum_all([partial(_of_block, terms, self.basis, block) for block in self.blocks])

    def ridge(self) -> Linear:
        """Regress each target on the rows, with the penalty that generalised cross-validation prefers."""
        path, variances, errors = Ridge(self.basis, self.covariances, self.means), self.basis.variances[:, None], []
        for penalty in PENALTIES:
            coefficients = path.coefficients(penalty)
            residual = self.variances - ((2 * self.covariances - variances * coefficients) * coefficients).sum(axis=0)
            freedom = (variances / (variances + penalty)).sum() / np.maximum(self.counts, 1)
            errors.append(np.where(freedom < 1, residual / (1 - freedom) ** 2, np.inf))
        return path.layer(PENALTIES[np.argmin(errors, axis=0)])
