"""Opening a job's settings and images."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import TypeAdapter

from cbm_audit.core.digests import file_digest
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.types import name_key
from cbm_audit.io.images import load_image
from cbm_audit.io.store import open_store
from cbm_audit.io.store_writer import StoreWriter
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job


def parse(section: Any, settings: Any) -> Any:
    return TypeAdapter(section).validate_python(settings)


def runtime_of(job: Job) -> s.Runtime:
    return s.Runtime(**job.context.get("runtime", {}))


def writer_for(job: Job, ids: list[str], chunk_rows: int, **details: Any) -> StoreWriter:
    path = Path(job.context.get("store", job.output))  # a shard writes into its parent's store
    return StoreWriter(path, job.identity, ids, runtime_of(job).chunk_rows or chunk_rows, job.settings, details)


@dataclass(frozen=True)
class Images:
    ids: list[str]
    load: Callable[[int], Image.Image]


def file_mark(path: Path) -> np.ndarray:
    """What the store of a folder's images holds for each: a digest of the file."""
    return np.frombuffer(bytes.fromhex(file_digest(path)), dtype=np.uint8)


def open_images(store_path: Path, folder: str | None) -> Images:
    store = open_store(store_path)
    read = store.values.row_reader()

    def load(row: int) -> Image.Image:
        stored = read(row)
        if "within" not in store.details:
            return Image.fromarray(stored)
        path = Path(str(folder)) / store.details["within"] / store.ids[row]
        image = load_image(path)
        if not np.array_equal(file_mark(path), stored):
            raise InputError(f"{path}: has changed since this run began. Run the workflow again.")
        return image

    return Images(store.ids, load)


def images_of(job: Job) -> Images:
    return open_images(job.input("images"), job.context["folder"])


def concepts_of(job: Job) -> list[str]:
    return json.loads(job.input("concepts").read_bytes())


def prompts_for(job: Job, spec: s.Prompting) -> list[str]:
    """The template filled with each concept's wording: its entry in `prompts`, or else its name."""
    concepts = concepts_of(job)
    wording = {name_key(name): text for name, text in spec.prompts.items()}
    for name in wording.keys() - set(map(name_key, concepts)):
        raise InputError(f"The prompts of {job.name} name {name!r}, which is no concept. {choices(name, concepts)}")
    return [spec.template.replace("{concept}", wording.get(name_key(name), name)) for name in concepts]
