"""Clicking parts in a sample of images, which gives a table of regions."""

from pathlib import Path
from threading import Lock
from typing import Any

import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.images import list_images
from cbm_audit.review.image_files import files_of
from cbm_audit.storage import parts_file
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.outputs import Outputs, starts_with

REGIONS = "regions.csv"
_COLUMNS = ["id", "region", "x", "y"]


def images_to_click(folder: Path, count: int, seed: int, *, activations: Any, **given: Any) -> dict[str, Path]:
    """A uniform sample, by their paths below the folder. With scores or activations, it is of their test rows."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give the folder that holds the images.")
    if activations is not None or given["scores"] is not None:
        samples = load(Sources(activations, **given), "audit").samples
        files = files_of(folder, samples.activations.ids, samples.activations.origin)
        ids = [file.relative_to(folder).as_posix() for file, test in zip(files, samples.is_test, strict=True) if test]
    elif given["split"] is not None:
        raise InputError(f"{given['split']}: a split needs --scores or --activations, whose rows it divides.")
    else:
        ids = list_images(folder)
    return {ids[row]: folder / ids[row] for row in sample_by_id(ids, count, "images to click", seed)}


class Clicking:
    def __init__(self, folder: Path, parts: list[str], files: dict[str, Path]) -> None:
        if not all(map(name_key, parts)):
            raise InputError("A part's name is empty. Give one, as in --part beak.")
        has_clicks, starts_right = (folder / parts_file.FILE_NAME).exists(), starts_with(",".join(_COLUMNS) + "\n")
        Outputs({REGIONS: lambda file: has_clicks and starts_right(file)}).check(folder)
        self.file, self.table, self.files = parts_file.PartsFile(folder), folder / REGIONS, files
        earlier = {name_key(region): region for _, region in self.file.latest()}
        regions = dict.fromkeys(earlier.setdefault(name_key(part), part.strip()) for part in parts)
        self.questions = [(row_id, region) for region in regions for row_id in files]
        self._writing = Lock()
        self.write_table()

    def write_table(self) -> None:
        """A part that isn't visible has no row."""
        with self._writing:
            rows = [(*key, click.x, click.y) for key, click in self.file.latest().items() if click.x is not None]
            write_csv(pd.DataFrame(rows, columns=_COLUMNS), self.table)

    def in_words(self) -> str:
        clicks = self.file.latest()
        answered = sum(question in clicks for question in self.questions)
        return f"{answered} of {len(self.questions)} parts are answered. The table of regions is {self.table}"
