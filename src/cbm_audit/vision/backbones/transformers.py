"""Any vision model of transformers. A dual encoder, such as CLIP or SigLIP, brings its text tower."""

from __future__ import annotations

import json
import re
from functools import partial
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from cbm_audit.core.settings import ModelName, Section
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.feed import PixelValues
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import TEXT_BATCH, too_long
from cbm_audit.vision.weights import from_pretrained

_POOLED_BY_A_NORM = re.compile(r"beit|hiera|data2vec|(^|/)dit-", re.IGNORECASE)  # DiT is a BEiT


class TransformersWeights(Section):
    kind: Literal["transformers"]
    model: ModelName

    def network(self) -> Network:
        with loading(self.model):
            return load_transformers(str(self.model))


class Transformers(TransformersWeights, Pretrained):
    def load(self) -> Network:
        network = self.network()
        if (
            self.layer == "output"
            and _pooler_has(network.module, torch.nn.LayerNorm)
            and not _has_dense_pooler(network.module)
        ):
            # This enters the digest of the feature space, which must not match features read before the pooler.
            network.module.register_buffer("read_after_pooler", torch.ones(1))
        return network

    def corrections(self) -> list[str]:
        faults = ["let ViT-MAE mask patches at random"]
        if self.layer == "output" and _POOLED_BY_A_NORM.search(_family(self.model)):
            faults.append("read BEiT and Hiera before their pooler, which is part of their embedding")
        return faults

    def embeds_text(self) -> bool:
        return self.layer == "output"  # whether it has a text tower shows only once it is loaded

    def is_thread_safe(self) -> bool:
        return self.layer == "output"  # an inner layer is read by a hook that each call adds and removes


def _family(model: str | Path) -> str:
    """A folder's model type. Of a model on the Hub, only its name is known before it is downloaded."""
    try:
        return str(json.loads(Path(model, "config.json").read_bytes())["model_type"])
    except (OSError, ValueError, KeyError):
        return str(model)


def _pooler_has(module: torch.nn.Module, kind: type) -> bool:
    pooler = getattr(module, "pooler", None)
    return isinstance(pooler, torch.nn.Module) and any(isinstance(part, kind) for part in pooler.modules())


def _has_dense_pooler(module: torch.nn.Module) -> bool:
    return _pooler_has(module, torch.nn.Linear)


def _packed(processor: Any, image: Image.Image) -> torch.Tensor:
    """NaFlex's padded patches, with a last row that starts with the height and width of their grid."""
    inputs = processor(images=image, return_tensors="pt")
    patches = inputs["pixel_values"][0]
    grid = torch.zeros_like(patches[:1])
    grid[0, :2] = inputs["spatial_shapes"][0]
    return torch.cat([patches, grid])


def _unpacked(batch: torch.Tensor) -> dict[str, torch.Tensor]:
    patches, grids = batch[:, :-1], batch[:, -1, :2].long()
    is_real = torch.arange(patches.shape[1], device=batch.device) < grids.prod(dim=1, keepdim=True)
    return {"pixel_values": patches, "pixel_attention_mask": is_real.int(), "spatial_shapes": grids}


def load_transformers(name: str) -> Network:
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(name)
    module = from_pretrained(AutoModel, name)
    if module.config.model_type == "vit_mae":  # it drops and shuffles patches even in evaluation mode
        module.embeddings.random_masking = lambda patches, noise=None: (patches, None, None)
    is_naflex = module.config.model_type == "siglip2"  # SigLIP 2 at a fixed size has the type "siglip"
    prepare = partial(_packed, processor) if is_naflex else PixelValues(processor)

    def forward(batch: torch.Tensor) -> torch.Tensor:
        inputs = _unpacked(batch) if is_naflex else {"pixel_values": batch}
        output = getattr(module, "get_image_features", module)(**inputs)
        if isinstance(output, torch.Tensor):
            return output
        # Only some of a model's checkpoints have ViT's dense pooler, so all are read before it.
        pooled = None if _has_dense_pooler(module) else getattr(output, "pooler_output", None)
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
