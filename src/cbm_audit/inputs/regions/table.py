"""Tables in which an id may come many times: of points or boxes, and of each concept's regions."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import name_key
from cbm_audit.data.regions import Box, Point
from cbm_audit.inputs import formats
from cbm_audit.inputs.readers import as_path
from cbm_audit.inputs.regions.marks import Marks, box
from cbm_audit.inputs.tables import cells, words
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import counts_rows, id_of
from cbm_audit.inputs.tables.sheets import read_delimited, read_workbook
from cbm_audit.inputs.tables.text import read_text

_REGION_COLUMNS = ("region", "regions", "part")
_CLASS_COLUMNS = ("part_name", "label", "label_name", "labelname", "category", "class_name", "class", "finding label")
# Columns of coordinates are named here without their separators, and without "box" or "bbox" in front.
_CORNERS = ("x0 y0 x1 y1", "xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom", "xtl ytl xbr ybr")
_ANCHORS = dict.fromkeys(("x0 y0", "xmin ymin", "x1 y1", "left top"), "xywh")
_ANCHORS |= dict.fromkeys(("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre"), "cxcywh")
_SIDES = ("w h", "width height")
_BOX_COLUMNS = {
    **dict.fromkeys(_CORNERS, "xyxy"),
    **{f"{anchor} {sides}": _ANCHORS.get(anchor) for anchor in (*_ANCHORS, "x y") for sides in _SIDES},
}
_IMAGE_SIDES = [f"{of}width {of}height" for of in ("image", "img", "im", "original", "orig")] + ["imgw imgh"]
_DASHES = ("-", "--", "\u2013", "\u2014")
_EXTENT = re.compile(r"(?!im|orig)(.*[ _])?(w|width|x[ _]?(1|2|max|end))")  # of a box, and not of the image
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


def _keys(frame: Frame) -> dict[str, str]:
    """Return the columns by the names that `_BOX_COLUMNS` uses. "box_width" goes before a plain "width"."""
    ordered = sorted(frame.columns, key=lambda name: "box" in name_key(name))
    return {re.sub(r"^b?box(?=.)", "", re.sub(r"[\W_]", "", name_key(name))): name for name in ordered}


def _numbers(frame: Frame, name: str) -> np.ndarray:
    """Return a column of numbers, in which a dash is a blank."""
    values = frame.columns[name]
    if values.dtype.kind not in "biuf":
        codes, tokens = words.tokens(values)
        for code, token in enumerate(tokens):
            if token in _DASHES:
                values = np.where(codes == code, "", values)
            elif words.number(token) is None:
                raise InputError(
                    f"{frame.place(int(np.argmax(codes == code)), name)}: {token[:80]!r} is not a number. Correct it, "
                    "or leave the cell empty if the region isn't visible."
                )
    return cells.numbers(replace(frame, columns=frame.columns | {name: values}), name)


def _coordinates(frame: Frame, names: str) -> np.ndarray | None:
    """Return the columns in `names`, with NaN in a row that gives none, or None if the table lacks one of them."""
    keys = _keys(frame)
    if not keys.keys() >= set(names.split()):
        return None
    found = [keys[name] for name in names.split()]
    values = np.column_stack([_numbers(frame, name) for name in found])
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


def _with_lists_split(frame: Frame) -> Frame:
    """Give the four numbers in each cell of a column `bbox` columns of their own, unless the table has such columns."""
    name = frame.find(("bbox", "box"))
    if name is None or any(_keys(frame).keys() >= set(names.split()) for names in (*_BOX_COLUMNS, "x y")):
        return frame
    rows = []
    for row, cell in enumerate(frame.columns[name]):
        numbers = re.findall(r"[^\s,;()\[\]]+", cell) if isinstance(cell, str) else np.ravel(cell).tolist()
        if len(numbers) != 4 and not all(pd.isna(number) or number in _DASHES for number in numbers):
            raise InputError(f"{frame.place(row, name)}: isn't four numbers. Correct it, or remove the row.")
        rows.append(numbers if len(numbers) == 4 else [""] * 4)
    columns = np.array(rows, dtype=object).reshape(-1, 4).T
    return replace(frame, columns=frame.columns | {f"{name} {key}": columns[at] for at, key in enumerate("xywh")})


def _boxes(frame: Frame, box_format: str | None) -> tuple[np.ndarray | None, str]:
    """Return the (rows, 4) edges of the boxes, if the table has any, and the columns that they came from."""
    for names, implied in _BOX_COLUMNS.items():
        if (numbers := _coordinates(frame, names)) is None:
            continue
        if not (meaning := box_format or implied):
            raise InputError(
                f"{frame.origin}: its x and y may be a box's corner or its centre. Give --box-format xywh for the top "
                "left corner and the size, cxcywh for the centre and the size, or xyxy for two corners. If they are "
                "points, name the size image_width and image_height."
            )
        if (angle := frame.find(("rotation", "angle", "theta"))) and np.nan_to_num(_numbers(frame, angle)).any():
            raise InputError(
                f"{frame.origin}: the column {angle!r} may turn the boxes, in an unknown unit and about an unknown "
                "point. Give their corners as polygons in COCO JSON, or remove the column if it means something else."
            )
        return np.reshape([box(row, meaning) for row in numbers.tolist()], (-1, 4)), names
    if extent := next((name for name in frame.columns if _EXTENT.fullmatch(name_key(name))), None):
        raise InputError(
            f"{frame.origin}: beside {extent!r}, x and y may be a box's corner, its centre or a point. Give boxes as "
            "x0, y0, x1 and y1, or remove the column."
        )
    return None, ""


def _image_sizes(frame: Frame, boxes: np.ndarray | None, box_columns: str) -> np.ndarray | None:
    """Return the (rows, 2) sizes that a table states. A plain width and height count if the boxes lie within them."""
    for names in _IMAGE_SIDES:
        if (sizes := _coordinates(frame, names)) is not None:
            return sizes
    sizes = _coordinates(frame, "width height") if box_columns in _CORNERS else None
    if boxes is None or sizes is None:
        return None
    is_box = np.isclose(boxes[:, 2:] - boxes[:, :2], sizes, atol=1).all(axis=1)
    is_image = (boxes[:, 2:] <= sizes + 1).all(axis=1) & ~is_box
    return sizes if 2 * is_image.sum() > np.isfinite(boxes[:, 0]).sum() else None


def read_regions(source: pd.DataFrame | Path, id_column: str | None, box_format: str | None) -> Marks:
    """Read points and boxes. A row without coordinates, at (-1, -1), or whose `visible` is 0, marks nothing."""
    frame = _with_lists_split(_frame(source, "regions"))
    id_column = _id_column(frame, id_column)
    region_column = _column(frame, (*_REGION_COLUMNS, *_CLASS_COLUMNS), _LAYOUT)
    boxes, box_columns = _boxes(frame, box_format)
    points = _coordinates(frame, "x y")
    if points is None and boxes is None:
        raise InputError(f"{frame.origin}: has no coordinates, only {some(frame.columns, 8)}. {_LAYOUT}")
    sizes = _image_sizes(frame, boxes, box_columns)
    visible = frame.find(_VISIBLE_COLUMNS)
    is_hidden = _numbers(frame, visible) == 0 if visible else np.zeros(frame.rows, dtype=bool)
    names, marks = cells.texts(frame.columns[region_column]), Marks(frame.origin, units=None)
    for row, image in enumerate(frame.columns[id_column]):
        shape: Box | Point
        if is_hidden[row]:
            continue
        if boxes is not None and not np.isnan(boxes[row, 0]) and not (boxes[row] < 0).all():
            shape = Box(*boxes[row].tolist())
        elif points is not None and not np.isnan(points[row, 0]) and Point(*points[row]) != _NOWHERE:
            shape = Point(*points[row].tolist())
        else:
            continue
        if not id_of(image) or names[row] is None:
            empty = region_column if names[row] is None else id_column
            raise InputError(f"{frame.place(row, empty)}: is empty. Fill it in, or remove the row.")
        marks.add(id_of(image), names[row], shape)
        if sizes is not None:
            marks.state_size(id_of(image), *sizes[row])
    return marks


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
