"""Clicking parts in a sample of images, which gives a table of regions."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.given import Activations
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.images import list_images
from cbm_audit.review.image_files import files_of
from cbm_audit.storage import parts_file
from cbm_audit.storage.csv_files import read_own_csv, write_csv
from cbm_audit.storage.outputs import Outputs, starts_with

REGIONS = "regions.csv"
_COLUMNS = ["id", "region", "x", "y"]


def images_to_click(
    folder: Path, count: int, seed: int, *, to_train: bool = False, activations: Any, **given: Any
) -> tuple[dict[str, Path], list[str]]:
    """Return a uniform sample of the held-out images, or of the training images, by their paths; and any warning.

    The hiding test needs regions for the former, and the repair at parts for the latter.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give the folder that holds the images.")
    if activations is None and given["scores"] is None:
        if given.get("model") is not None:
            raise InputError(f"{given['model']}: needs --activations, to find the images that it was fitted on.")
        names = list_images(folder)
        activations = Activations(np.empty((len(names), 0), dtype=np.float32), names, origin=str(folder))
    case = prepare(load(Sources(activations, **given), "audit"), VerdictRules(), seed)
    samples, notes = case.samples, []
    is_wanted = samples.is_train if to_train else case.judges.min(axis=1)
    if not samples.has_split and case.is_fitted is None:
        notes.append(
            "These images were drawn from all, since nothing says which the model was trained on. The hiding test only "
            "uses held-out ones, so give --split if there is one."
        )
    files = files_of(folder, samples.activations.ids, samples.activations.origin)
    ids = sorted(file.relative_to(folder).as_posix() for file in compress(files, is_wanted))
    if not ids:
        raise InputError(f"{folder}: has no {'training' if to_train else 'held-out'} image. Check the split.")
    return {ids[row]: folder / ids[row] for row in sample_by_id(ids, count, "images to click", seed)}, notes


class Clicking:
    def __init__(self, folder: Path, parts: list[str], files: dict[str, Path]) -> None:
        if not all(map(name_key, parts)):
            raise InputError("A part's name is empty. Give one, as in --part beak.")
        has_clicks, starts_right = (folder / parts_file.FILE_NAME).exists(), starts_with(",".join(_COLUMNS))
        Outputs({REGIONS: lambda file: has_clicks and starts_right(file)}).check(folder)
        self.file, self.table, self.files = parts_file.PartsFile(folder), folder / REGIONS, files
        earlier = {name_key(region): region for (_, region), _ in self.file.history()}
        regions = dict.fromkeys(earlier.setdefault(name_key(part), part.strip()) for part in parts)
        self.questions = [(row_id, region) for region in regions for row_id in files]
        self.write_table()

    def write_table(self) -> None:
        """Write a row for each rater's latest click on a visible part, after the rows that were added by hand."""
        with FileLock(self.table.with_name(f".{REGIONS}.lock")):  # another rater's page may be writing too
            history = self.file.history()
            ever = {(*key, click.x, click.y) for key, click in history}
            latest = {(key, name_key(click.rater)): (*key, click.x, click.y) for key, click in history}
            clicked = pd.DataFrame([row for row in latest.values() if row[2] is not None], columns=_COLUMNS)
            old = self._read_table() if self.table.exists() else clicked[:0]
            by_hand = old.loc[[row not in ever for row in old[_COLUMNS].itertuples(index=False, name=None)]]
            write_csv(pd.concat([by_hand, clicked]) if len(by_hand) else clicked, self.table)

    def _read_table(self) -> pd.DataFrame:
        with reading(self.table, f"a table of {', '.join(_COLUMNS)}, separated by commas"):
            table = read_own_csv(self.table, text=("id", "region"))
            return table.astype({"id": object, "region": object, "x": float, "y": float})

    def in_words(self, rater: str) -> str:
        clicks = self.file.latest(rater)
        answered = sum(question in clicks for question in self.questions)
        return f"{answered} of {len(self.questions)} parts are answered. The table of regions is {self.table}"
