"""Random streams that derive from names, so that adding one use changes no other."""

import hashlib
from collections.abc import Sequence

import numpy as np


def derive_seed(*names: object) -> int:
    text = "\x1f".join(str(name) for name in names)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


def generator(*names: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*names))


def sample_by_id(ids: Sequence[str], count: int | None, *names: object) -> np.ndarray:
    """Sorted positions of a uniform sample that depends on the ids, not their order. Larger samples hold smaller."""
    ranks = np.array([derive_seed(*names, row_id) for row_id in ids], dtype=np.int64)
    return np.sort(np.argsort(ranks)[:count])


def at_most(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`rows`, or a sorted uniform sample of them if there are more than `count`."""
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))
