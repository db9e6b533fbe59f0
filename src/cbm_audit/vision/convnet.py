"""The paper's small backbone for Elements, and its training."""

from collections import OrderedDict

import numpy as np
import torch
from PIL import Image
from torch import nn

from cbm_audit.core.progress import progress

CHANNELS = 64
_BATCH = 32


def _block(inputs: int, kernel: int, stride: int, pool: bool) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, CHANNELS, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(CHANNELS), nn.ReLU(), nn.MaxPool2d(2) if pool else nn.Identity())


def build_convnet(targets: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict(block1=_block(3, 7, 4, pool=True))
    for number in range(2, 6):
        layers[f"block{number}"] = _block(CHANNELS, 3, 1, pool=number < 4)
    layers.update(pool=nn.AdaptiveMaxPool2d(1), flatten=nn.Flatten(), classifier=nn.Linear(CHANNELS, targets))
    return nn.Sequential(layers)


def as_input(pixels: np.ndarray | Image.Image) -> torch.Tensor:
    """(..., H, W, 3) bytes to (..., 3, H, W). White becomes 0, so that padding looks like the canvas."""
    return torch.from_numpy(np.array(pixels)).movedim(-1, -3).float().div_(-255).add_(1)


def train_convnet(
    pixels: np.ndarray, targets: np.ndarray, *, epochs: int, seed: int, device: torch.device
) -> tuple[nn.Sequential, float]:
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
                nn.functional.binary_cross_entropy_with_logits(logits, truth).backward()
                optimiser.step()
                schedule.step()
                bar.update(len(rows))
    network.eval().requires_grad_(False)
    held_out = [pixels[start : start + _BATCH] for start in range(count, len(pixels), _BATCH)]
    predicted = torch.cat([network(as_input(batch).to(device)) > 0 for batch in held_out]).cpu().numpy()
    f1 = 2 * (predicted * targets[count:]).sum() / (predicted.sum() + targets[count:].sum())
    return network.cpu(), float(f1)
