"""A torch network as the library runs it: on the best device, and left as it was found."""

from __future__ import annotations

import hashlib
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError, first_line
from cbm_audit.core.settings import DEVICES
from cbm_audit.data.regions import Box, Size
from cbm_audit.models.parts import CUTOFF, PartPooling
from cbm_audit.vision import layers
from cbm_audit.vision.backbones.naming import named_backbone
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import OUTPUT, RANDOM_PREPROCESSING, Encoder, Network
from cbm_audit.vision.extraction import encode_chunks
from cbm_audit.vision.precision import fastest_precision, tolerance_of
from cbm_audit.vision.runtime import Runner, claim_device, colourful_image, device_kind, loading, probe_image
from cbm_audit.vision.views import measure_view


@contextmanager
def _borrowed(module: torch.nn.Module) -> Iterator[None]:
    """Put the module on the CPU and in evaluation mode, and restore it afterwards."""
    modes = [(part, part.training) for part in module.modules()]
    device = next((tensor.device for tensor in module.parameters()), torch.device("cpu"))
    try:
        module.eval().cpu()
        yield
    finally:
        module.to(device)
        for part, was_training in modes:
            part.training = was_training


def _pooled_at_parts(maps: torch.Tensor, finders: np.ndarray) -> torch.Tensor:
    """Pool (n, rows, columns, d) maps at the (P, d) finders' parts, into (n, P d). PartPooling has the equation."""
    positions = maps.flatten(1, 2)
    with torch.autocast(maps.device.type, enabled=False):
        responses = positions @ torch.tensor(finders.T, dtype=torch.float32, device=maps.device)
        weights = ((responses - responses.amax(dim=1, keepdim=True)).exp() - CUTOFF).relu()
        return ((weights / weights.sum(dim=1, keepdim=True)).transpose(1, 2) @ positions).flatten(1)


@dataclass(frozen=True, eq=False)
class NetworkReader:
    encoder: Encoder
    name: str
    precision: str = "float32"
    device: str = "auto"
    batch_size: int = 16
    thread_safe: bool = False
    read_map: Callable[[torch.Tensor], torch.Tensor] | None = None  # if it gives feature maps, and not pooled vectors
    parts: PartPooling | None = None  # their pooled features then follow the encoder's
    columns: None = None  # a tensor names none
    _views: dict[Size, Box | None] = field(default_factory=dict)

    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        if self.parts:
            pooled, maps = self.encoder.with_feature_map(self._layer(self.parts.layer), batch)
            return torch.cat([pooled.float(), _pooled_at_parts(maps, self.parts.finders)], dim=1)
        return (self.read_map or self.encoder)(batch)

    def read(self, load: Callable[[int], Image.Image], chunks: list[slice]) -> Iterator[np.ndarray]:
        network = self.encoder.network
        with claim_device(self.device) as device, _borrowed(network.module):
            runner = Runner(device, self.precision, self.batch_size, torch.get_num_threads(), self.thread_safe)
            yield from encode_chunks(network, self._forward, load, chunks, runner)

    @cached_property
    def space(self) -> str:
        with _borrowed(self.encoder.network.module):
            space = self.encoder.space()
        if self.parts is None:
            return space
        return digest_of([space, self.parts.layer, hashlib.sha256(self.parts.finders.tobytes()).hexdigest()])

    @cached_property
    def identity(self) -> str:
        """A digest of the weights and of what the network does to two test images, which shows most edits to code."""
        content = hashlib.sha256()
        with _borrowed(self.encoder.network.module), torch.inference_mode():
            for image in (probe_image(), colourful_image()):
                prepared = self.encoder.network.prepare(image)
                content.update(prepared.float().numpy().tobytes())
                content.update(self._forward(prepared[None]).float().numpy().tobytes())
        return digest_of([self.space, self.precision, content.hexdigest()])

    @property
    def tolerance(self) -> float:
        """The rounding error of the outputs. A user's module may hold its own weights in half precision."""
        held = {str(tensor.dtype).removeprefix("torch.") for tensor in self.encoder.network.module.parameters()}
        return max(map(tolerance_of, {self.precision, *held}))

    def view(self, size: Size) -> Box | None:
        if size not in self._views:
            self._views[size] = measure_view(lambda image: self.encoder.network.prepare(image).float(), size)
        return self._views[size]

    def _layer(self, name: str) -> Encoder:
        return Encoder(self.encoder.network, name, "mean")

    def before_mean(self) -> NetworkReader | None:
        """Return the reader of the feature map whose mean over positions this reader gives, if there is one."""
        if self.parts:
            return None
        with _borrowed(self.encoder.network.module):
            read_map = layers.map_before_mean(self.encoder)
        return read_map and replace(self, read_map=read_map, thread_safe=False)

    def positions(self, layer: str) -> NetworkReader:
        """Return the reader of a layer's feature map."""
        encoder = self._layer(layer)
        return replace(self, encoder=encoder, read_map=encoder.feature_map, thread_safe=False)

    def inner_depths(self) -> list[str]:
        with _borrowed(self.encoder.network.module):
            return layers.inner_depths(self.encoder.network)

    def at(self, layer: str) -> NetworkReader:
        """Return the reader of other layers of the same network."""
        return replace(self, encoder=replace(self.encoder, layer=layer, _layouts={}), thread_safe=False)

    def last_width(self) -> int:
        """Return how many features its last layer gives."""
        with _borrowed(self.encoder.network.module):
            return self.encoder.depths[-1].width()

    def layer_for_parts(self, image: Image.Image) -> str:
        with _borrowed(self.encoder.network.module):
            return layers.layer_for_parts(self.encoder.network, image)

    def with_parts(self, parts: PartPooling) -> NetworkReader:
        with _borrowed(self.encoder.network.module), torch.inference_mode():
            width = self._layer(parts.layer).feature_map(self.encoder.network.prepare(probe_image())[None]).shape[-1]
        if width != parts.finders.shape[1]:
            raise InputError(
                f"The model reads {parts.finders.shape[1]} features at {parts.layer!r}, but {self.name} has {width} "
                "there. Use the backbone that it was trained on."
            )
        return replace(self, parts=parts, thread_safe=False)


