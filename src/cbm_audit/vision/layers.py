"""Finding a layer by what it gives."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from PIL import Image

from cbm_audit.core.errors import InputError
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import OUTPUT, Encoder, Network
from cbm_audit.vision.runtime import colourful_image

_PART_SIDES = range(12, 24)  # positions along the shorter side: fine enough to tell parts apart, and still deep


def _feature_maps(network: Network, batch: torch.Tensor, axes: tuple[int, ...]) -> dict[str, torch.Size]:
    """The shape of each layer's first output with that many axes, in the order in which the layers finish."""
    shapes: dict[str, torch.Size] = {}

    def note(name: str, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor) and output.ndim in axes:
            shapes.setdefault(name, output.shape)

    with ExitStack() as hooks, torch.inference_mode():
        for name, module in network.module.named_modules():
            if name and not isinstance(module, torch.jit.ScriptModule):  # those take no hooks
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        network.forward(batch)
    return shapes


def map_before_mean(encoder: Encoder) -> Callable[[torch.Tensor], torch.Tensor] | None:
    """Return the function that gives the map whose mean over positions is the encoder's output, if there is one.

    It is tried on an image. A transformer's mean may be over all its tokens, or over those of the patches.
    """
    batch = encoder.network.prepare(colourful_image())[None]
    with torch.inference_mode():
        output = encoder(batch).float()
        shapes = _feature_maps(encoder.network, batch, (3, 4))
        fitting = [name for name, shape in shapes.items() if output.shape[1] in shape[1:] and min(shape[1:]) > 1]
        for name in [encoder.layer, *fitting[::-1][:4] * (encoder.layer == OUTPUT)]:
            layer = Encoder(encoder.network, name, "mean")
            for read in (layer.mean_map, layer.feature_map):
                with suppress(InputError):  # the layer gives no map
                    maps = read(batch)
                    mean, is_map = maps.mean(dim=(1, 2)), maps.shape[1] * maps.shape[2] > 1
                    if (
                        is_map
                        and mean.shape == output.shape
                        and (mean - output).abs().max() < 1e-4 * output.abs().max()
                    ):
                        return read
    return None


def require_pooling(encoder: Encoder) -> None:
    """Refuse a pooling that was asked for, if the network's output is a vector that it pooled in another way."""
    batch = encoder.network.prepare(colourful_image())[None]
    with torch.inference_mode():
        if encoder.layer != OUTPUT or encoder.pooling == "flatten" or not encoder.is_pooled(batch):
            return
        output, shapes = encoder(batch).float(), _feature_maps(encoder.network, batch, (3, 4))
        maps = [name for name, shape in shapes.items() if min(shape[1:]) > 1]
        for name in maps[::-1][:4]:
            with suppress(InputError):  # a feature map has no class token
                pooled = Encoder(encoder.network, name, encoder.pooling)(batch)
                if pooled.shape == output.shape and (pooled - output).abs().max() < 1e-4 * output.abs().max():
                    return
    instead = f", or also give the layer {maps[-1]!r} to pool that" if maps else ""
    raise InputError(
        f"pooling: the network's output is pooled already, and not by {encoder.pooling!r}. Leave it out{instead}."
    )


def inner_depths(network: Network) -> list[str]:
    """Return the blocks a third and two thirds of the way through the network, or none if it has no run of blocks.

    The blocks are the siblings of one class that give feature maps, and hold the most weights between them.
    """
    runs: dict[tuple[str, type], list[str]] = defaultdict(list)
    for name in _feature_maps(network, network.prepare(colourful_image())[None], (3, 4)):
        runs[name.rpartition(".")[0], type(network.module.get_submodule(name))].append(name)

    def size(names: list[str]) -> int:
        return sum(weights.numel() for name in names for weights in network.module.get_submodule(name).parameters())

    blocks = max((names for names in runs.values() if len(names) >= 3), key=size, default=[])
    return [blocks[math.ceil(len(blocks) * thirds / 3) - 1] for thirds in (1, 2) if blocks]


def layer_for_parts(network: Network, image: Image.Image) -> str:
    """The last of the outermost layers whose map has 12 to 23 positions a side, such as a ResNet's layer3.

    A transformer's tokens count as a square map.
    """
    shapes = _feature_maps(network, network.prepare(image)[None], (3, 4))
    sides = {name: shape[2] if len(shape) == 4 else math.isqrt(shape[1]) for name, shape in shapes.items()}
    fitting = [name for name, side in sides.items() if side in _PART_SIDES]
    if not fitting:
        raise InputError(
            "The backbone has no feature map with 12 to 23 positions a side. Name the one to pool, as part_layer."
        )
    return min(reversed(fitting), key=lambda name: name.count("."))
