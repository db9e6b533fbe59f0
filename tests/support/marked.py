"""Images with a red or blue patch in a known box, and a corner mark that follows the patch's colour."""

import numpy as np
import pandas as pd
from PIL import Image

SIZE = (48, 32)
PATCH, OTHER, MARK = (12, 10, 22, 20), (30, 10, 40, 20), (0, 0, 4, 4)


def write_images(folder, count=90, rotated=False):
    """Returns the true labels. With `rotated`, the files lie on their side and EXIF says so."""
    folder.mkdir()
    rng, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6 if rotated else 1
    truth = pd.DataFrame({"id": [f"{number:03d}.png" for number in range(count)], "red patch": np.arange(count) % 2})
    for name, is_red in truth.to_numpy():
        image = Image.fromarray(rng.integers(90, 160, (*SIZE[::-1], 3), dtype=np.uint8))
        level = int(rng.integers(190, 256))
        image.paste((level, 0, 0) if is_red else (0, 0, level), PATCH)
        for left, channel in ((10, 0), (20, 2)):  # so that no two images have the same mean colours
            image.paste(tuple(rng.integers(256) * (np.arange(3) == channel)), (left, 24, left + 6, 30))
        if is_red:
            image.paste((0, 255, 0), MARK)
        (image.rotate(90, expand=True) if rotated else image).save(folder / name, exif=exif)
    return truth


def boxes(ids, **named):
    rows = [(name, region, *box) for name in ids for region, box in named.items()]
    return pd.DataFrame(rows, columns=["id", "region", "x0", "y0", "x1", "y1"])


def mean_in(image, box, channel):
    return np.asarray(image.crop(box))[..., channel].mean()


def honest(images):
    return [[mean_in(image, PATCH, 0) + mean_in(image, OTHER, 1)] for image in images]


def reads_the_mark(images):
    return [[mean_in(image, MARK, 1) + mean_in(image, OTHER, 1)] for image in images]
