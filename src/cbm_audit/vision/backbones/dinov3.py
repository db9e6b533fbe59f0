"""DINOv3 with its text head."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from PIL import Image

from cbm_audit.core.settings import LocalPath, ModelName
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.corrections import Correctable
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import text_embedder
from cbm_audit.vision.weights import read_state, refuse_missing

DINOV3_ENTRY = "dinov3_vitl16_dinotxt_tet1280d20h24l"


class Dinov3Weights(Correctable):
    kind: Literal["dinov3"]
    weights: LocalPath
    backbone_weights: LocalPath
    repository: ModelName = "facebookresearch/dinov3"

    def network(self) -> Network:
        with loading(self.repository):
            return load_dinov3(str(self.repository), self.weights, self.backbone_weights)

    def corrections(self) -> list[str]:
        return ["resized images to 224 pixels, where DINOv3 resizes them to 256 and crops 224"]


class Dinov3(Dinov3Weights, Pretrained):
    def load(self) -> Network:
        return self.network()

    def embeds_text(self) -> bool:
        return self.layer == "output"


def imagenet_preprocessing(resize: int, crop: int) -> Callable[[Image.Image], torch.Tensor]:
    from torchvision import transforms

    return transforms.Compose(
        [
            transforms.Resize(resize, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(crop),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


def load_dinov3(repository: str, weights: Path, backbone_weights: Path) -> Network:
    """Build DINOv3 and load its weights. Its own loader minds file names, caches by them, and passes gaps."""
    from open_clip.tokenizer import default_bpe

    module, tokenizer = torch.hub.load(
        repository,
        DINOV3_ENTRY,
        source="local" if Path(repository).is_dir() else "github",
        trust_repo=True,
        pretrained=False,
        bpe_path_or_url=default_bpe(),  # CLIP's vocabulary, which it would download every time
    )
    backbone = module.visual_model.backbone
    missing = backbone.load_state_dict(read_state(Path(backbone_weights)), strict=False).missing_keys
    refuse_missing(backbone_weights, backbone, missing)
    missing = module.load_state_dict(read_state(Path(weights)), strict=False).missing_keys
    refuse_missing(
        weights, module, [key for key in missing if not key.startswith(("visual_model.backbone.", "logit_"))]
    )
    module.eval()
    embed_text = text_embedder(module, module.encode_text, tokenizer.tokenize, 77)
    return Network(module, imagenet_preprocessing(256, 224), module.encode_image, embed_text)
