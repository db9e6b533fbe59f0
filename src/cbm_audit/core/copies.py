"""Fingerprints of rows, and the search for rows that are copies or near copies of others.

A row's j nearest neighbours are its near copies if the next is at least 1 / 0.6 times as far, and they lie within 0.4
of the usual distance between rows. In m intrinsic dimensions, independent rows have a ratio of distances below r with
the chance r^(m j), so these chances must also pass Benjamini and Hochberg's test at 5%.

A row with more than 31 copies shows no gap. Its 32 nearest count if they lie within 0.08 of the usual distance, about
equally far, and a fifth of all rows are like it. A sparse row with under 16 non-zeros has no copies. Of over 50,000
rows, only those that could judge are looked up.
"""

import hashlib

import numpy as np

from cbm_audit.core.arrays import ratio

WIDTH = 64
MIN_WIDTH = 16  # with fewer features, independent rows fall close together too, so only exact copies are found
_NEIGHBOURS = 32
_GAP = 0.6  # a copy is at most this share of the way to the next row that isn't one
_NEAR = 0.4  # and at most this share of the usual distance between two rows
_EXACT = 1e-6  # of that distance
_FALSE_DISCOVERIES = 0.05
_MANY = 0.2  # the share of rows that must lie in clouds of copies for any to count
_TIGHT, _EVEN = 0.08, 1.1  # a cloud of copies: its radius as a share of the usual distance, and its growth


def _signs(name: bytes, rows: int, columns: int) -> np.ndarray:
    """Saved models depend on these signs, so they come from a hash and not from a generator that NumPy may change."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(name).digest(rows * columns // 8), np.uint8))
    return 2 * bits.reshape(rows, columns).astype(np.float32) - 1


def fingerprints_of(values: np.ndarray) -> np.ndarray:
    """Project (n, d) rows onto 64 fixed vectors of random signs, which roughly keeps their distances.

    The first 16 are those that format 2 of models stored. Rows of up to 16 features stay as they are.
    """
    features = values.shape[1]
    if features <= MIN_WIDTH:
        return values.astype(np.float32)
    signs = [_signs(b"fingerprint", features, MIN_WIDTH), _signs(b"further", features, WIDTH - MIN_WIDTH)]
    return values.astype(np.float32) @ np.hstack(signs)


def usual_distance(points: np.ndarray) -> float:
    """Return the root mean square distance between two of the (n, p) points."""
    return float(np.sqrt(2 * points.var(axis=0, dtype=np.float64).sum()))


def _before_a_gap(distances: np.ndarray, usual: float) -> np.ndarray:
    """Return how many of each row's neighbours are near copies, from their (n, k) ascending distances d.

    The first j are if d_j / d_(j+1) < 0.6. Among independent points that fill m dimensions, that ratio is below r with
    the chance r^(m j) (Facco et al., 2017), which is not small where m is. So these chances must also pass the test of
    Benjamini and Hochberg.
    """
    count, neighbours = distances.shape
    growth = np.nan_to_num(ratio(distances[:, -1], distances[:, neighbours // 2 - 1]), nan=1)
    dimensions = np.log(2) / max(np.median(np.log(growth)), 1e-3)
    ratios = np.nan_to_num(ratio(distances[:, :-1], distances[:, 1:]), nan=1)
    is_gap = (ratios < _GAP) & (distances[:, :-1] < _NEAR * usual)
    chances = np.where(is_gap, ratios ** (dimensions * np.arange(1, neighbours)), 1)
    ranked = np.sort(chances.min(axis=1))
    level = ranked[ranked <= _FALSE_DISCOVERIES * np.arange(1, count + 1) / count].max(initial=-1)
    return ((chances <= level) * np.arange(1, neighbours)).max(axis=1)


def _are_all_copies(distances: np.ndarray, usual: float) -> np.ndarray:
    """Return the (n,) mask of the rows with more copies than neighbours, so that no gap shows.

    All neighbours are then very near, and about equally so, as noise in many dimensions leaves them. A few such rows
    may be the dense middle of a cluster, so they must be many.
    """
    last, middle = distances[:, -1], distances[:, distances.shape[1] // 2 - 1]
    is_cloud = (last < _TIGHT * usual) & (last < _EVEN * middle)
    return is_cloud & (is_cloud.mean() >= _MANY)


def find_copies(
    queries: np.ndarray, reference: np.ndarray, own_rows: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of a row of the (n, p) queries and a row of the (m, p) reference that is its copy or near copy.

    If the queries are rows of the reference, `own_rows` has their positions there.
    """
    from sklearn.neighbors import NearestNeighbors  # slow to import

    count = min(_NEIGHBOURS, len(reference) - (own_rows is not None))
    if not len(queries) or count < 1:
        return np.empty(0, dtype=int), np.empty(0, dtype=int)
    search = NearestNeighbors(algorithm="brute").fit(reference)
    distances, nearest = search.kneighbors(queries, count + (own_rows is not None))
    if own_rows is not None:
        distances = distances[:, 1:]  # the first is the row itself, or a copy that is as near
        nearest = np.where(nearest[:, 1:] == own_rows[:, None], nearest[:, :1], nearest[:, 1:])
    usual = usual_distance(reference)
    copies = (distances <= _EXACT * usual).sum(axis=1)
    if reference.shape[1] >= MIN_WIDTH and count == _NEIGHBOURS:
        copies = np.maximum(copies, _before_a_gap(distances.astype(float), usual))
        copies[_are_all_copies(distances, usual)] = count
    rows, places = np.nonzero(np.arange(count) < copies[:, None])
    return rows, nearest[rows, places]
