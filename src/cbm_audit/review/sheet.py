"""A sheet of rows to label, and what that many labels can show."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
from PIL import Image

from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import with_their_groups
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.datasets.concept_lists import read_concept_list
from cbm_audit.datasets.image_files import image_files
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.load import load_tables
from cbm_audit.evidence.sources import Sources
from cbm_audit.evidence.views import aligned, with_samples
from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.inputs.joins import row_number_id
from cbm_audit.inputs.tables.layout import RATER
from cbm_audit.inputs.tables.words import NOT_CONCEPTS
from cbm_audit.report import outputs, pages
from cbm_audit.stats.intervals import Z, wilson
from cbm_audit.storage.atomic import replacing, write_text
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.outputs import Outputs, first_bytes

_SIDE = 160
_NEW_RATER = "sheet"
_Z_FOR_80_PERCENT = 0.8416
_OUTPUTS = Outputs(
    {"budget.txt": lambda file: b" labels a concept" in first_bytes(file)[:40], "images.html": outputs.is_page}
)


def what_it_detects(rows: int) -> str:
    rules = VerdictRules()
    if rows < rules.min_truth:
        return f"{rows} labels a concept are fewer than the {rules.min_truth:.0f} that a verdict needs."
    _, low, high = wilson(np.array(0.2 * rows), np.array(rows))
    shares = np.geomspace(1e-5, 0.5, 2000)
    rarest = shares[np.argmax(scipy.stats.binom.sf(rules.min_per_side - 1, rows, shares) >= 0.8)]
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
    """Draw from the rows that could judge every concept in an audit, and have no label yet."""
    samples, surrogate = evidence.samples, evidence.surrogate
    test = np.flatnonzero(samples.is_test)
    draw_rows(len(test), budget, seed)  # refuses a budget that is too large
    # A true label can judge a labeller only on a row that it scored.
    unscored = np.isnan(surrogate.scores[test]).all(axis=1) if surrogate else None
    drawn = test[draw_rows(len(test), len(test), seed, last=unscored)]
    case = prepare(
        replace(evidence, truth=LabelSample.none(len(samples), len(evidence.concepts))), VerdictRules(), seed
    )
    is_spent = evidence.truth.is_labelled | ~np.isin(samples.positions, case.samples.positions[case.judges.all(axis=1)])
    if is_spent[drawn].all():
        raise InputError("All these rows have labels, or the model was fitted on them. Give activations of new images.")
    return drawn[~is_spent[drawn]][:budget]


def _training_rows(evidence: Evidence, budget: int, seed: int) -> np.ndarray:
    rows = np.flatnonzero(evidence.samples.is_train & ~evidence.truth.is_labelled)
    if not len(rows):
        raise InputError("No training row is left to label. Give a split with more, or activations of new images.")
    return rows[draw_rows(len(rows), min(budget, len(rows)), seed)]


def _labelled(evidence: Evidence, ids: np.ndarray, names: list[str]) -> pd.DataFrame | None:
    """Several raters keep their own rows, since their majority would hide how noisy it is."""
    truth = evidence.truth

    def table(labels: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(aligned(labels, evidence.concepts, names), ids[truth.rows], names, float)

    if truth.raters and truth.is_graded.any():
        raise InputError("A sheet can't hold several raters' grades. Leave out the truth, and add the new rows to it.")
    if truth.raters:
        return pd.concat(table(own).dropna(how="all").assign(**{RATER: name}) for name, own in truth.raters.items())
    return table(truth.graded) if len(truth) else None


def write_sheet(
    folder: Path,
    ids: list[str],
    concepts: list[str],
    load: Callable[[int], Image.Image] | None,
    labelled: pd.DataFrame | None = None,
) -> str:
    """An empty row for each id, and then the rows that are `labelled` already, which may have a column of raters."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    keys = [name_key(name) for name in ("id", "image", *NOT_CONCEPTS, *concepts)]
    if not concepts or len(set(keys)) < len(keys):
        raise InputError(
            f"A sheet needs concepts with different names, none of them id, image or {some(NOT_CONCEPTS)}. Rename them."
        )
    images = [load(position) for position in range(len(ids))] if load else []
    table = pd.DataFrame(np.nan, ids, concepts)
    if labelled is not None:
        table = pd.concat([table, labelled])
    if RATER in table and RATER not in concepts:
        table.insert(0, RATER, table.pop(RATER).fillna(_NEW_RATER))
    raters = table[RATER].unique() if RATER in table and RATER not in concepts else []
    if unwritable := [name for name in (*table.index, *concepts, *raters) if ILLEGAL_CHARACTERS_RE.search(name)]:
        raise InputError(f"A workbook can't hold the control character in {some(unwritable, 3)}. Rename it.")
    budget = what_it_detects(table.index.nunique())
    write_csv(table.rename_axis("id").reset_index(), folder / "labels.csv")
    _write_workbook(folder / "labels.xlsx", table, images)
    write_text(folder / "budget.txt", budget + "\n")
    if images:
        shown = {name: pages.jpeg_uri(thumbnail(image, 336)) for name, image in zip(ids, images, strict=True)}
        write_text(folder / "images.html", pages.render("sheet.html", budget=budget, images=shown))
    return budget


