"""Delimited text and Excel sheets as people save them, parsed to a frame."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.inputs import formats
from cbm_audit.inputs.tables.frame import MAX_CELLS, Frame
from cbm_audit.inputs.tables.header import LOOKED_AT, Row, find_delimiter, find_header, split_line
from cbm_audit.inputs.tables.parsing import parse_lines
from cbm_audit.inputs.tables.text import check_size
from cbm_audit.inputs.tables.words import LINE_BREAK, is_named_like_ids
from cbm_audit.storage.csv_files import unescape

_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)
_CUB_START = re.compile(r"\d+ \d+ [01] [1-4] [\d.]+")
_CUB_SLIP = re.compile(r"(\d+ \d+ [01] [1-4]) 0( [\d.]+)")
_Line = tuple[int, str]


class _Record(NamedTuple):
    """One row of a file. A line of text is cut into cells only on demand, since pandas cuts all at once faster."""

    number: int  # of its line
    width: int
    is_filled: bool
    text: str  # the line, or the first cell of a sheet's row
    parts: Row | str  # the cells of a sheet's row, or the line's delimiter

    def cells(self) -> Row:
        return split_line(self.text, self.parts) if isinstance(self.parts, str) else self.parts


@dataclass(frozen=True)
class _Table:
    """The part of a file that is the table."""

    header: Row | None
    body: list[_Record]
    width: int
    notes: list[str]


def read_workbook(path: Path, rows: int | None) -> Frame:
    """Parse an .xlsx file. The expected count of `rows` settles a first line that could be a header or a sample."""
    table = _find_table(path, _sheet_records(path), rows)
    cells = np.array([record.cells()[: table.width] for record in table.body], dtype=object)
    return _frame(path, table, list(cells.T))


def read_delimited(path: Path, lines: list[str], rows: int | None, as_text: bool) -> Frame:
    """Parse the lines of a text file. With `as_text`, no column is converted to numbers, however large the table."""
    if _MARKUP.match(next((line for line in lines if line.strip()), "")):
        raise formats.not_read(path, "XML or HTML")
    numbered, delimiter = _delimited(list(enumerate(lines, 1)))
    _check_cells(path, len(numbered) * numbered[len(numbered) // 2][1].count(delimiter) if numbered else 0)
    table = _find_table(path, list(_text_records(path, numbered, delimiter)), rows)
    body = [record.text if record.is_filled else delimiter * (table.width - 1) for record in table.body]
    return _frame(path, table, *parse_lines(body, table.width, delimiter, as_text))


def _delimited(lines: list[_Line]) -> tuple[list[_Line], str]:
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0][1]):  # Excel's own hint
        return lines[1:], declared[1]
    first = list(islice((line for _, line in lines if line.strip()), LOOKED_AT))
    delimiter = find_delimiter(first) if first else ","
    if delimiter == " ":
        lines = [(number, _single_spaced(line)) for number, line in lines]
        if _CUB_START.fullmatch(lines[0][1]):  # a few lines of CUB's labels have a stray 0 before the seconds
            lines = [(number, _CUB_SLIP.sub(r"\1\2", line) if line.count(" ") == 5 else line) for number, line in lines]
    elif delimiter == "|" and sum(line.startswith("|") for line in first) > len(first) / 2:
        lines = [(number, _unframed(line)) for number, line in lines]
    return lines, delimiter


def _single_spaced(line: str) -> str:
    return " ".join(line.split()) if "  " in line or "\t" in line else line.strip()


def _unframed(line: str) -> str:
    """Remove the frame from a line of a table that is drawn with bars and rules."""
    if re.fullmatch(r"[-=+|: ]*", line) and re.search("--|==", line):
        return ""
    cells = line.strip().replace("||", "|") if line.startswith("||") else line.strip()
    return cells.removeprefix("|").removesuffix("|")


def _on_one_line(cell: str) -> str:
    return re.sub(r"[\r\n]+", LINE_BREAK, cell)


def _sheet_records(path: Path) -> list[_Record]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        filled: dict[str, dict[int, Row]] = {}
        cells = 0
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                _check_cells(path, cells := cells + len(row) + 1)
                if sheet.sheet_state == "visible" and any(cell is not None for cell in row):
                    text = ["" if cell is None else _on_one_line(str(cell).strip()) for cell in row]
                    filled.setdefault(sheet.title, {})[number] = text
    with_ids = [
        title
        for title, rows in filled.items()
        if any(is_named_like_ids(cell) for row in islice(rows.values(), 20) for cell in row)
    ]
    tables = with_ids or list(filled)
    if len(tables) > 1:
        raise InputError(f"{path}: has several sheets with data ({some(tables)}). Save the one you mean by itself.")
    rows = filled[tables[0]] if tables else {}
    width = max(map(len, rows.values()), default=0)
    _check_cells(path, width * len(rows))
    return [_Record(number, width, any(row), row[0], row + [""] * (width - len(row))) for number, row in rows.items()]


def _check_cells(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path}: has over {MAX_CELLS:,} cells. Save it as .npy or Zarr.")


def _text_records(path: Path, lines: list[_Line], delimiter: str) -> Iterator[_Record]:
    """Yield each record on one line, with its count of cells, since pandas would pad a short one silently."""

    def unclosed(number: int) -> Iterator[str]:
        raise InputError(f"{path}, line {number}: a quotation mark is never closed. Close or remove it.")
        yield

    remaining = iter(lines)
    for number, line in remaining:
        quoted = line[line.find('"') : line.rfind('"') + 1] if '"' in line else ""
        width = line.count(delimiter) + 1
        if delimiter in quoted or quoted.count('"') not in (0, 2):
            rest = chain([line + "\n"], (text + "\n" for _, text in remaining), unclosed(number))
            cells = next(csv.reader(rest, delimiter=delimiter, skipinitialspace=True))
            csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerow(map(_on_one_line, cells))
            line = buffer.getvalue().removesuffix("\r\n")
            width = len(cells)
        yield _Record(number, width, bool(line.lstrip(f' "\t\xa0{delimiter}')), line, delimiter)


def _find_table(path: Path, records: list[_Record], rows: int | None) -> _Table:
    """Find the header and the rows of data, without any title above them or legend below."""
    filled = [record for record in records if record.is_filled]
    first = filled[:LOOKED_AT]
    found = find_header([record.text for record in first], [record.cells() for record in first]) if first else None
    if found is None or found.start >= len(filled):
        raise InputError(f"{path}: has no rows of data. Give a header line and one line a sample.")
    header = found.names
    width = filled[found.start].width
    if header:
        width = max((position + 1 for position, name in enumerate(header) if name), default=len(header))
    after = filled[found.start - 1].number if header else filled[found.start].number - 1
    if width == 1:  # in a single column, an empty line is an unknown value
        body = [record for record in records if after < record.number <= filled[-1].number]
    else:
        body = [record for record in records if record.number > after and (record.width > 1 or record.text.strip())]
    notes = []
    if found.is_unsure:
        if rows not in (len(body), len(body) + 1):
            raise InputError(f"{path}: its first line may be a header or a sample. Give the columns names.")
        if rows == len(body):
            notes.append(f"The first line of {path} was taken to be a header, as the count of rows then fits.")
        else:
            header = None
            body = [filled[found.start - 1], *body]
    if width > 1 and (legend := _legend(body, records)):
        notes.append(f"The text below the table in {path}, from line {body[-legend].number}, was left out.")
        body = body[:-legend]
    _check_cells(path, width * len(body))
    samples = [record for record in body if record.is_filled]
    _check_widths(path, samples, width)
    count_line = " ".join(filled[0].cells()).strip()
    if found.start > 1 and count_line.isdecimal() and int(count_line) != len(samples):
        notes.append(f"The first line of {path} counts {count_line} rows, but it has {len(body)}.")
    return _Table(header, body, width, notes)


def _legend(body: list[_Record], records: list[_Record]) -> int:
    """Count the last records that are remarks: comments, or text without delimiters below an empty line."""
    count = next((n for n, record in enumerate(reversed(body)) if record.width > 1 and record.text[:2] != "# "), 0)
    if not count:
        return 0
    last_row, first = body[-count - 1], body[-count]
    is_set_apart = any(last_row.number < record.number < first.number for record in records)
    return count if is_set_apart or first.text.startswith(("#", "```")) else 0


def _check_widths(path: Path, records: list[_Record], width: int) -> None:
    def is_ragged(record: _Record) -> bool:
        extra = record.width - width
        is_padded = isinstance(record.parts, str) and record.text.endswith(record.parts * extra)
        return extra < 0 or (not is_padded and any(record.cells()[width:]))

    if ragged := [record for record in records if record.width != width and is_ragged(record)]:
        others = f" See also the lines {some(record.number for record in ragged[1:])}." if ragged[1:] else ""
        raise InputError(
            f"{path}, line {ragged[0].number}: has {ragged[0].width} cells where the header has {width}. "
            f"Mend or remove the line, and quote cells that hold the delimiter.{others}"
        )


def _frame(path: Path, table: _Table, columns: list[np.ndarray], decimal: str = ".") -> Frame:
    """Name the columns, and drop those that have neither a name nor a value."""

    def has_values(column: np.ndarray) -> bool:
        return any(pd.notna(cell) and str(cell).strip() for cell in column)

    if table.header is None:  # an empty column in the middle holds its place
        used = [position for position, column in enumerate(columns) if has_values(column)]
        kept = [(str(position), column) for position, column in enumerate(columns[used[0] : used[-1] + 1])]
    else:
        names = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else unescape(name) for name in table.header]
        pairs = zip(names, columns, strict=False)
        kept = [(name.replace(LINE_BREAK, " "), column) for name, column in pairs if name or has_values(column)]
    first_named = next((position for position, (name, _) in enumerate(kept) if name), 0)
    return Frame.of(
        [(name, column) for name, column in kept if name],
        len(table.body),
        str(path),
        lines=[record.number for record in table.body],
        has_names=table.header is not None,
        decimal=decimal,
        notes=tuple(table.notes),
        headings=tuple(name for name, _ in kept[first_named:]),
        indexes=tuple(column for _, column in kept[:first_named]),
        is_blank=np.array([not record.is_filled for record in table.body]),
    )
