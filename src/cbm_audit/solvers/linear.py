"""An affine map, which is what every solver returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Linear:
    weights: np.ndarray  # (outputs, inputs)
    bias: np.ndarray  # (outputs,)

    @classmethod
    def zeros(cls, outputs: int, inputs: int) -> "Linear":
        return cls(np.zeros((outputs, inputs)), np.zeros(outputs))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values) @ self.weights.T + self.bias

    def standardised(self, mean: np.ndarray, spread: np.ndarray) -> "Linear":
        """The layer that gives (output - mean) / spread."""
        return Linear(self.weights / spread[:, None], (self.bias - mean) / spread)

    def select(self, outputs: np.ndarray) -> "Linear":
        return Linear(self.weights[outputs], self.bias[outputs])
