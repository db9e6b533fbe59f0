"""Types of the arguments that stages share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from filelock import FileLock
from pydantic import BeforeValidator

from cbm_audit.core.settings import Count, Section
from cbm_audit.inputs.images import is_image
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.store import read_attributes
from cbm_audit.storage.store_writer import WORK, Compute, Recheck, StoreWriter

# An input of several files, which a stage takes as the folder that holds them.
Folder = Annotated[Path, BeforeValidator(lambda files: files[0].parent)]


class Runtime(Section):
    """How the work is done. Changing these recomputes nothing."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    engine: Literal["torch", "openvino"] = "torch"  # for a CPU
    batch_size: Count = 16
    shards: Count = 1
    chunk_rows: Count | None = None
    scheduler: str | None = None


class PixelFiles(Section):
    """A dataset's folder, counted by the files that its images come from, so that an edited label extracts nothing."""

    folder: Path
    listing: str | None  # the file that lists the images
    all_files: bool

    def holds_pixels(self, file: str) -> bool:
        return self.all_files or is_image(file) or Path(file).name == self.listing


@dataclass(frozen=True)
class StoreTarget:
    """The store that a job fills, or one shard of it."""

    path: Path
    identity: str
    settings: dict[str, Any]
    shard: tuple[int, int] | None

    def fill(
        self, ids: list[str], chunk_rows: int, compute: Compute, recheck: Recheck | None = None, /, **details: Any
    ) -> None:
        writer = StoreWriter(self.path, self.identity, ids, chunk_rows, self.settings, details, recheck)
        if self.shard:
            writer.write_shard(compute, *self.shard)
        else:
            writer.write(compute)

    def settle(self, detail: str, choose: Callable[[], str]) -> str:
        """A choice that is no part of the identity. The first holds for every chunk, whichever machine makes it."""
        made = read_attributes(self.path)
        if made.get("identity") == self.identity and detail in made.get("details", {}):
            return made["details"][detail]
        note = self.path.parent / WORK / f"{self.path.stem}.{self.identity}.{detail}"
        note.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{note}.lock"):
            if not note.exists():
                write_text(note, choose())
        return note.read_text()

    def fill_with(self, ids: list[str], chunk_rows: int, values: Any, **details: Any) -> None:
        self.fill(ids, chunk_rows, lambda todo: (np.asarray(values[rows]) for rows in todo), **details)
