"""From a dataset's source to a store of its images."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.datasets import cifar, elements
from cbm_audit.datasets.kinds import image_files_kind
from cbm_audit.datasets.stored_images import file_mark
from cbm_audit.inputs.images import load_image
from cbm_audit.storage import downloads
from cbm_audit.study.stages.arguments import PixelFiles, StoreTarget

_FAULTS_SHOWN = 20


def download(url: str, md5: str | None, out: Path) -> None:
    downloads.download(url, out, md5)


def unpack(out: Path, download: Path | None = None, path: Path | None = None) -> None:
    """The archive was downloaded, or else is the user's."""
    downloads.unpack(Path(str(download or path)), out)


def render_elements(dataset: elements.Elements, store: StoreTarget) -> None:
    def render(todo: list[slice]) -> Iterator[np.ndarray]:
        for rows in todo:
            scenes = (elements.scene(dataset.domain, dataset.seed, index) for index in range(rows.start, rows.stop))
            yield np.stack([elements.render(scene, dataset.size) for scene in scenes])

    store.fill(elements.image_ids(dataset.domain, dataset.images), 16, render)


def import_cifar(kind: str, files: PixelFiles | None, store: StoreTarget, archive: Path | None = None) -> None:
    pixels, annotations = cifar.load(files.folder if files else Path(str(archive)), kind)
    store.fill_with(list(annotations.rows.index), 256, pixels)


def index_images(
    kind: str, files: PixelFiles | None, store: StoreTarget, threads: int, archive: Path | None = None
) -> None:
    """Decode every file once, so that the bad ones are all named before the long work."""
    layout, folder = image_files_kind(kind), files.folder if files else Path(str(archive))
    root = layout.root(folder, unpacked=files is None)
    ids = layout.image_files(root)

    def mark_or_fault(name: str) -> np.ndarray | str:
        try:
            load_image(root / name)
        except InputError as error:
            return str(error)
        return file_mark(root / name)

    def marks(todo: list[slice]) -> Iterator[np.ndarray]:
        chunks = (list(pool.map(mark_or_fault, ids[rows])) for rows in todo)
        for chunk in chunks:
            if any(isinstance(mark, str) for mark in chunk):
                faults = [mark for later in (chunk, *chunks) for mark in later if isinstance(mark, str)]
                more = [f"{len(faults) - _FAULTS_SHOWN} more images can't be read."] * (len(faults) > _FAULTS_SHOWN)
                raise InputError("\n  ".join(faults[:_FAULTS_SHOWN] + more))
            yield np.stack(chunk)

    with ThreadPoolExecutor(threads) as pool:
        store.fill(ids, 1024, marks, within=root.relative_to(folder).as_posix())
