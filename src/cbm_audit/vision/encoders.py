"""A frozen network read at named layers and pooled to one vector an image."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from PIL import Image

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError, choices
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.runtime import colourful_image, probe_image, weights_digest

OUTPUT = "output"
AND = "+"  # joins the names of layers whose features are set side by side
RANDOM_PREPROCESSING = (
    "The preprocessing gives a different tensor each time for the same image, so results can't be repeated. Give the "
    "one for evaluation, without random crops or flips."
)
_TRIALS = 12  # a flip of half the images escapes one time in 2,000


@dataclass(frozen=True)
class Network:
    module: torch.nn.Module  # the part whose layers can be named
    prepare: Callable[[Image.Image], torch.Tensor]
    forward: Callable[[torch.Tensor], Any]
    embed_text: Callable[[list[str]], torch.Tensor] | None = None  # into the space of `forward`'s output
    text_module: torch.nn.Module | None = None

    def prepares_at_random(self) -> bool:
        first, *others = (self.prepare(colourful_image()) for _ in range(_TRIALS))
        return not all(torch.equal(first, other) for other in others)

    def embedded(self, texts: list[str]) -> torch.Tensor:
        if self.embed_text is None:
            raise InputError(
                f"A {type(self.module).__name__} has no text tower, so it can't read concept names. Use a dual "
                "encoder, such as google/siglip-base-patch16-224."
            )
        return self.embed_text(texts).float()


class _Reached(Exception):
    """Ends the forward pass at the wanted layer."""


def _first_tensor(output: Any) -> torch.Tensor:
    while not isinstance(output, torch.Tensor):
        output = next(iter(output.values())) if isinstance(output, Mapping) else output[0]
    return output


def pool(output: torch.Tensor, pooling: str, channels_last: bool = False) -> torch.Tensor:
    if output.ndim == 2 or pooling == "flatten":
        return output.flatten(1)
    if output.ndim == 4:
        if pooling == "cls":
            raise InputError("Pooling 'cls' needs a layer of tokens, and this is a feature map. Use 'mean' or 'max'.")
        output = output.flatten(1, 2) if channels_last else output.flatten(2).transpose(1, 2)
    tokens = output.float()
    return tokens[:, 0] if pooling == "cls" else tokens.amax(1) if pooling == "max" else tokens.mean(1)


@dataclass(frozen=True)
class Encoder:
    network: Network
    layer: str
    pooling: str
    _layouts: dict[torch.Size, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [OUTPUT, *(name for name, _ in self.network.module.named_modules() if name)]
        if unknown := [layer for layer in self.layer.split(AND) if layer not in names]:
            outermost_first = sorted(names, key=lambda name: name.count("."))
            raise InputError(f"The backbone has no layer {unknown[0]!r}. {choices(unknown[0], outermost_first, 80)}")

    @cached_property
    def depths(self) -> list[Encoder]:
        """An encoder for each of its layers."""
        return [Encoder(self.network, name, self.pooling) for name in self.layer.split(AND)]

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        if AND not in self.layer:
            return self._pooled(batch, self._read(batch))
        *earlier, last = self.depths
        final, seen = last._while_watching([each.layer for each in earlier], batch)
        pooled = [each._pooled(batch, seen[each.layer]) if each.layer in seen else each(batch) for each in earlier]
        return torch.cat([part.float() for part in (*pooled, final)], dim=1)

    def is_pooled(self, batch: torch.Tensor) -> bool:
        """Whether the layer gives one vector an image by itself."""
        return self._read(batch).ndim == 2

    def _pooled(self, batch: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
        return pool(output, self.pooling, self._channels_last(batch, output))

    def _while_watching(self, layers: list[str], batch: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """Return this encoder's output, and that of each of those layers which the same pass went through."""
        seen: dict[str, torch.Tensor] = {}

        def keep(name: str, module: torch.nn.Module, inputs: Any, output: Any) -> None:
            if name not in seen and len(tensor := _first_tensor(output)) == len(batch):
                seen[name] = tensor.clone()  # a later layer may work in place

        with ExitStack() as hooks:
            for name in set(layers) - {OUTPUT}:
                hooks.enter_context(self.network.module.get_submodule(name).register_forward_hook(partial(keep, name)))
            return self(batch), seen

    def feature_map(self, batch: torch.Tensor) -> torch.Tensor:
        """Return the layer's output before pooling, as (n, rows, columns, d)."""
        return self._as_map(batch, self._read(batch))

    def mean_map(self, batch: torch.Tensor) -> torch.Tensor:
        """Return a feature map whose mean is that of all the layer's tokens. The class token is spread evenly on it."""
        output = self._read(batch)
        maps = self._as_map(batch, output)
        if output.ndim == 4:
            return maps
        patches, tokens = maps.shape[1] * maps.shape[2], output.shape[1]
        return (patches * maps + output[:, : tokens - patches].float().sum(dim=1)[:, None, None]) / tokens

    def with_feature_map(self, other: Encoder, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """This encoder's output and the other's feature map, from one pass if the other's layer comes first."""
        pooled, seen = self._while_watching([other.layer], batch)
        return pooled, other._as_map(batch, seen[other.layer]) if seen else other.feature_map(batch)

    def _as_map(self, batch: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
        if output.ndim == 4:
            return (output if self._channels_last(batch, output) else output.movedim(1, -1)).float()
        side = math.isqrt(output.shape[1])
        if output.ndim == 2 or batch.shape[-1] != batch.shape[-2]:
            raise InputError(f"The layer {self.layer!r} gives no feature map. Choose a layer before the pooling.")
        # Class and register tokens come before those of the patches.
        return output[:, -side * side :].unflatten(1, (side, side)).float()

    def _channels_last(self, batch: torch.Tensor, output: torch.Tensor) -> bool:
        """Whether a map has its channels last, as in Swin. The axes of positions have the image's proportions."""
        if output.ndim != 4 or batch.ndim != 4 or self.pooling not in ("mean", "max"):
            return False
        (height, width), (_, one, two, three) = batch.shape[2:], output.shape
        # Strides round each side by less than one position.
        slack = 0 if height == width else height + width
        last, first = (abs(rows * width - columns * height) <= slack for rows, columns in ((one, two), (two, three)))
        if not (last and first):
            return last
        if output.shape[1:] not in self._layouts:
            # The shape fits both. A blank image's values differ between channels, and hardly between positions.
            blank = self._read(torch.ones_like(batch[:1])).float()
            self._layouts[output.shape[1:]] = bool(blank.diff(dim=1).abs().mean() < blank.diff(dim=3).abs().mean())
        return self._layouts[output.shape[1:]]

    def _read(self, batch: torch.Tensor) -> torch.Tensor:
        if AND in self.layer:
            raise InputError(f"The layers {self.layer!r} give no single feature map. Choose one of them.")
        output = _first_tensor(self._run_to_layer(batch))
        if output.shape[0] != len(batch) or not 2 <= output.ndim <= 4:
            shape = tuple(output.shape)
            raise InputError(f"This layer gives the shape {shape} for {len(batch)} images. Choose another layer.")
        return output

    def _run_to_layer(self, batch: torch.Tensor) -> Any:
        if self.layer == OUTPUT:
            return self.network.forward(batch)

        def stop(module: torch.nn.Module, inputs: Any, output: Any) -> None:
            raise _Reached(output)

        with self.network.module.get_submodule(self.layer).register_forward_hook(stop):
            try:
                self.network.forward(batch)
            except _Reached as reached:
                return reached.args[0]
        raise InputError(f"The layer {self.layer!r} isn't called when an image goes through. Choose another.")

    def width(self) -> int:
        with torch.inference_mode():
            return self(torch.stack([self.network.prepare(probe_image())] * 2)).shape[1]

    def space(self) -> str:
        """Digest of all that gives the features their meaning. Preprocessing counts by what it does to one image."""
        prepared = self.network.prepare(probe_image())
        preprocessing = [list(prepared.shape), [f"{float(channel.mean()):.2f}" for channel in prepared]]
        parts = [weights_digest(self.network.module), self.layer, self.pooling, preprocessing]
        return digest_of(parts + ["pooled over positions"] * self._was_pooled_wrongly(prepared[None]))

    def _was_pooled_wrongly(self, batch: torch.Tensor) -> bool:
        """Whether release 0.1.0 missed this channels-last map, as it did unless the shape was like (7, 7, 96)."""
        if AND in self.layer or not any(isinstance(part, torch.nn.LayerNorm) for part in self.network.module.modules()):
            return False  # only networks with layer norms have such maps, and this spares the rest a pass
        with torch.inference_mode():
            output = self._read(batch)
            return self._channels_last(batch, output) and not output.shape[1] == output.shape[2] != output.shape[3]
