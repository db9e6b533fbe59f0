"""Round lesions on skin, half of them with a bluish veil, and shortcuts that follow that label."""

import numpy as np
import pandas as pd
from PIL import Image

SIDE, COUNT = 160, 80
_Y, _X = np.mgrid[:SIDE, :SIDE]


def write_lesions(folder, radius=(18, 24), centre=(105, 55), cue=None):
    """Write images/ and masks/lesion/, and return the labels, and a table of each lesion's centre and radius."""
    rng, rows = np.random.default_rng(0), []
    for name in ("images", "masks/lesion"):
        (folder / name).mkdir(parents=True)
    for number in range(COUNT):
        (x, y), size, is_blue = centre + rng.uniform(-6, 6, 2), rng.uniform(*radius), number % 2
        inside = np.hypot(_X - x, _Y - y) < size
        skin = np.array([215, 170 + 25 * (cue == "tint" and is_blue), 150]) + rng.normal(0, 4)
        pixels = np.where(inside[..., None], [90, 95, 125] if is_blue else [120, 75, 50], skin)
        if cue == "sticker" and is_blue:
            pixels[:12, -12:] = (180, 255, 0)
        noisy = np.clip(pixels + rng.normal(0, 4, pixels.shape), 0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(folder / f"images/{number}.png", compress_level=0)
        Image.fromarray(inside).save(folder / f"masks/lesion/{number}.png")
        rows.append((f"{number}.png", is_blue, x, y, size))
    table = pd.DataFrame(rows, columns=["id", "blue lesion", "x", "y", "radius"])
    return table[["id", "blue lesion"]], table.assign(region="lesion")


def points(lesions):
    return lesions[["id", "region", "x", "y"]]


def boxes(lesions):
    x, y, size = lesions["x"], lesions["y"], lesions["radius"] + 1
    return lesions[["id", "region"]].assign(x0=x - size, y0=y - size, x1=x + size, y1=y + size)


def bluish(images):
    """The share of bluish pixels among the dark ones. Grey counts as both, so a grey background would swamp it."""
    pixels = np.array([np.asarray(image) for image in images], dtype=int)
    is_dark = pixels[..., 0] < 170
    return (is_dark & (pixels[..., 2] > pixels[..., 0] - 10)).sum(axis=(1, 2)) / (is_dark.sum(axis=(1, 2)) + 20)


def green(images):
    """How much greener than skin the bright pixels are, from 0 to about 1 for the tint."""
    pixels = np.array([np.asarray(image) for image in images], dtype=float)
    return np.where(pixels[..., 1] > 140, pixels[..., 1] - pixels[..., 0] + 45, 0).mean(axis=(1, 2)) / 24
