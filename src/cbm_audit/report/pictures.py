"""The example images of a page. Each is stored in it once, so that the page opens from a copied folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cbm_audit.core.parallel import parallel_map
from cbm_audit.inputs.images import load_image
from cbm_audit.report import pages

Strips = dict[str, list[tuple[int, str]]]  # heading -> each image's number and note
_PIXELS = 36_000_000  # of all images together, which keeps a page of photographs near 10 MB
_SMALLEST, _LARGEST = 96, 448  # sides


@dataclass(frozen=True)
class Pictures:
    by_concept: dict[int, Strips]  # by the concept's number
    names: dict[int, str]  # by the image's number, as are the `uris`
    uris: dict[int, str]

    @classmethod
    def of(cls, shown: dict[int, Strips], file_of: Callable[[int], Path], ids: list[str]) -> "Pictures":
        rows = sorted({row for strips in shown.values() for strip in strips.values() for row, _ in strip})
        side = min(_LARGEST, max(_SMALLEST, int((_PIXELS / max(len(rows), 1)) ** 0.5)))
        uris = parallel_map(partial(_uri, side=side), list(map(file_of, rows)))
        return cls(shown, {row: ids[row] for row in rows}, dict(zip(rows, uris, strict=True)))


def _uri(file: Path, side: int) -> str:
    image = load_image(file)
    image.thumbnail((side, side))
    return pages.jpeg_uri(image)
