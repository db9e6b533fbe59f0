"""What a part-pooled model reads beside its backbone's usual activations."""

from dataclasses import dataclass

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
