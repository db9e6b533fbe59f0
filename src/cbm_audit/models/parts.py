"""What a part-pooled model reads beside its backbone's usual activations."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class PartPooling:
    """For each of P parts, the d features of a layer pooled as sum_x softmax_x(f . a(x)) a(x)."""

    layer: str
    finders: np.ndarray  # (P, d), the f of each part
