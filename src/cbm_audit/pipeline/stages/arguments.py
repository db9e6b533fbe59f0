"""Types of the arguments that stages share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from cbm_audit.core.settings import Count, Section
from cbm_audit.io.images import is_image
from cbm_audit.io.store_writer import Compute, StoreWriter

# An input of several files, which a stage takes as the folder that holds them.
Folder = Annotated[Path, BeforeValidator(lambda files: files[0].parent)]


class Runtime(Section):
    """How the work is done. Changing these recomputes nothing."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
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

    def fill(self, ids: list[str], chunk_rows: int, compute: Compute, **details: Any) -> None:
        writer = StoreWriter(self.path, self.identity, ids, chunk_rows, self.settings, details)
        if self.shard:
            writer.write_shard(compute, *self.shard)
        else:
            writer.write(compute)

    def fill_with(self, ids: list[str], chunk_rows: int, values: Any, **details: Any) -> None:
        self.fill(ids, chunk_rows, lambda todo: (np.asarray(values[rows]) for rows in todo), **details)
