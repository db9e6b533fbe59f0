"""Similarity of image and text embeddings (Eq. 16): CLIP, SigLIP and DINOv3's text head."""

from collections.abc import Callable

import torch
from PIL import Image
from torch.nn.functional import normalize

from cbm_audit.vision.encoders import Network


def _cubed(vectors: torch.Tensor) -> torch.Tensor:
    # Appendix A.4 also divides by the standard deviation, which a cosine ignores.
    return (vectors - vectors.mean(dim=1, keepdim=True)) ** 3


class EmbeddingLabeller:
    def __init__(self, network: Network, similarity: str) -> None:
        self.network, self.module = network, network.text_module or network.module
        self.sharpen = _cubed if similarity == "cos_cubed" else torch.clone

    def prepare(self, image: Image.Image) -> torch.Tensor:
        return self.network.prepare(image)

    def embed(self, batch: torch.Tensor) -> torch.Tensor:
        return self.network.forward(batch)

    def scorer(self, prompts: list[str]) -> Callable[[torch.Tensor], torch.Tensor]:
        assert self.network.embed_text is not None
        texts = normalize(self.sharpen(self.network.embed_text(prompts).float()))

        def score(embeddings: torch.Tensor) -> torch.Tensor:
            with torch.autocast(embeddings.device.type, enabled=False):
                return normalize(self.sharpen(embeddings.float())) @ texts.T

        return score
