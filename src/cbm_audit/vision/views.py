"""Which part of an image a preprocessing keeps. It is measured, so that any resize, crop or padding is understood."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from cbm_audit.data.regions import Box, Size

_TOLERANCE = 0.01  # of the image's side


def measure_view(prepare: Callable[[Image.Image], Any], size: Size) -> Box | None:
    """The box, in the image's pixels, that becomes the network's input. With padding it reaches past the image.

    Two grey ramps go through the preprocessing, and the brightness of each output pixel says where it came from.
    None if the preprocessing does more to the geometry than scale and shift it.
    """
    width, height = size

    def prepared(brightness: np.ndarray | float) -> np.ndarray:
        grey = np.broadcast_to(np.round(255 * brightness).astype(np.uint8), (height, width))
        values = np.asarray(prepare(Image.fromarray(np.ascontiguousarray(grey)).convert("RGB")), dtype=float)
        return values[0] if values.ndim == 3 else values

    black = prepared(0.0)
    span = prepared(1.0) - black
    if span.ndim != 2 or min(span.shape) < 4 or not np.abs(span).max() > 0:
        return None
    is_image = np.abs(span) > 0.99 * np.abs(span).max()  # and not padding
    ramps = ((np.arange(width) + 0.5) / width, (np.arange(height)[:, None] + 0.5) / height)
    ends = []
    for ramp, indices, length in zip(ramps, np.nonzero(is_image)[::-1], span.shape[::-1], strict=True):
        source = (prepared(ramp) - black)[is_image] / span[is_image]
        position = (indices + 0.5) / length
        if not np.ptp(position):
            return None
        slope = np.mean((position - position.mean()) * source) / position.var()
        start = source.mean() - slope * position.mean()
        if not (slope > 0 and np.std(source - slope * position) < _TOLERANCE):
            return None
        ends.append((float(start), float(start + slope)))
    (left, right), (top, bottom) = ends
    return Box(left * width, top * height, right * width, bottom * height)
