"""What a part-pooled model reads beside its backbone's usual activations."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

# Saved models depend on it. Under a plain softmax every position counts a little, which a probe can amplify.
CUTOFF = 0.1


@dataclass(frozen=True, eq=False)
class PartPooling:
    """For each of P parts, the mean of a layer's d features a(x) over the positions x, with the weights

    max(exp(f . a(x) - max_y f . a(y)) - CUTOFF, 0).
    """

    layer: str
    finders: np.ndarray  # (P, d), the f of each part

    def blocks(self, width: int) -> list[tuple[int, int]]:
        """Return the ranges that the usual features, and then each part's, take up among `width` activations."""
        edges = [0, *range(width - self.finders.size, width + 1, self.finders.shape[1])]
        return list(pairwise(edges))
