"""DINOv3 with its text head."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from PIL import Image

from cbm_audit.core.settings import LocalPath, ModelName, Section
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import text_embedder

DINOV3_ENTRY = "dinov3_vitl16_dinotxt_tet1280d20h24l"


class Dinov3Weights(Section):
    kind: Literal["dinov3"]
    weights: LocalPath
    backbone_weights: LocalPath
    repository: ModelName = "facebookresearch/dinov3"

    def network(self) -> Network:
        with loading(self.repository):
            return load_dinov3(str(self.repository), self.weights, self.backbone_weights)


class Dinov3(Dinov3Weights, Pretrained):
    def load(self) -> Network:
        return self.network()

    def embeds_text(self) -> bool:
        return self.layer == "output"


def imagenet_preprocessing(size: int) -> Callable[[Image.Image], torch.Tensor]:
    from torchvision import transforms

    return transforms.Compose(
        [
            transforms.Resize(size, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


def load_dinov3(repository: str, weights: Path, backbone_weights: Path) -> Network:
    module, tokenizer = torch.hub.load(
        repository,
        DINOV3_ENTRY,
        source="local" if Path(repository).is_dir() else "github",
        trust_repo=True,
        weights=str(weights),
        backbone_weights=str(backbone_weights),
    )
    module.eval()
    embed_text = text_embedder(module, tokenizer.tokenize, 77)
    return Network(module, imagenet_preprocessing(224), module.encode_image, embed_text)
