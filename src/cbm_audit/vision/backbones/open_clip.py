"""The image tower of a model of open_clip, with its text tower beside it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import ModelName, Section
from cbm_audit.vision.backbones.backbone import Pretrained
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import text_embedder


class OpenClipWeights(Section):
    kind: Literal["open_clip"]
    model: ModelName
    pretrained: str | None = None

    def network(self) -> Network:
        with loading(self.model):
            return load_open_clip(str(self.model), self.pretrained)


class OpenClip(OpenClipWeights, Pretrained):
    def load(self) -> Network:
        return self.network()

    def embeds_text(self) -> bool:
        return self.layer == "output"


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
        module.visual, prepare, module.encode_image, text_embedder(module, tokenizer, tokenizer.context_length), module
    )