def _write_workbook(path: Path, table: pd.DataFrame, images: list[Image.Image]) -> None:
    import openpyxl
    from openpyxl.drawing.image import Image as Drawing
    from openpyxl.styles import Alignment

    book = openpyxl.Workbook()
    sheet = book.active
    ids, concepts = list(table.index), list(table.columns)
    header = ["id", *["image"] * bool(images), *concepts]
    for row, values in enumerate([header, *([name] for name in ids)], 1):
        for column, value in enumerate(values, 1):
            cell = sheet.cell(row, column, value)
            cell.data_type, cell.alignment = "s", Alignment(wrap_text=True, vertical="center")  # never a formula
            sheet.column_dimensions[cell.column_letter].width = 24 if column <= len(header) - len(concepts) else 16
    for row, column in np.argwhere(table.notna()).tolist():
        value = table.iat[row, column]
        cell = sheet.cell(row + 2, len(header) - len(concepts) + column + 1, value)
        cell.data_type = "s" if isinstance(value, str) else "n"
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
    concepts: Sequence[str] | str | os.PathLike[str] | None,
    directory: str | os.PathLike[str],
    *,
    budget: int,
    images: str | os.PathLike[str] | None = None,
    model: Any = None,
    seed: int = 0,
    split: Any = None,
    surrogate: Any = None,
    scores: Any = None,
    truth: Any = None,
    groups: Any = None,
    classes: Any = None,
    for_repair: bool = False,
    **reading: Any,
) -> str:
    """Write labels.xlsx and labels.csv for a uniform sample of `budget` rows; once filled in, either is a `truth`.

    Returns a sentence on what size of error the budget can detect.

    Args:
        activations: they say what the rows are. Without them, `scores` do.
        concepts: their names, or a file of them. None takes those of the other inputs.
        images: the folder that the ids point into. The sheet then has thumbnails.
        model: the sheet leaves out the rows that it was fitted on, and their `groups`.
        split: only test rows are drawn, or with `for_repair` only training rows.
        classes: as in the audit, so that the same `reading` fits.
        surrogate: the rows which that labeller scored are drawn first.
        truth: labels that you have. Their rows aren't drawn again, and are added below the new ones.
        reading: how to read tables, as for `audit`.
    """
    folder = Path(directory)
    if filled := [file for file in (folder / "labels.xlsx", folder / "labels.csv") if file.exists()]:
        raise InputError(f"{filled[0]}: exists, and may hold your labels. Choose another folder.")
    _OUTPUTS.check(folder)
    sources = Sources(
        activations, scores, model, surrogate, truth, classes, split=split, groups=groups, reading=reading
    )
    evidence = load_tables(sources, "audit")
    if split is None:  # the truth's own split gives no side to the rows that are yet to be labelled
        population = evidence.population
        could_judge = population.is_test | ~with_their_groups(population.groups, population.is_train)
        evidence = with_samples(evidence, is_test=could_judge[evidence.samples.positions])
        evidence = replace(evidence, population=replace(population, is_test=could_judge))
    if isinstance(concepts, str | os.PathLike):
        concepts = read_concept_list(Path(concepts))
    names = list(
        {name_key(name): name for name in evidence.concepts}.values() if concepts is None else map(str, concepts)
    )
    if not names and concepts is None:
        raise InputError("The sheet needs concept names. Give --concepts, --surrogate, --scores or --model.")
    samples, rows = evidence.samples, (_training_rows if for_repair else _held_out_rows)(evidence, budget, seed)
    values = samples.activations
    all_ids = np.array(values.ids or [row_number_id(position) for position in samples.positions], dtype=object)
    ids, labelled = all_ids[rows].tolist(), _labelled(evidence, all_ids, names)
    files = [] if images is None else image_files(images, values.ids and ids, values.origin)
    with _OUTPUTS.saving(folder) as draft:
        return write_sheet(
            draft, ids, names, (lambda position: load_image(files[position])) if files else None, labelled
        )
