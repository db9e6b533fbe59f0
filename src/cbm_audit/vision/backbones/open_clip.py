"""The image tower of a model of open_clip, with its text tower beside it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.settings import ModelName
from cbm_audit.models.record import PENULTIMATE
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.corrections import Correctable
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import text_embedder

_DEFAULTS = "default"
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


def _file_or_tag(name: str | Path, info: ValidationInfo) -> str | Path:
    """Return the name as a path if it is a file, which counts by its content, and otherwise as a tag."""
    folders = info.context["folders"] if info.context else [Path()]
    files = (folder / Path(name).expanduser() for folder in folders)
    return next((file for file in files if file.is_file()), str(name))


class OpenClipWeights(Correctable):
    kind: Literal["open_clip"]
    model: ModelName
    pretrained: Annotated[str | Path, Field(union_mode="left_to_right"), AfterValidator(_file_or_tag)] | None = None
    pretrained_tag: str | None = None  # for a file: the published weights that it is, or was fine-tuned from

    def network(self) -> Network:
        with loading(self.model):
            pretrained = None if self.pretrained is None else str(self.pretrained)
            return load_open_clip(str(self.model), pretrained, self.pretrained_tag)

    def corrections(self) -> list[str]:
        if isinstance(self.pretrained, Path):
            return ["gave a file of weights open_clip's default preprocessing and activation, and not their own"]
        return []


class OpenClip(OpenClipWeights, Pretrained):
    def load(self) -> Network:
        network = self.network()
        return _before_projection(network) if self.layer == PENULTIMATE else network

    def embeds_text(self) -> bool:
        return self.layer == "output"


def _before_projection(network: Network) -> Network:
    """Return a ResNet whose attention pooling doesn't project, as VLG-CBM's `use_clip_penultimate` has it.

    The pooling uses the projection's weights without calling it, so no hook could read its input.
    """
    pooling: Any = getattr(network.module, "attnpool", None)
    if pooling is None:
        raise InputError(f"Only CLIP's ResNets have the layer {PENULTIMATE!r}. Choose another layer.")
    width = pooling.c_proj.in_features
    pooling.c_proj = torch.nn.Linear(width, width)
    torch.nn.init.eye_(pooling.c_proj.weight)
    torch.nn.init.zeros_(pooling.c_proj.bias)
    marker = torch.nn.Identity()
    network.module.add_module(PENULTIMATE, marker)
    return Network(network.module, network.prepare, lambda batch: marker(network.forward(batch)))


def _how_trained(name: str, file: str, tag: str | None) -> dict[str, Any]:
    """Return the preprocessing and activation for a file of weights, which only its tag records."""
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(name)
    if tag == _DEFAULTS or (tag is None and not tags):
        return {}
    if tag is not None and tag not in tags:
        raise InputError(f"open_clip's {name!r} has no tag {tag!r}. {choices(tag, [*tags, _DEFAULTS])}")
    configs = [open_clip.get_pretrained_cfg(name, each) for each in ([tag] if tag else tags)]
    found = [{key: config.get(key) or None for key in (*_PREPROCESSING, "quick_gelu")} for config in configs]
    if any(each != found[0] for each in found):
        raise InputError(
            f"{file}: the published weights of {name!r} differ in preprocessing or activation, and a file doesn't say "
            f"which it needs. Set `pretrained_tag` to the weights that it comes from ({', '.join(tags)}), or to "
            f"{_DEFAULTS!r} if it was trained with open_clip's defaults."
        )
    return found[0]


def _text_encoder(clip: Any) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return `encode_text`, without the padding where the text tower is causal and so never reads it.

    A concept's name fills about a tenth of CLIP's context.
    """
    if getattr(clip, "attn_mask", None) is None or getattr(clip, "text_pool_type", None) != "argmax":
        return clip.encode_text
    tower: Any = torch.nn.ModuleDict({"clip": clip})
    tower.forward = clip.encode_text

    def encode(tokens: torch.Tensor) -> torch.Tensor:
        length = int(tokens.argmax(dim=1).max()) + 1  # the token that ends a text has the highest number
        shortened = {
            "clip.positional_embedding": clip.positional_embedding[:length],
            "clip.attn_mask": clip.attn_mask[:length, :length],
        }
        return torch.func.functional_call(tower, shortened, tokens[:, :length])

    return encode


def load_open_clip(name: str, pretrained: str | None, tag: str | None = None) -> Network:
    import open_clip

    source = f"local-dir:{name}" if Path(name).is_dir() else name
    if pretrained is None and ":" not in source:
        raise InputError(f"open_clip's {name!r} would have random weights. Set `pretrained`, for example to 'openai'.")
    published, preprocessing = open_clip.get_pretrained_cfg(source, pretrained) if pretrained else {}, {}
    if pretrained and ":" not in source and not published and Path(pretrained).is_file():
        published = _how_trained(source, pretrained, tag)
        preprocessing = {f"image_{key}": published.get(key) for key in _PREPROCESSING}
    elif tag is not None:
        raise InputError("`pretrained_tag` describes a file of weights. Give that file as `pretrained`, or remove it.")
    # OpenAI's weights need QuickGELU, which open_clip only warns about when the architecture's name lacks it.
    module, prepare = open_clip.create_model_from_pretrained(
        source, pretrained, force_quick_gelu=bool(published.get("quick_gelu")), **preprocessing
    )
    module.eval()
    tokenizer = open_clip.get_tokenizer(source)
    embed_text = text_embedder(module, _text_encoder(module), tokenizer, tokenizer.context_length)
    return Network(module.visual, prepare, module.encode_image, embed_text, module)
