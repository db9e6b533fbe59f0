"""From images to activations. A study's stage and the library's `extract` both call this."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from cbm_audit.vision.encoders import Encoder
from cbm_audit.vision.precision import hold_in_bfloat16
from cbm_audit.vision.runtime import Runner


def encode_chunks(
    encoder: Encoder,
    load: Callable[[int], Image.Image],
    chunks: list[slice],
    runner: Runner,
    *,
    round_weights: bool = False,
) -> Iterator[np.ndarray]:
    """The (rows, d) activations of each chunk of rows. `load` gives a row's image, and is called from threads.

    The network is moved to the runner's device. `round_weights` rounds it to bfloat16 for good, so take digests first.
    """
    module = encoder.network.module.to(runner.device)
    if round_weights:
        hold_in_bfloat16(module)
    rows = (range(chunk.start, chunk.stop) for chunk in chunks)
    yield from runner.run(encoder, lambda row: encoder.network.prepare(load(row)), rows)
