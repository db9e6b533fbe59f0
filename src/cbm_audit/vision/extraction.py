"""From images to activations. A study's stage and the library's `extract` both call this."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from cbm_audit.vision.deferred import torch
from cbm_audit.vision.encoders import Network
from cbm_audit.vision.feed import run_on_images
from cbm_audit.vision.runtime import Runner


def encode_chunks(
    network: Network,
    forward: Callable[[torch.Tensor], torch.Tensor],
    load: Callable[[int], Image.Image],
    chunks: list[slice],
    runner: Runner,
) -> Iterator[np.ndarray]:
    """Yield the output of `forward`, such as an Encoder, for each chunk. `load` is called from several threads.

    The network is moved to the runner's device.
    """
    module = network.module.to(runner.device)
    rows = (range(chunk.start, chunk.stop) for chunk in chunks)
    yield from run_on_images(runner, module, forward, network.prepare, load, rows)
