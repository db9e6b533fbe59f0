"""From a dataset's source to a store of its images."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cbm_audit.datasets import broden, cifar, cub, elements
from cbm_audit.io import downloads
from cbm_audit.io.images import list_images, load_image
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import file_mark, writer_for


def download(job: Job) -> None:
    downloads.download(job.settings["url"], job.output, job.settings["md5"])


def unpack(job: Job) -> None:
    downloads.unpack(job.input("download") if job.inputs else Path(job.settings["path"]), job.output)


def render_elements(job: Job) -> None:
    spec = s.Elements(**job.settings["dataset"])

    def render(todo: list[slice]) -> Iterator[np.ndarray]:
        for rows in todo:
            scenes = (elements.scene(spec.domain, spec.seed, index) for index in range(rows.start, rows.stop))
            yield np.stack([elements.render(scene, spec.size) for scene in scenes])

    writer_for(job, elements.image_ids(spec.domain, spec.images), 16).write(render)


def _folder(job: Job) -> Path:
    return job.input("archive") if job.inputs else Path(job.context["folder"])


def import_cifar(job: Job) -> None:
    pixels, annotations = cifar.load(_folder(job), job.settings["kind"])
    writer_for(job, list(annotations.rows.index), 256).write_array(pixels)


def dataset_root(folder: Path, kind: str, unpacked: bool) -> Path:
    if kind in ("cub", "broden"):
        return cub.root_of(folder) if kind == "cub" else broden.root_of(folder)
    entries = [entry for entry in folder.iterdir() if entry.name != "__MACOSX" and not entry.name.startswith(".")]
    return entries[0] if unpacked and len(entries) == 1 and entries[0].is_dir() else folder


def index_images(job: Job) -> None:
    """Decode every file once, so that a bad one stops the study before the long work."""
    folder, kind = _folder(job), job.settings["kind"]
    root = dataset_root(folder, kind, unpacked=bool(job.inputs))
    ids = {"cub": cub.image_files, "broden": broden.image_files}.get(kind, list_images)(root)

    def mark(name: str) -> np.ndarray:
        load_image(root / name)
        return file_mark(root / name)

    with ThreadPoolExecutor(job.threads) as pool:
        writer = writer_for(job, ids, 1024, within=root.relative_to(folder).as_posix())
        writer.write(lambda todo: (np.stack(list(pool.map(mark, ids[rows]))) for rows in todo))
