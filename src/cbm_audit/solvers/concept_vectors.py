"""PCBM's concept vectors: a linear SVM for each concept, scored by the signed distance to its boundary."""

import numpy as np

from cbm_audit.solvers.linear import Linear


def concept_vector(positives: np.ndarray, negatives: np.ndarray, c: float, weights: np.ndarray | None = None) -> Linear:
    """`c` applies to the examples at unit overall spread, so it means the same for every backbone."""
    from sklearn.svm import SVC

    examples = np.vstack([positives, negatives], dtype=np.result_type(positives.dtype, np.float32))
    mean = examples.mean(axis=0)
    examples -= mean
    # What SVC(kernel="linear") finds, with the kernel from one matrix product instead of libsvm's loop.
    kernel = (examples @ examples.T).astype(np.float64)
    variance = np.trace(kernel) / examples.size or 1.0
    machine = SVC(kernel="precomputed", C=c).fit(kernel / variance, np.arange(len(examples)) < len(positives), weights)
    normal = (machine.dual_coef_.astype(examples.dtype) @ examples[machine.support_]).astype(np.float64) / variance
    length = np.linalg.norm(normal) or 1.0
    return Linear(normal / length, (machine.intercept_ - normal @ mean) / length)


def stack(vectors: list[Linear]) -> Linear:
    return Linear(np.vstack([v.weights for v in vectors]), np.concatenate([v.bias for v in vectors]))


def unit_rows(vectors: np.ndarray) -> Linear:
    """Text embeddings or Gaussian draws (B.1) as directions, with no bias."""
    return Linear(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.zeros(len(vectors)))


def random_directions(count: int, width: int, rng: np.random.Generator) -> Linear:
    return unit_rows(rng.standard_normal((count, width)))
