"""Image files, read as a viewer shows them."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from cbm_audit.core.digests import list_files
from cbm_audit.core.errors import InputError, reading

MAX_PIXELS = 150_000_000
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def list_images(folder: Path) -> list[str]:
    names = [name for name in list_files(folder) if is_image(name)]
    if not names:
        raise InputError(f"{folder}: holds no image ({', '.join(SUFFIXES)}). Check the path.")
    return names


def load_image(path: Path) -> Image.Image:
    with reading(path, "an image", "Replace or remove it."), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles one that is stored turned.
        with path.open("rb") as content, Image.open(content) as file:
            if file.width * file.height > MAX_PIXELS:
                raise InputError(f"{path}: {file.width} x {file.height} is over {MAX_PIXELS:,} pixels. Scale it down.")
            if file.format == "TIFF" and (pages := _full_pages(file)) > 1:
                raise InputError(f"{path}: has {pages} pages. Save each as an image of its own.")
            ImageOps.exif_transpose(file, in_place=True)
            return _as_rgb(file, path, is_tiff=file.format == "TIFF")


def _full_pages(file: Image.Image) -> int:
    """Smaller pages are previews of the first."""
    sizes = [page.width * page.height for page in ImageSequence.Iterator(file)]
    file.seek(0)
    return sum(size >= sizes[0] for size in sizes)


def _white(image: Image.Image, brightest: float, is_tiff: bool) -> int:
    """A TIFF of 32-bit integers states no range, so it is the smallest usual one that holds the pixels."""
    if image.mode == "F":
        return 1
    return 255 if is_tiff and image.mode == "I" and brightest <= 255 else 65535


def _as_rgb(image: Image.Image, path: Path, *, is_tiff: bool) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # `convert` would clip these at 255
        pixels = np.asarray(image, dtype=np.float64)
        white = _white(image, pixels.max(), is_tiff)
        if not 0 <= pixels.min() <= pixels.max() <= white:
            raise InputError(f"{path}: its pixels lie outside 0 to {white}. Save it with 8 or 16 bits a channel.")
        image = Image.fromarray(np.round(pixels * 255 / white).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def thumbnail(image: Image.Image, side: int = 112) -> Image.Image:
    return ImageOps.contain(image, (side, side))
