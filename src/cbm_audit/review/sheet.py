"""A sheet of rows to label, and what that many labels can show."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import binom

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.datasets.concept_lists import read_concept_list
from cbm_audit.datasets.image_files import image_files
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather_required
from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.inputs.joins import row_number_id
from cbm_audit.inputs.tables.cells import NOT_CONCEPTS
from cbm_audit.models.concept_model import row_marks
from cbm_audit.models.importers import as_model
from cbm_audit.report import pages
from cbm_audit.stats.intervals import Z, wilson
from cbm_audit.storage.atomic import replacing, write_text
from cbm_audit.storage.csv_files import write_csv

_SIDE = 160
_Z_FOR_80_PERCENT = 0.8416


def what_it_detects(rows: int) -> str:
    rules = VerdictRules()
    if rows < rules.min_truth:
        return f"{rows} labels a concept are fewer than the {rules.min_truth:.0f} that a verdict needs."
    _, low, high = wilson(np.array(0.2 * rows), np.array(rows))
    shares = np.geomspace(1e-5, 0.5, 2000)
    rarest = shares[np.argmax(binom.sf(rules.min_per_side - 1, rows, shares) >= 0.8)]
    return (
        f"With {rows} labels a concept, an error rate of {1 - 0.05 ** (1 / rows):.1%} or more shows at least once (95% "
        f"chance), and one of 20% is known to within {low:.0%} to {high:.0%}. A link between the errors and one other "
        f"concept is found from a correlation of about {np.tanh((Z + _Z_FOR_80_PERCENT) / np.sqrt(rows - 3)):.2f} (80% "
        f"chance; more with many candidates). Concepts in fewer than {rarest:.1%} of the images may stay unmeasurable."
    )


def draw_rows(rows: int, budget: int, seed: int, last: np.ndarray | None = None) -> np.ndarray:
    """Uniform, in random order, with the rows marked `last` after all others. A larger budget extends a smaller one."""
    if not isinstance(budget, int | np.integer) or not 1 <= budget <= rows:
        raise InputError(f"The budget is {budget}, and there are {rows} rows. Give a whole number from 1 to {rows}.")
    order = generator("sheet", seed).permutation(rows)
    if last is not None:
        order = order[np.argsort(last[order], kind="stable")]
    return order[:budget]


def _held_out_rows(evidence: Evidence, budget: int, seed: int) -> np.ndarray:
    """Drawn from the test rows, less those that a repaired model was fitted on: an audit would leave those out."""
    test = np.flatnonzero(evidence.is_test)
    # A true label can judge a labeller only on a row that it scored.
    unscored = np.isnan(evidence.surrogate.scores[test]).all(axis=1) if evidence.surrogate else None
    drawn = test[draw_rows(len(test), budget, seed, last=unscored)]
    if not evidence.is_repaired:
        return drawn
    fitted = evidence.concept_model().fitted_rows
    drawn = test[draw_rows(len(test), min(len(test), budget + len(fitted)), seed, last=unscored)]
    unfitted = drawn[[mark not in fitted for mark in row_marks(evidence.rows(drawn))]]
    if not len(unfitted):
        raise InputError("The model was fitted on the true labels of all these rows. Give activations of new images.")
    return unfitted[:budget]


def write_sheet(folder: Path, ids: list[str], concepts: list[str], load: Callable[[int], Image.Image] | None) -> str:
    keys = [name_key(name) for name in ("id", "image", *NOT_CONCEPTS, *concepts)]
    if not concepts or len(set(keys)) < len(keys):
        raise InputError(
            f"A sheet needs concepts with different names, none of them id, image or {some(NOT_CONCEPTS)}. Rename them."
        )
    images = [load(position) for position in range(len(ids))] if load else []
    budget = what_it_detects(len(ids))
    write_csv(pd.DataFrame({"id": ids}).reindex(columns=["id", *concepts]), folder / "labels.csv")
    _write_workbook(folder / "labels.xlsx", ids, concepts, images)
    write_text(folder / "budget.txt", budget + "\n")
    if images:
        shown = {name: pages.jpeg_uri(thumbnail(image, 336)) for name, image in zip(ids, images, strict=True)}
        write_text(folder / "images.html", pages.render("sheet.html", budget=budget, images=shown))
    return budget


def _write_workbook(path: Path, ids: list[str], concepts: list[str], images: list[Image.Image]) -> None:
    import openpyxl
    from openpyxl.drawing.image import Image as Drawing
    from openpyxl.styles import Alignment

    book = openpyxl.Workbook()
    sheet = book.active
    header = ["id", *["image"] * bool(images), *concepts]
    for row, values in enumerate([header, *([name] for name in ids)], 1):
        for column, value in enumerate(values, 1):
            cell = sheet.cell(row, column, value)
            cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="center")  # never a formula
            sheet.column_dimensions[cell.column_letter].width = 24 if column <= len(header) - len(concepts) else 16
    for row, image in enumerate(images, 2):
        buffer = io.BytesIO()
        thumbnail(image, _SIDE).save(buffer, "JPEG", quality=90)
        sheet.add_image(Drawing(buffer), f"B{row}")
        sheet.row_dimensions[row].height = 0.78 * _SIDE
    sheet.freeze_panes = "C2" if images else "B2"
    with replacing(path) as draft:
        book.save(draft)


def label_sheet(
    activations: Any,
    concepts: Sequence[str] | str | os.PathLike[str],
    directory: str | os.PathLike[str],
    *,
    budget: int,
    images: str | os.PathLike[str] | None = None,
    model: Any = None,
    seed: int = 0,
    split: Any = None,
    surrogate: Any = None,
) -> str:
    """Write labels.xlsx and labels.csv for a uniform sample of `budget` rows; once filled in, either is a `truth`.

    With `images`, the folder that the activations' ids point into, the sheet has thumbnails. With a repaired `model`,
    it leaves out the rows which that was fitted on. With `split`, it draws only test rows. With `surrogate`, it
    draws the rows which that labeller scored first. Returns a sentence on what size of error the budget can detect.
    """
    given = None if model is None else as_model(model)
    repaired = given if given and given.fitted_rows else None  # any other model's scores aren't needed
    evidence = gather_required(activations, {}, model=repaired, split=split, surrogate=surrogate)
    folder = Path(directory)
    if given:
        given.check_fits(evidence.activations)
    names = read_concept_list(Path(concepts)) if isinstance(concepts, str | os.PathLike) else list(map(str, concepts))
    for file in (file for file in (folder / "labels.xlsx", folder / "labels.csv") if file.exists()):
        raise InputError(f"{file}: exists, and may hold your labels. Choose another folder.")
    values, rows = evidence.activations, _held_out_rows(evidence, budget, seed)
    ids = [values.ids[row] if values.ids else row_number_id(row) for row in rows]
    if images is None:
        return write_sheet(folder, ids, names, None)
    files = image_files(images, values.ids and ids, values.origin)
    return write_sheet(folder, ids, names, lambda position: load_image(files[position]))
