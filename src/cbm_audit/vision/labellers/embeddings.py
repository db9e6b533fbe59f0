"""Similarity of image and text embeddings (Eq. 16): CLIP, SigLIP and DINOv3's text head."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Literal

from cbm_audit.core.settings import Threshold
from cbm_audit.vision.backbones.backbone import Backbone
from cbm_audit.vision.backbones.dinov3 import Dinov3Weights
from cbm_audit.vision.backbones.open_clip import OpenClipWeights
from cbm_audit.vision.backbones.transformers import TransformersWeights
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.labellers.labeller import Labeller, NetworkSettings
from cbm_audit.vision.runtime import loading, probe_image


class _SimilaritySettings(NetworkSettings):
    similarity: Literal["cosine", "cos_cubed"] = "cosine"
    threshold: Threshold = "median"

    chunk_rows: ClassVar = 256

    def keeps_embeddings(self) -> bool:
        return True

    def can_read(self, backbone: Backbone) -> bool:
        # Every key that the two have in common names the weights or the precision.
        common = type(self).model_fields.keys() & type(backbone).model_fields.keys()
        return backbone.layer == "output" and all(getattr(self, key) == getattr(backbone, key) for key in common)


class OpenClipSettings(OpenClipWeights, _SimilaritySettings):
    def load(self) -> EmbeddingLabeller:
        return EmbeddingLabeller(self.network(), self.similarity)


class TransformersSettings(TransformersWeights, _SimilaritySettings):
    thread_safe: ClassVar = True

    def load(self) -> EmbeddingLabeller:
        return EmbeddingLabeller(self.network(), self.similarity)

    def can_share(self, other: object) -> bool:
        return isinstance(other, TransformersSettings) and self.for_embeddings() == other.for_embeddings()


class Dinov3Settings(Dinov3Weights, _SimilaritySettings):
    def load(self) -> EmbeddingLabeller:
        return EmbeddingLabeller(self.network(), self.similarity)


def _cubed(vectors: torch.Tensor) -> torch.Tensor:
    # Appendix A.4 also divides by the standard deviation, which a cosine ignores.
    return (vectors - vectors.mean(dim=1, keepdim=True)) ** 3


class EmbeddingLabeller:
    def __init__(self, network: Network, similarity: str) -> None:
        self.network, self.module = network, network.text_module or network.module
        self.prepare = network.prepare
        self.sharpen = _cubed if similarity == "cos_cubed" else torch.clone

    def embed(self, batch: torch.Tensor) -> torch.Tensor:
        return self.network.forward(batch)

    def scorer(self, prompts: list[str]) -> Callable[[torch.Tensor], torch.Tensor]:
        normalize = torch.nn.functional.normalize
        texts = normalize(self.sharpen(self.network.embedded(prompts)))

        def score(embeddings: torch.Tensor) -> torch.Tensor:
            with torch.autocast(embeddings.device.type, enabled=False):
                return normalize(self.sharpen(embeddings.float())) @ texts.T

        return score


def try_out(labeller: Labeller, prompts: list[str], name: str) -> None:
    """Read the prompts, and score one image by similarity: any model loads as such a labeller, but not all work."""
    with torch.inference_mode():
        score = labeller.scorer(prompts)
        if isinstance(labeller, EmbeddingLabeller):
            with loading(name):
                score(labeller.embed(labeller.prepare(probe_image())[None]))
