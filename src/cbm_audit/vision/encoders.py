"""A frozen network read at a named layer and pooled to one vector an image."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError, choices
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.runtime import probe_image, weights_digest

OUTPUT = "output"


@dataclass(frozen=True)
class Network:
    module: torch.nn.Module  # the part whose layers can be named
    prepare: Callable[[Image.Image], torch.Tensor]
    forward: Callable[[torch.Tensor], Any]
    embed_text: Callable[[list[str]], torch.Tensor] | None = None  # into the space of `forward`'s output
    text_module: torch.nn.Module | None = None

    def embedded(self, texts: list[str]) -> torch.Tensor:
        if self.embed_text is None:
            raise InputError(
                f"A {type(self.module).__name__} has no text tower, so it can't read concept names. Use a dual "
                "encoder, such as google/siglip-base-patch16-224."
            )
        return self.embed_text(texts).float()


class _Reached(Exception):
    """Ends the forward pass at the wanted layer."""


def pool(output: Any, pooling: str, images: int) -> torch.Tensor:
    while not isinstance(output, torch.Tensor):
        output = next(iter(output.values())) if isinstance(output, Mapping) else output[0]
    if output.shape[0] != images or not 2 <= output.ndim <= 4:
        raise InputError(f"This layer gives the shape {tuple(output.shape)} for {images} images. Choose another layer.")
    if output.ndim == 2 or pooling == "flatten":
        return output.flatten(1)
    if output.ndim == 4:
        if pooling == "cls":
            raise InputError("Pooling 'cls' needs a layer of tokens, and this is a feature map. Use 'mean' or 'max'.")
        channels_last = output.shape[1] == output.shape[2] != output.shape[3]  # as in Swin
        output = output.flatten(1, 2) if channels_last else output.flatten(2).transpose(1, 2)
    tokens = output.float()
    return tokens[:, 0] if pooling == "cls" else tokens.amax(1) if pooling == "max" else tokens.mean(1)


@dataclass(frozen=True)
class Encoder:
    network: Network
    layer: str
    pooling: str

    def __post_init__(self) -> None:
        names = [OUTPUT, *(name for name, _ in self.network.module.named_modules() if name)]
        if self.layer not in names:
            outermost_first = sorted(names, key=lambda name: name.count("."))
            raise InputError(f"The backbone has no layer {self.layer!r}. {choices(self.layer, outermost_first, 80)}")

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        if self.layer == OUTPUT:
            return pool(self.network.forward(batch), self.pooling, len(batch))

        def stop(module: torch.nn.Module, inputs: Any, output: Any) -> None:
            raise _Reached(output)

        with self.network.module.get_submodule(self.layer).register_forward_hook(stop):
            try:
                self.network.forward(batch)
            except _Reached as reached:
                return pool(reached.args[0], self.pooling, len(batch))
        raise InputError(f"The layer {self.layer!r} isn't called when an image goes through. Choose another.")

    def width(self) -> int:
        with torch.inference_mode():
            return self(torch.stack([self.network.prepare(probe_image())] * 2)).shape[1]

    def space(self) -> str:
        """Digest of all that gives the features their meaning. Preprocessing counts by what it does to one image."""
        prepared = self.network.prepare(probe_image())
        preprocessing = [list(prepared.shape), [f"{float(channel.mean()):.2f}" for channel in prepared]]
        return digest_of([weights_digest(self.network.module), self.layer, self.pooling, preprocessing])
