"""Any vision model of transformers."""

from __future__ import annotations

from typing import Literal

from PIL import Image

from cbm_audit.core.settings import ModelName
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading


class Transformers(Pretrained):
    kind: Literal["transformers"]
    model: ModelName

    def load(self) -> Network:
        with loading(self.model):
            return load_transformers(str(self.model))


def load_transformers(name: str) -> Network:
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(name)
    module = AutoModel.from_pretrained(name, dtype=torch.float32)

    def prepare(image: Image.Image) -> torch.Tensor:
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    def forward(batch: torch.Tensor) -> torch.Tensor:
        output = getattr(module, "get_image_features", module)(pixel_values=batch)
        if isinstance(output, torch.Tensor):
            return output
        # A classifier's checkpoint has no weights for ViT's dense pooler, which would then be random.
        has_dense_pooler = any(True for _ in getattr(getattr(module, "pooler", None), "parameters", list)())
        pooled = None if has_dense_pooler else getattr(output, "pooler_output", None)
        return output.last_hidden_state if pooled is None else pooled

    return Network(module.eval(), prepare, forward)
