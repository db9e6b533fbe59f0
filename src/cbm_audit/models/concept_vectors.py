"""PCBM's concept vectors: a linear SVM for each concept, scored by the signed distance to its boundary."""

import numpy as np
from sklearn.svm import SVC

from cbm_audit.models.basis import overall_spread
from cbm_audit.models.concept_model import Linear


def svm(
    examples: np.ndarray, labels: np.ndarray, c: float, weights: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """What SVC(kernel="linear") finds, with the kernel from one matrix product instead of libsvm's loop."""
    machine = SVC(kernel="precomputed", C=c).fit(examples @ examples.T, labels, sample_weight=weights)
    return machine.dual_coef_[0] @ examples[machine.support_], float(machine.intercept_[0])


def concept_vector(positives: np.ndarray, negatives: np.ndarray, c: float, weights: np.ndarray | None = None) -> Linear:
    """`c` applies to the examples at unit overall spread, so it means the same for every backbone."""
    examples = np.vstack([positives, negatives]).astype(np.float64)
    mean, spread = examples.mean(axis=0), overall_spread(examples)
    normal, intercept = svm((examples - mean) / spread, np.arange(len(examples)) < len(positives), c, weights)
    length = np.linalg.norm(normal) or 1.0
    return Linear(normal[None] / length, np.array([(intercept * spread - normal @ mean) / length]))


def stack(vectors: list[Linear]) -> Linear:
    return Linear(np.vstack([v.weights for v in vectors]), np.concatenate([v.bias for v in vectors]))


def unit_rows(vectors: np.ndarray) -> Linear:
    """Text embeddings or Gaussian draws (B.1) as directions, with no bias."""
    return Linear(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.zeros(len(vectors)))


def random_directions(count: int, width: int, rng: np.random.Generator) -> Linear:
    return unit_rows(rng.standard_normal((count, width)))
