"""Concepts-task leakage, CTL, and interconcept leakage, ICL (Parisini et al., 2025, arXiv:2504.14094)."""

from functools import lru_cache, partial

import numpy as np
import scipy
from scipy.special import digamma

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, derive_seed, generator

MOST_ROWS_CTL, MOST_ROWS_ICL = 10_000, 2000
_NEIGHBOURS = 3
_MIN_ROWS = 10


def _is_discrete(values: np.ndarray) -> bool:
    return bool(((values == np.round(values)) | np.isnan(values)).all())


def _jitter_seed(seed: int) -> int:
    """For the tiny noise with which scikit-learn breaks ties."""
    return derive_seed("information", seed) % 2**32


def _task_information(values: np.ndarray, codes: np.ndarray, discrete: bool, seed: int) -> float:
    """I(values; class) in nats: by counting, or by the nearest-neighbour estimator of Ross (2014)."""
    from sklearn.feature_selection import mutual_info_classif
    from sklearn.metrics import mutual_info_score

    if discrete or np.ptp(values) == 0:
        return mutual_info_score(np.unique(values, return_inverse=True)[1], codes)
    column = values[:, None].astype(np.float64)
    return mutual_info_classif(column, codes, n_neighbors=_NEIGHBOURS, random_state=_jitter_seed(seed))[0]


def concept_task_leakage(scores: np.ndarray, truth: np.ndarray, codes: np.ndarray, seed: int) -> np.ndarray:
    """(K,) CTL_i = max(0, I(c_hat_i; y) - I(c_i; y)) / H(y): what a score tells of the class beyond its true label.

    `scores` and `truth` are (N, K) with NaN for unknown, and `codes` (N,) with -1. Both terms come from the same rows:
    at most `MOST_ROWS_CTL` of those where all three are known.
    """
    discrete, found = _is_discrete(scores), np.full(scores.shape[1], np.nan)
    for concept, (score, label) in enumerate(zip(scores.T, truth.T, strict=True)):
        rows = at_most(np.flatnonzero(~np.isnan(score + label) & (codes >= 0)), MOST_ROWS_CTL, generator("CTL", seed))
        sizes = np.bincount(codes[rows])
        if len(rows) < _MIN_ROWS or sizes.max() < 2:
            continue
        learnt = _task_information(score[rows], codes[rows], discrete, seed)
        true = _task_information(label[rows], codes[rows], True, seed)
        found[concept] = ratio(max(learnt - true, 0), scipy.stats.entropy(sizes))
    return found


def _information(first: np.ndarray, second: np.ndarray, discrete: bool, seed: int) -> float:
    """I(first; second) in nats: by counting, or by the estimator of Kraskov, Stögbauer and Grassberger (2004)."""
    from sklearn.metrics import mutual_info_score

    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    if discrete:
        return mutual_info_score(first.astype(np.int64), second.astype(np.int64))
    points = np.column_stack([first, second])
    noise = generator("information", seed).normal(size=points.shape)  # breaks ties
    return _kraskov(points + 1e-10 * np.abs(points).mean(axis=0) * noise)


def _kraskov(points: np.ndarray) -> float:
    """I = psi(N) + psi(k) - mean(psi(n_x + 1) + psi(n_y + 1)) for (N, 2) points.

    n_x counts the points that are closer in x than the k-th neighbour is in the maximum norm. As in the code of
    Parisini et al., and unlike in scikit-learn, the two columns aren't standardised first.
    """
    radii = np.nextafter(scipy.spatial.KDTree(points).query(points, k=_NEIGHBOURS + 1, p=np.inf)[0][:, -1], 0)
    axes = (points[:, :1], points[:, 1:])
    with_itself = [
        scipy.spatial.KDTree(axis).query_ball_point(axis, radii, p=np.inf, return_length=True) for axis in axes
    ]
    return max(0.0, digamma(len(points)) + digamma(_NEIGHBOURS) - digamma(with_itself).sum(axis=0).mean())


def _shared_with_later(values: np.ndarray, known: np.ndarray, seed: int, concept: int) -> np.ndarray:
    """(K,) I(i; j) / sqrt(I(i; i) I(j; j)) for concept i and each later one, on the rows where both are known."""
    discrete, shared = _is_discrete(values), np.full(values.shape[1], np.nan)
    for other in range(concept + 1, values.shape[1]):
        rows = known[:, concept] & known[:, other]
        first, second = values[rows, concept], values[rows, other]
        if len(first) >= _MIN_ROWS:
            own = _own_information(first.tobytes(), discrete, seed) * _own_information(second.tobytes(), discrete, seed)
            shared[other] = ratio(_information(first, second, discrete, seed), np.sqrt(own))
    return shared


@lru_cache(maxsize=1024)
def _own_information(column: bytes, discrete: bool, seed: int) -> float:
    """I(x; x), which stands in for the entropy. With complete labels, every pair asks for the same few."""
    values = np.frombuffer(column)
    return _information(values, values, discrete, seed)


def interconcept_leakage(scores: np.ndarray, truth: np.ndarray, seed: int) -> np.ndarray:
    """(K,) what each score tells of the others beyond what the true labels do: the mean over j != i of

        ICL_ij = max(0, I(c_hat_i; c_hat_j) / sqrt(I(c_hat_i; c_hat_i) I(c_hat_j; c_hat_j)) - the same for c).

    `scores` and `truth` are (N, K), with NaN for unknown. At most `MOST_ROWS_ICL` labelled rows are used. Pairs in
    which a score or a label is constant are left out of the mean.
    """
    known = ~np.isnan(scores + truth)
    rows = at_most(np.flatnonzero(known.any(axis=1)), MOST_ROWS_ICL, generator("ICL", seed))

    def shared(values: np.ndarray) -> np.ndarray:
        of_concept = partial(_shared_with_later, values[rows].astype(np.float64), known[rows], seed)
        upper = np.array(parallel_map(of_concept, range(values.shape[1])))
        return np.fmax(upper, upper.T)

    return known_mean(np.maximum(shared(scores) - shared(truth), 0), axis=1)
