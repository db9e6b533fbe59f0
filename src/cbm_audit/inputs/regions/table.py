"""Tables in which an id may come many times: of points or boxes, and of each concept's regions."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.data.regions import Box, Point, Regions
from cbm_audit.inputs import formats
from cbm_audit.inputs.readers import as_path
from cbm_audit.inputs.tables import cells, words
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import counts_rows
from cbm_audit.inputs.tables.sheets import read_delimited, read_workbook
from cbm_audit.inputs.tables.text import read_text

_REGION_COLUMNS = ("region", "regions", "part")
_BOX_COLUMNS = (("x0", "y0", "x1", "y1"), ("xmin", "ymin", "xmax", "ymax"), ("x_min", "y_min", "x_max", "y_max"))
_EXTENT = re.compile(r"(?!im)(.*[ _])?(w|width|x[ _]?(1|2|max|end))")  # of a box, and not of the image
_VISIBLE_COLUMNS = ("visible", "is_visible", "is visible", "visibility")
_NOWHERE = Point(-1, -1)
_LAYOUT = "Give the columns id and region, with x and y or with x0, y0, x1 and y1."


def _frame(source: pd.DataFrame | Path, role: str) -> Frame:
    if isinstance(source, pd.DataFrame):
        table = source.reset_index() if any(source.index.names) else source
        return Frame({str(name): column.to_numpy() for name, column in table.items()}, len(table), role)
    with reading(source, "a table", "Save it as CSV or .xlsx."):
        formats.refuse_other_formats(source)
        if formats.magic_of(source).startswith(formats.ZIP):
            frame = read_workbook(source, None)
        else:
            frame = read_delimited(source, read_text(source).split("\n"), None, as_text=True)
    frame.refuse_repeats()
    return frame.without_blank_rows()


def _column(frame: Frame, names: tuple[str, ...], fix: str) -> str:
    name = frame.find(names)
    if name is None:
        raise InputError(f"{frame.origin}: has no column {names[0]!r}, only {some(frame.columns, 8)}. {fix}")
    return name


def _coordinates(frame: Frame, names: tuple[str, ...]) -> np.ndarray | None:
    """(rows, len(names)), NaN in a row that gives none; None if the table lacks one of these columns."""
    found = [column for name in names if (column := frame.find((name,)))]
    if len(found) < len(names):
        return None
    values = np.column_stack([cells.numbers(frame, name) for name in found])
    faulty = ~np.isfinite(values) & ~np.isnan(values).all(axis=1, keepdims=True)
    if faulty.any():
        row, column = np.argwhere(faulty)[0]
        raise InputError(f"{frame.place(row, found[column])}: has no finite number. Fill it in, or remove the row.")
    return values


def _id_column(frame: Frame, named: str | None) -> str:
    """An `id` that counts the rows gives way to another column of ids."""
    if named and (column := frame.find((name_key(named),))):
        return column
    names = (*words.ID_COLUMNS, *(name_key(name) for name in frame.columns if words.is_named_like_ids(name)))
    found = [column for name in names if (column := frame.find((name,)))] or [_column(frame, names, _LAYOUT)]
    return next((column for column in found if not frame.rows or not counts_rows(frame.columns[column])), found[0])


def read_regions(source: pd.DataFrame | Path, id_column: str | None = None) -> Regions:
    """A row without coordinates, at (-1, -1), or whose `visible` is 0, says that the region isn't in the image."""
    frame = _frame(source, "regions")
    id_column = _id_column(frame, id_column)
    region_column = _column(frame, _REGION_COLUMNS, _LAYOUT)
    points = _coordinates(frame, ("x", "y"))
    boxes = next((found for names in _BOX_COLUMNS if (found := _coordinates(frame, names)) is not None), None)
    if points is None and boxes is None:
        raise InputError(f"{frame.origin}: has no coordinates, only {some(frame.columns, 8)}. {_LAYOUT}")
    extent = next((name for name in frame.columns if _EXTENT.fullmatch(name_key(name))), None)
    if boxes is None and extent:
        raise InputError(
            f"{frame.origin}: beside {extent!r}, x and y may be a box's corner, its centre or a point. Give boxes as "
            "x0, y0, x1 and y1, or remove the column."
        )
    visible = frame.find(_VISIBLE_COLUMNS)
    is_hidden = cells.numbers(frame, visible) == 0 if visible else np.zeros(frame.rows, dtype=bool)
    names, regions = cells.texts(frame.columns[region_column]), Regions({}, frame.origin)
    for row, image in enumerate(frame.columns[id_column]):
        shape: Box | Point
        if is_hidden[row]:
            continue
        if boxes is not None and not np.isnan(boxes[row, 0]):
            shape = Box(*boxes[row].tolist())
        elif points is not None and not np.isnan(points[row, 0]) and Point(*points[row]) != _NOWHERE:
            shape = Point(*points[row].tolist())
        else:
            continue
        if pd.isna(image) or not id_key(image) or names[row] is None:
            empty = region_column if names[row] is None else id_column
            raise InputError(f"{frame.place(row, empty)}: is empty. Fill it in, or remove the row.")
        regions.add(id_key(image), names[row], shape)
    return regions


def as_region_of(source: Any) -> dict[str, list[str]]:
    """Each concept's regions, from a mapping, a JSON object, or a table with a row for each concept and region."""
    path = as_path(source)
    if path and path.suffix.lower() == ".json":
        with reading(path, "JSON"):
            source, path = dict(json.loads(read_text(path))), None
    if isinstance(source, Mapping | pd.Series):
        return {str(concept): _listed(regions) for concept, regions in source.items()}
    if path is None and not isinstance(source, pd.DataFrame):
        raise InputError(f"region_of: is a {type(source).__name__}. Give a dict, a DataFrame or a file's path.")
    frame, fix = _frame(path or source, "region_of"), "Give the columns concept and region, with a row for each pair."
    concepts = frame.columns[_column(frame, ("concept",), fix)]
    names = cells.texts(frame.columns[_column(frame, _REGION_COLUMNS, fix)])
    found: dict[str, list[str]] = {}
    for concept, region in zip(concepts, names, strict=True):
        found.setdefault(str(concept).strip(), []).extend(_listed(region))
    return found


def _listed(regions: Any) -> list[str]:
    if isinstance(regions, list | tuple | set):
        return [str(region) for region in regions]
    return [] if pd.isna(regions) or regions == "" else [str(regions)]
