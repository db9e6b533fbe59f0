"""The paper's small backbone for Elements, and its training."""

from __future__ import annotations

from collections import OrderedDict
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from PIL import Image

from cbm_audit.core.progress import progress
from cbm_audit.core.settings import Count, Name, Seed
from cbm_audit.vision.backbones.backbone import Backbone
from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network

CHANNELS = 64
_BATCH = 32


class ConvNet(Backbone):
    kind: Literal["convnet"]
    trained_on: Name
    epochs: Count = 4
    seed: Seed = 0
    layer: str = "block3"

    refers_to: ClassVar = {"trained_on": "Elements dataset of objects", "layer": "ConvNet layer"}

    def training(self) -> str:
        """The name of its weights, which backbones that differ only in their layer share."""
        return f"convnet-{self.trained_on}-epochs{self.epochs}-seed{self.seed}"


LAYERS = [*(f"block{number}" for number in range(1, 6)), "pool", "output"]


def _block(inputs: int, kernel: int, stride: int, pool: bool) -> torch.nn.Sequential:
    convolution = torch.nn.Conv2d(inputs, CHANNELS, kernel, stride, kernel // 2, bias=False)
    return torch.nn.Sequential(
        convolution,
        torch.nn.BatchNorm2d(CHANNELS),
        torch.nn.ReLU(),
        torch.nn.MaxPool2d(2) if pool else torch.nn.Identity(),
    )


def build_convnet(targets: int) -> torch.nn.Sequential:
    layers: OrderedDict[str, torch.nn.Module] = OrderedDict(block1=_block(3, 7, 4, pool=True))
    for number in range(2, 6):
        layers[f"block{number}"] = _block(CHANNELS, 3, 1, pool=number < 4)
    layers.update(
        pool=torch.nn.AdaptiveMaxPool2d(1), flatten=torch.nn.Flatten(), classifier=torch.nn.Linear(CHANNELS, targets)
    )
    return torch.nn.Sequential(layers)


def as_input(pixels: np.ndarray | Image.Image) -> torch.Tensor:
    """Turn (..., H, W, 3) bytes into (..., 3, H, W). White becomes 0, so that padding looks like the canvas."""
    return torch.from_numpy(np.array(pixels)).movedim(-1, -3).float().div_(-255).add_(1)


def train_convnet(
    pixels: np.ndarray, targets: np.ndarray, *, epochs: int, seed: int, device: torch.device
) -> tuple[torch.nn.Sequential, float]:
    """Train on nine tenths of the images. Returns the frozen network and its micro-averaged F1 on the rest."""
    torch.manual_seed(seed)
    count = len(pixels) * 9 // 10
    network = build_convnet(targets.shape[1])
    network.get_parameter("classifier.bias").data = torch.logit(torch.from_numpy(targets[:count].mean(axis=0)), 1e-3)
    network.to(device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-2, total_steps=epochs * -(-count // _BATCH) + 1)
    with progress(epochs * count, "training") as bar:
        for _ in range(epochs):
            for rows in torch.randperm(count).split(_BATCH):
                logits = network(as_input(pixels[rows.numpy()]).to(device))
                truth = torch.from_numpy(targets[rows.numpy()]).to(device)
                optimiser.zero_grad()
                torch.nn.functional.binary_cross_entropy_with_logits(logits, truth).backward()
                optimiser.step()
                schedule.step()
                bar.update(len(rows))
    network.eval().requires_grad_(False)
    held_out = [pixels[start : start + _BATCH] for start in range(count, len(pixels), _BATCH)]
    predicted = torch.cat([network(as_input(batch).to(device)) > 0 for batch in held_out]).cpu().numpy()
    f1 = 2 * (predicted * targets[count:]).sum() / (predicted.sum() + targets[count:].sum())
    return network.cpu(), float(f1)


def load_convnet(weights: Path) -> Network:
    from safetensors.torch import load_file

    state = load_file(weights)
    module = build_convnet(len(state["classifier.bias"]))
    module.load_state_dict(state)
    return Network(module.eval(), as_input, module)
