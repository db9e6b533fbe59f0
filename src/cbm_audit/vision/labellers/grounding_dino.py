"""Grounding DINO. As in VLG-CBM, a box's score is the geometric mean over a concept's tokens, and the best counts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from PIL import Image

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import Count, ModelName, Threshold
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.labellers.labeller import NetworkSettings
from cbm_audit.vision.runtime import loading
from cbm_audit.vision.text import too_long
from cbm_audit.vision.weights import from_pretrained


class GroundingDinoSettings(NetworkSettings):
    kind: Literal["grounding_dino"]
    model: ModelName = "IDEA-Research/grounding-dino-base"
    concepts_per_prompt: Count | None = None
    threshold: Threshold = 0.15

    def load(self) -> GroundingDino:
        with loading(self.model):
            return GroundingDino(str(self.model), self.concepts_per_prompt)

    def corrections(self) -> list[str]:
        faults = ["scored a concept by its best token, even an article, and not by its tokens' geometric mean"]
        if self.precision != "float32":
            faults.append("computed the positions that it samples in half precision on a CPU")
        return faults


def _phrase(prompt: str) -> str:
    """Strip the marks and the leading article, as VLG-CBM does, and "?", at which the model ends a phrase."""
    return re.sub(r"^an? ", "", " ".join(re.sub(r"[-,().?]", " ", prompt.lower()).split()))


@dataclass
class Caption:
    """Several concepts in one prompt: "[CLS] red . long beak . [SEP]"."""

    tokens: list[int]
    spans: list[slice]


@contextmanager
def _running_once(backbone: torch.nn.Module) -> Iterator[None]:
    """Within the block, every call gets the first call's output. The Swin backbone sees no text."""
    forward = backbone.forward
    outputs: list[Any] = []

    def first_output(*inputs: Any) -> Any:
        if not outputs:
            outputs.append(forward(*inputs))
        return outputs[0]

    backbone.forward = first_output
    try:
        yield
    finally:
        del backbone.forward


class GroundingDino:
    def __init__(self, name: str, concepts_per_prompt: int | None) -> None:
        from transformers import AutoProcessor, GroundingDinoForObjectDetection, __version__

        if tuple(map(int, __version__.split(".")[:2])) < (5, 23):
            raise InputError(
                f"transformers {__version__} puts Grounding DINO's full stops at the wrong position, which changes its "
                "scores. Run pip install 'transformers>=5.23'."
            )
        self.processor = AutoProcessor.from_pretrained(name)
        self.module = from_pretrained(GroundingDinoForObjectDetection, name)
        self.concepts_per_prompt = concepts_per_prompt
        # The sampling grid takes the type of these maps, and in bfloat16 it is most of a cell off.
        for projection in self.module.model.input_proj_vision:
            projection.register_forward_hook(lambda module, inputs, maps: maps.float())

    def prepare(self, image: Image.Image) -> Any:
        return self.processor.image_processor(images=image, return_tensors="pt")

    def embed(self, batch: list[Any]) -> list[Any]:
        return batch  # text enters the layers after the backbone, whose maps are too large to keep

    def captions(self, prompts: list[str]) -> list[Caption]:
        """The prompts in order, packed so that no caption passes the model's limit."""
        tokenizer, limit = self.processor.tokenizer, self.module.config.max_text_len
        stop = tokenizer.convert_tokens_to_ids(".")
        captions: list[Caption] = []
        for prompt in prompts:
            words = tokenizer(_phrase(prompt), add_special_tokens=False)["input_ids"]
            if not words:
                raise InputError(f"The prompt {prompt!r} has no words. Reword it.")
            if len(words) + 3 > limit:
                raise too_long(prompt, len(words) + 3, limit)
            last = captions[-1] if captions else None
            if last is None or len(last.tokens) + len(words) + 2 > limit or len(last.spans) == self.concepts_per_prompt:
                last = Caption([tokenizer.cls_token_id], [])
                captions.append(last)
            last.spans.append(slice(len(last.tokens), len(last.tokens) + len(words)))
            last.tokens += [*words, stop]
        return [Caption([*caption.tokens, tokenizer.sep_token_id], caption.spans) for caption in captions]

    def scorer(self, prompts: list[str]) -> Callable[[list[Any]], torch.Tensor]:
        captions = self.captions(prompts)
        return lambda batch: self._score_batch(batch, captions)

    def _score_batch(self, batch: list[Any], captions: list[Caption]) -> torch.Tensor:
        # Padding would change the scores, so only images of one size go through together, with one caption.
        by_size: dict[torch.Size, list[int]] = {}
        for row, image in enumerate(batch):
            by_size.setdefault(image["pixel_values"].shape, []).append(row)
        scores = torch.empty(len(batch), sum(len(caption.spans) for caption in captions))
        # On a CPU a batch is no faster, and each image in it takes over half a gigabyte.
        is_cpu = self.module.device.type == "cpu"
        for rows in [[row] for row in range(len(batch))] if is_cpu else by_size.values():
            pixels = torch.cat([batch[row]["pixel_values"] for row in rows]).to(self.module.device)
            with _running_once(self.module.model.backbone.conv_encoder):
                scores[rows] = torch.cat([self._score_caption(pixels, caption) for caption in captions], dim=1).cpu()
        return scores

    def _score_caption(self, pixels: torch.Tensor, caption: Caption) -> torch.Tensor:
        tokens = torch.tensor([caption.tokens] * len(pixels), device=pixels.device)
        logs = torch.nn.functional.logsigmoid(self.module(pixel_values=pixels, input_ids=tokens).logits.float())
        return torch.stack([logs[..., span].mean(dim=2).amax(dim=1).exp() for span in caption.spans], dim=1)
