"""OWL-ViT and OWLv2. A concept's score is that of its best box (Eq. 18 thresholds it)."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Literal

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import ModelName, Threshold
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.feed import PixelValues
from cbm_audit.vision.labellers.labeller import NetworkSettings
from cbm_audit.vision.precision import KEEP_FLOAT32
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import too_long
from cbm_audit.vision.weights import from_pretrained


class OwlViTSettings(NetworkSettings):
    kind: Literal["owlvit"]
    model: ModelName = "google/owlvit-base-patch32"
    keep_embeddings: bool = False
    threshold: Threshold = 0.1

    thread_safe: ClassVar = True

    def load(self) -> OwlViT:
        with loading(self.model):
            return OwlViT(str(self.model))

    def keeps_embeddings(self) -> bool:
        return self.keep_embeddings


class OwlViT:
    def __init__(self, name: str) -> None:
        from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, AutoProcessor

        if (family := AutoConfig.from_pretrained(name).model_type) not in ("owlvit", "owlv2"):
            raise InputError(f"{name} is a {family} model. `kind: owlvit` takes OWL-ViT or OWLv2; change either.")
        self.processor = AutoProcessor.from_pretrained(name)
        self.prepare = PixelValues(self.processor.image_processor)
        self.module = from_pretrained(AutoModelForZeroShotObjectDetection, name)
        self.towers = getattr(self.module, family)
        setattr(self.module.class_head, KEEP_FLOAT32, True)

    def embed(self, batch: torch.Tensor) -> torch.Tensor:
        """(images, boxes, text width + 1): the class head as an affine function of the unit text embedding."""
        features = self.module.image_embedder(pixel_values=batch)[0].flatten(1, 2)
        head = self.module.class_head
        with torch.autocast(batch.device.type, enabled=False):
            features = features.float()
            scale = head.elu(head.logit_scale(features)) + 1
            boxes = torch.nn.functional.normalize(head.dense0(features), dim=-1)
            return torch.cat([boxes, head.logit_shift(features)], dim=-1) * scale

    def scorer(self, prompts: list[str]) -> Callable[[torch.Tensor], torch.Tensor]:
        tokenizer = self.processor.tokenizer
        limit = self.module.config.text_config.max_position_embeddings
        for prompt in prompts:
            if (length := len(tokenizer(prompt, verbose=False)["input_ids"])) > limit:
                raise too_long(prompt, length, limit)
        tokens = tokenizer(prompts, padding="max_length", max_length=limit, return_tensors="pt").to(self.module.device)
        encoded = self.towers.text_model(input_ids=tokens["input_ids"], attention_mask=tokens["attention_mask"])
        texts = torch.nn.functional.normalize(self.towers.text_projection(encoded.pooler_output))

        def score(boxes: torch.Tensor) -> torch.Tensor:
            with torch.autocast(boxes.device.type, enabled=False):
                return (boxes[..., :-1] @ texts.T + boxes[..., -1:]).amax(dim=1).sigmoid()

        return score
