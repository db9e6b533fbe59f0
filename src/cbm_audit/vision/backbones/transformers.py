"""Any vision model of transformers. A dual encoder, such as CLIP or SigLIP, brings its text tower."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from PIL import Image

from cbm_audit.core.settings import ModelName, Section
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import TEXT_BATCH, too_long
from cbm_audit.vision.weights import from_pretrained


class TransformersWeights(Section):
    kind: Literal["transformers"]
    model: ModelName

    def network(self) -> Network:
        with loading(self.model):
            return load_transformers(str(self.model))


class Transformers(TransformersWeights, Pretrained):
    def load(self) -> Network:
        return self.network()

    def corrections(self) -> list[str]:
        return ["let ViT-MAE mask patches at random"]

    def embeds_text(self) -> bool:
        return self.layer == "output"  # whether it has a text tower shows only once it is loaded

    def is_thread_safe(self) -> bool:
        return self.layer == "output"  # an inner layer is read by a hook that each call adds and removes


def load_transformers(name: str) -> Network:
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(name)
    module = from_pretrained(AutoModel, name)
    if module.config.model_type == "vit_mae":  # it drops and shuffles patches even in evaluation mode
        module.embeddings.random_masking = lambda patches, noise=None: (patches, None, None)

    def prepare(image: Image.Image) -> torch.Tensor:
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    def forward(batch: torch.Tensor) -> torch.Tensor:
        output = getattr(module, "get_image_features", module)(pixel_values=batch)
        if isinstance(output, torch.Tensor):
            return output
        # Only some of a model's checkpoints have ViT's dense pooler, so all are read before it.
        has_dense_pooler = any(True for _ in getattr(getattr(module, "pooler", None), "parameters", list)())
        pooled = None if has_dense_pooler else getattr(output, "pooler_output", None)
        return output.last_hidden_state if pooled is None else pooled

    is_dual = hasattr(module, "get_image_features") and hasattr(module, "get_text_features")
    return Network(module, prepare, forward, partial(_embed_text, name, module) if is_dual else None)


def _embed_text(name: str, module: Any, texts: list[str]) -> torch.Tensor:
    from transformers import AutoTokenizer

    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name)
    limit = min(module.config.text_config.max_position_embeddings, tokenizer.model_max_length)
    # SigLIP was trained on lower case, padded to full length and unmasked, and it reads the last position.
    is_siglip = module.config.model_type.startswith("siglip")
    spelt = [text.lower() for text in texts] if is_siglip else texts
    for text, ids in zip(texts, tokenizer(spelt, verbose=False)["input_ids"], strict=True):
        if len(ids) > limit:
            raise too_long(text, len(ids), limit)
    padding = {"padding": "max_length", "max_length": limit, "return_attention_mask": not is_siglip}
    outputs = []
    for start in range(0, len(texts), TEXT_BATCH):
        tokens = tokenizer(spelt[start : start + TEXT_BATCH], return_tensors="pt", **padding)
        outputs.append(module.get_text_features(**tokens.to(module.device)).pooler_output)
    return torch.cat(outputs)