def _own_network(module: torch.nn.Module, preprocess: Any) -> Network:
    dtype = next((tensor.dtype for tensor in module.parameters() if tensor.is_floating_point()), torch.float32)
    network = Network(module, preprocess, lambda batch: module(batch.to(dtype) if batch.is_floating_point() else batch))
    try:
        with _borrowed(module), torch.inference_mode():
            network.forward(torch.stack([preprocess(probe_image())] * 2))
    except Exception as error:
        raise InputError(
            f"The {type(module).__name__} fails on a test image ({first_line(error)}). Its preprocessing must turn one "
            "PIL image into one tensor, and the module must take a batch of those."
        ) from error
    return network


def _checked(network: Network) -> Network:
    if network.prepares_at_random():
        warnings.warn(RANDOM_PREPROCESSING, stacklevel=2)
    return network


def _require_pooling(encoder: Encoder, pooling: str | None) -> None:
    if pooling:
        with _borrowed(encoder.network.module):
            layers.require_pooling(encoder)


def network_reader(given: Any, layer: str | None, pooling: str | None, device: str, batch_size: int) -> NetworkReader:
    """Return the reader of a backbone's name, a study's settings for one, or a module paired with its preprocessing."""
    if not re.fullmatch(DEVICES, str(device)):
        raise InputError(f"device: is {device!r}. Give 'auto', 'cpu', 'cuda', one card such as 'cuda:1', or 'mps'.")
    device = str(device)
    if pooling not in (None, "mean", "max", "cls", "flatten"):
        raise InputError(f"pooling: is {pooling!r}. Give 'mean', 'max', 'cls' or 'flatten'.")
    if not isinstance(given, str | os.PathLike | Mapping):
        module, preprocess = given
        encoder = Encoder(_checked(_own_network(module, preprocess)), layer or OUTPUT, pooling or "mean")
        _require_pooling(encoder, pooling)
        return NetworkReader(encoder, type(module).__name__, device=device, batch_size=batch_size)
    named = named_backbone(given if isinstance(given, Mapping) else os.fspath(given))
    backbone = named.model_copy(update={"layer": layer or named.layer, "pooling": pooling or named.pooling})
    precision = fastest_precision(device_kind(device)) if backbone.precision == "auto" else backbone.precision
    with loading(given):
        network = _checked(backbone.load())
    encoder = Encoder(network, backbone.layer, backbone.pooling)
    _require_pooling(encoder, pooling or (backbone.pooling if backbone.pooling != "mean" else None))
    name = str(given.get("model", given["kind"]) if isinstance(given, Mapping) else given)
    return NetworkReader(encoder, name, precision, device, batch_size, backbone.is_thread_safe())
