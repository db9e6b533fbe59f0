"""Delimited text and Excel sheets as people save them, read into cells of text; and safe CSV output."""

import codecs
import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.types import name_key
from cbm_audit.io.atomic import write_text

ID_COLUMNS = ("id", "path", "image", "filename")
MAX_BYTES = 2**30
MAX_CELLS = 100_000_000
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_BOMS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """A table's cells, stripped of spaces. An unnamed column's name is empty."""

    header: list[str]
    cells: np.ndarray  # (rows, columns) of str
    lines: list[int]  # where each row is in the file, for messages


def read_text(path: Path) -> str:
    """The file's text in whichever usual encoding it has, with \\n line ends."""
    with reading(path, "text", "Save it as UTF-8."):
        _check_size(path, path.stat().st_size)
        raw = path.read_bytes()
        encoding = next((name for bom, name in _BOMS if raw.startswith(bom)), "utf-8-sig")
        if encoding == "utf-8-sig" and raw[:200].count(0) > len(raw[:200]) / 4:
            encoding = "utf-16-le" if raw[1:200:2].count(0) > raw[:200:2].count(0) else "utf-16-be"
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            text = raw.decode("cp1252")
    text = text.rstrip("\x00\x1a")
    if "\x00" in text:
        raise InputError(f"{path}: is a binary file, not text. Save it as CSV or .xlsx.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: {size / 2**30:.1f} GiB is over the 1 GiB limit for tables. Save it as .npy or Zarr.")


def _text_lines(path: Path) -> list[_Line]:
    text = read_text(path)
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text):  # Excel's own hint
        delimiter, text = declared[1], "\n" + text[declared.end() :]
    else:
        delimiter = max("\t;,|", key=lambda candidate: _regularity(text, candidate))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, [cell.strip() for cell in row]) for row in reader]


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first lines this delimiter cuts into the same number of cells."""
    try:
        rows = list(islice(csv.reader(io.StringIO(text[: 2**22]), delimiter=delimiter, skipinitialspace=True), 60))
    except csv.Error:
        return -1
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _excel_lines(path: Path) -> list[_Line]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        filled: dict[str, list[_Line]] = {}
        cells = 0
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                cells += len(row) + 1
                if cells > MAX_CELLS:
                    raise InputError(f"{path}: has over {MAX_CELLS:,} cells. Save it as .npy or Zarr.")
                if sheet.sheet_state == "visible" and any(cell is not None for cell in row):
                    text = ["" if cell is None else str(cell).strip() for cell in row]
                    filled.setdefault(sheet.title, []).append((number, text))
    tables = [title for title, lines in filled.items() if _id_header(lines) is not None] or list(filled)
    if len(tables) > 1:
        raise InputError(f"{path}: has several sheets with data ({some(tables)}). Save the one you mean by itself.")
    return filled[tables[0]] if tables else []


def _id_header(lines: list[_Line]) -> int | None:
    return next((i for i, (_, row) in enumerate(lines[:20]) if any(c.lower() in ID_COLUMNS for c in row)), None)


def _header_position(lines: list[_Line]) -> int:
    """The first line that names an id column; else the first that is about as full as the lines below it."""
    if (position := _id_header(lines)) is not None:
        return position
    spans = [max(i for i, cell in enumerate(row) if cell) + 1 for _, row in lines[:60]]
    usual = Counter(reversed(spans)).most_common(1)[0][0]
    return next(position for position, span in enumerate(spans) if span >= usual)


def read_sheet(path: Path, *, repeats: bool = False) -> Sheet:
    """With `repeats`, columns may share a name."""
    with reading(path, "a table", "Save it as CSV or .xlsx."):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError(f"{path}: is an old .xls workbook. Save it as .xlsx or CSV.")
        lines = _excel_lines(path) if magic == b"PK\x03\x04" else _text_lines(path)
    if all(len(row) <= 1 for _, row in lines):  # in a single column, an empty line is an unknown value
        while lines and not any(lines[-1][1]):
            lines.pop()
        start = next((i for i, (_, row) in enumerate(lines) if any(row)), 0)
        lines = [(number, row or [""]) for number, row in lines[start:]]
        position = 0
    else:
        filled = [line for line in lines if any(line[1])]
        position = _header_position(filled) if filled else 0
        has_ids = bool(filled) and (_id_header(filled) is not None or not filled[position][1][0])
        if has_ids or not filled:
            lines = filled
        else:  # without ids, a line of empty cells is a row of unknown labels that holds its place
            lines = [line for line in lines if line[0] >= filled[position][0] and len(line[1]) > 1]
            position = 0
    if len(lines) < position + 2:
        raise InputError(f"{path}: has no rows of data. Give a header line and one line a sample.")
    sheet = _rectangle(path, lines[position][1], lines[position + 1 :], ragged_is_fine=magic == b"PK\x03\x04")
    if not repeats and not all(re.fullmatch(r"[-+\d.,e]*", name) for name in sheet.header):
        refuse_repeats(filter(None, sheet.header), path)
    return sheet


def refuse_repeats(names: Iterable[object], origin: object) -> None:
    if repeated := [name for name, count in Counter(map(name_key, names)).items() if count > 1]:
        raise InputError(f"{origin}: the column {some(repeated)} appears twice. Rename or remove one.")


def _rectangle(path: Path, header: list[str], body: list[_Line], ragged_is_fine: bool) -> Sheet:
    if len(header) * len(body) > MAX_CELLS:
        raise InputError(f"{path}: has over {MAX_CELLS:,} cells. Save it as .npy or Zarr.")
    width = max((i + 1 for i, name in enumerate(header) if name), default=len(header))
    for number, row in body:
        if any(row[width:]) or (len(row) < width and not ragged_is_fine):
            raise InputError(
                f"{path}, line {number}: has {len(row)} cells where the header has {width}. "
                "Mend or remove the line, and quote cells that hold the delimiter."
            )
    cells = np.array([(row + [""] * width)[:width] for _, row in body], dtype=object).reshape(len(body), width)
    names = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else unescape(name) for name in header[:width]]
    keep = [i for i, name in enumerate(names) if name or cells[:, i].any()]
    return Sheet([names[i] for i in keep], cells[:, keep], [number for number, _ in body])


def escape(cell: object) -> object:
    """Spreadsheets run text that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Undefined values are left empty."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype(object).map(escape)
    write_text(path, safe.rename(columns=escape).to_csv(index=False, lineterminator="\n", float_format="%.8g"))


def read_own_csv(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read back what `write_csv` wrote. Columns named in `text` stay text even if they look like numbers."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(text, object), keep_default_na=False, na_values=[""], low_memory=False
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda cell: unescape(cell) if isinstance(cell, str) else cell)
    return table.rename(columns=unescape)
