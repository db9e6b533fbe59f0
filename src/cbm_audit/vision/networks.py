"""Loaders of backbones. Each takes its architecture and preprocessing from the weights' own config."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file

from cbm_audit.core.errors import InputError
from cbm_audit.vision.convnet import as_input, build_convnet
from cbm_audit.vision.encoders import Network

DINOV3_ENTRY = "dinov3_vitl16_dinotxt_tet1280d20h24l"
_TEXT_BATCH = 128


def too_long(text: str, tokens: int, limit: int) -> InputError:
    return InputError(f"The prompt {text!r} has {tokens} tokens, and the model reads at most {limit}. Shorten it.")


def load_convnet(weights: Path) -> Network:
    state = load_file(weights)
    module = build_convnet(len(state["classifier.bias"]))
    module.load_state_dict(state)
    return Network(module.eval(), as_input, module)


def load_timm(name: str) -> Network:
    import timm

    source = (
        f"local-dir:{name}" if Path(name).is_dir() else f"hf-hub:{name}" if "/" in name and ":" not in name else name
    )
    module = timm.create_model(source, pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return Network(module, prepare, module)


def _text_embedder(
    module: Any, tokenize: Callable[..., torch.Tensor], limit: int
) -> Callable[[list[str]], torch.Tensor]:
    def embed_text(texts: list[str]) -> torch.Tensor:
        for text in texts:  # tokenizers cut silently; a text that was cut fills more of a longer context
            longer = tokenize([text], context_length=4 * limit)[0]
            if (longer[limit:] != longer[-1]).any():
                raise too_long(text, int((longer != longer[-1]).sum()), limit)
        tokens = tokenize(texts, context_length=limit).to(next(module.parameters()).device)
        return torch.cat([module.encode_text(batch) for batch in tokens.split(_TEXT_BATCH)])

    return embed_text


def load_open_clip(name: str, pretrained: str | None) -> Network:
    import open_clip

    source = f"local-dir:{name}" if Path(name).is_dir() else name
    if pretrained is None and ":" not in source:
        raise InputError(f"open_clip's {name!r} would have random weights. Set `pretrained`, for example to 'openai'.")
    # OpenAI's weights need QuickGELU, which open_clip only warns about when the architecture's name lacks it.
    quick_gelu = bool(pretrained and open_clip.get_pretrained_cfg(source, pretrained).get("quick_gelu"))
    module, prepare = open_clip.create_model_from_pretrained(source, pretrained, force_quick_gelu=quick_gelu)
    module.eval()
    tokenizer = open_clip.get_tokenizer(source)
    return Network(
        module.visual, prepare, module.encode_image, _text_embedder(module, tokenizer, tokenizer.context_length), module
    )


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
    embed_text = _text_embedder(module, tokenizer.tokenize, 77)
    return Network(module, imagenet_preprocessing(224), module.encode_image, embed_text)


def load_custom(factory: str, weights: Path | None) -> Network:
    """`factory` is "module:function". The function returns a torch module and its preprocessing."""
    sys.path.insert(0, str(Path.cwd()))
    module_name, _, function = factory.partition(":")
    made = getattr(importlib.import_module(module_name), function)()
    if not (isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], torch.nn.Module)):
        raise InputError(
            f"{factory} must return (model, preprocess), where preprocess turns a PIL image into a tensor."
        )
    module, prepare = made
    if weights is not None:
        state = (
            load_file(weights) if weights.suffix == ".safetensors" else torch.load(weights, "cpu", weights_only=True)
        )
        module.load_state_dict(state.get("state_dict", state))
    return Network(module.eval(), prepare, module)
