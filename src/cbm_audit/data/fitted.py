"""The record of the rows that a model was fitted on, which can't also judge it. m rows, K concepts."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import scipy

from cbm_audit.core.arrays import ratio
from cbm_audit.core.copies import MIN_WIDTH, find_copies, fingerprints_of, usual_distance
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.seeds import derive_seed
from cbm_audit.data.given import Activations

_TOLERANCE = 5e-3  # of a fingerprint's length: a relative change of 1e-3 stays below it, in any direction
_COPY = 1e-6
_SAME_IMAGE = 0.5  # of the usual distance between two rows


def _id_digests(activations: Activations) -> np.ndarray:
    """(N,) with 0 for no id."""
    if activations.ids is None:
        return np.zeros(activations.values.shape[0], dtype=np.int64)
    return np.array([derive_seed(row_id) for row_id in activations.ids], dtype=np.int64)


def row_marks(values: np.ndarray) -> np.ndarray:
    """(n,) as format 1 of models recognised a row: by its exact values in half precision."""
    with np.errstate(over="ignore"):
        halves = values.astype(np.float32).astype(np.float16)
    return np.array([int(hashlib.sha256(row.tobytes()).hexdigest()[:12], 16) for row in halves], dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Matches:
    """Pairs of a row of some activations and an entry of a record, the closest first."""

    size: int  # N, the number of those rows
    rows: np.ndarray
    entries: np.ndarray

    def take(self, values: np.ndarray, missing: float) -> np.ndarray:
        """(N, ...): for each row, its closest entry's part of the (m, ...) values."""
        found = np.full((self.size, *values.shape[1:]), missing, dtype=values.dtype)
        rows, first = np.unique(self.rows, return_index=True)
        found[rows] = values[self.entries[first]]
        return found

    def any(self, flags: np.ndarray) -> np.ndarray:
        """(N, J): whether any of a row's entries has each of the (m, J) flags."""
        found = np.zeros((self.size, flags.shape[1]), dtype=bool)
        np.logical_or.at(found, self.rows, flags[self.entries])
        return found


@dataclass(frozen=True, eq=False)
class FittedRows:
    """What one fit saw. A model keeps one for each fit and repair that it has been through."""

    ids: np.ndarray  # (m,) digests
    fingerprints: np.ndarray  # (m, up to 64). A record of format 1 has none, and `row_marks` in the place of ids.
    for_concepts: np.ndarray  # (m, K) whether that concept learnt from the row; (m, 1) if all did alike
    for_head: np.ndarray  # (m,)
    from_labeller: bool = False  # the fit is known to have seen a labeller's output, and no true label
    scores: np.ndarray | None = None  # (m, K) from refits without the row's fold, if the fit was cross-validated
    folds: np.ndarray | None = None  # (m,)

    @classmethod
    def of(
        cls,
        activations: Activations,
        for_concepts: np.ndarray,
        for_head: np.ndarray | None = None,
        *,
        from_labeller: bool = False,
    ) -> "FittedRows":
        """From masks over all N rows of the activations: (N,) or (N, K), and (N,). The rows keep their order."""
        by_concept = for_concepts if for_concepts.ndim == 2 else for_concepts[:, None]
        if (by_concept == by_concept[:, :1]).all():
            by_concept = by_concept[:, :1]
        for_head = np.zeros(len(by_concept), dtype=bool) if for_head is None else for_head
        used = by_concept.any(axis=1) | for_head
        fingerprints = map_rows(fingerprints_of, activations.values)
        return cls(_id_digests(activations)[used], fingerprints[used], by_concept[used], for_head[used], from_labeller)

    def inherited(self, count: int) -> "FittedRows":
        """For a new model of `count` concepts that builds on this one's, which come first. Its scores are others."""
        own = self.for_concepts.shape[1]
        for_concepts = self.for_concepts if own == 1 else np.pad(self.for_concepts, ((0, 0), (0, count - own)))
        return replace(self, for_concepts=for_concepts, scores=None, folds=None)

    def match(self, activations: Activations, may_be_near: np.ndarray | None = None) -> Matches:
        """Find the rows that are in the record, by fingerprint or by id.

        The rows at the positions `may_be_near` also match an entry that they are a near copy of.
        """
        size = activations.values.shape[0]
        if not self.fingerprints.shape[1] or not len(self.ids):
            return Matches(size, *_equal_pairs(map_rows(row_marks, activations.values), self.ids))
        found = map_rows(fingerprints_of, activations.values)[:, : self.fingerprints.shape[1]]
        named = _equal_pairs(_id_digests(activations), self.ids)
        has_our_ids = self._are_the_same_images(found[named[0]], named[1])
        # With few features, other images lie within the tolerance too. Where ids tell them apart, only copies count.
        pairs = [self._within(found, _COPY if has_our_ids and found.shape[1] < MIN_WIDTH else _TOLERANCE)]
        if has_our_ids:
            pairs.append(named)
        if may_be_near is not None:
            unmatched = np.setdiff1d(may_be_near, np.hstack(pairs)[0])
            near, entries = find_copies(found[unmatched], self.fingerprints)
            pairs.append((unmatched[near], entries))
        rows, entries = np.hstack(pairs)
        order = np.argsort(np.linalg.norm(found[rows] - self.fingerprints[entries], axis=1))
        return Matches(size, rows[order], entries[order])

    def _within(self, fingerprints: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of a row and an entry that differ by at most that share of the row's length.

        Where there are enough features only directions count, so that a row is known after it was normalised.
        """
        points, entries = fingerprints[:, :MIN_WIDTH], self.fingerprints[:, :MIN_WIDTH]  # a tree is slow on more
        if points.shape[1] == MIN_WIDTH:
            points, entries = _directions(points), _directions(entries)
        near = scipy.spatial.KDTree(entries).query_ball_point(points, tolerance * np.linalg.norm(points, axis=1))
        rows = np.repeat(np.arange(len(points)), list(map(len, near)))
        return rows, np.concatenate([np.empty(0, dtype=int), *filter(None, near)])

    def _are_the_same_images(self, fingerprints: np.ndarray, entries: np.ndarray) -> bool:
        """Tell whether rows with our ids are our images. Another dataset may use the same ids, such as 1.jpg."""
        if not len(entries):
            return False
        usual = usual_distance(self.fingerprints)
        return bool(np.median(np.linalg.norm(fingerprints - self.fingerprints[entries], axis=1)) <= _SAME_IMAGE * usual)


def _directions(points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(ratio(points, np.linalg.norm(points, axis=1, keepdims=True)))


def _equal_pairs(keys: np.ndarray, recorded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero((keys != 0) & np.isin(keys, recorded))
    order = np.argsort(recorded)
    return rows, order[np.searchsorted(recorded[order], keys[rows])]
