"""Simulated inputs of any size for a whole audit: activations, true and surrogate labels, classes and a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear


@dataclass(frozen=True)
class World:
    """Each class makes a tenth of the concepts likely. Each concept that is present adds its own direction."""

    features: int
    concepts: int
    classes: int

    @cached_property
    def is_typical(self) -> np.ndarray:
        return np.random.default_rng(0).random((self.classes, self.concepts)) < 0.1

    @cached_property
    def directions(self) -> np.ndarray:
        return np.random.default_rng(1).standard_normal((self.concepts, self.features), np.float32)

    def truth(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = np.where(self.is_typical, np.float32(0.6), np.float32(0.05))[codes]
        return (rng.random(chances.shape, np.float32) < chances).astype(np.float32)

    def with_noise(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return signal + 6 * rng.standard_normal(signal.shape, np.float32)

    def surrogate(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A tenth of the labels are flipped, and every other concept also fires on its neighbour."""
        labels = np.where(rng.random(truth.shape, np.float32) < 0.1, 1 - truth, truth)
        neighbours = np.roll(truth, 1, axis=1) * (rng.random(truth.shape, np.float32) < 0.5)
        labels[:, ::2] = np.maximum(labels, neighbours)[:, ::2]
        return labels

    def model(self) -> ConceptModel:
        """It reads each concept along its direction, and each class from up to 30 of its typical concepts."""
        weights = self.directions / self.features
        projection = Linear(weights, -weights @ (0.105 * self.directions.sum(axis=0)))
        used = self.is_typical & (self.is_typical.cumsum(axis=1) <= 30)
        head = Linear(used.astype(np.float32), -0.2 * used.sum(axis=1))
        names = [f"concept_{number}" for number in range(self.concepts)]
        return ConceptModel(
            names, (projection,), np.full(self.concepts, 0.4), head, list(map(str, range(self.classes)))
        )

    def sample(self, rows: int) -> dict[str, np.ndarray]:
        """Keywords for `audit`."""
        rng = np.random.default_rng(2)
        codes = rng.integers(self.classes, size=rows)
        truth = self.truth(codes, rng)
        return {
            "activations": self.with_noise(truth @ self.directions, rng),
            "surrogate": self.surrogate(truth, rng),
            "truth": truth,
            "classes": codes,
            "split": np.where(rng.random(rows) < 0.5, "train", "test"),
        }
