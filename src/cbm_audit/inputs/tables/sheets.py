"""Delimited text and Excel sheets as people save them, read into columns."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.inputs import formats
from cbm_audit.inputs.tables.header import LOOKED_AT, Row, find_delimiter, find_header, split_line
from cbm_audit.inputs.tables.parsing import parse_lines
from cbm_audit.inputs.tables.text import check_size
from cbm_audit.inputs.tables.words import LINE_BREAK, is_named_like_ids
from cbm_audit.storage.csv_files import unescape

MAX_CELLS = 100_000_000
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)
_CUB_START, _CUB_SLIP = re.compile(r"\d+ \d+ [01] [1-4] [\d.]+"), re.compile(r"(\d+ \d+ [01] [1-4]) 0( [\d.]+)")
_Line = tuple[int, str]


@dataclass(frozen=True)
class Sheet:
    header: list[str] | None  # an unnamed column's name is empty
    columns: list[np.ndarray]  # of text, or of numbers in a large table
    lines: list[int]  # where each row is in the file, for messages
    decimal: str  # the decimal mark of the columns that are numbers
    notes: list[str]
    blank: list[int]  # the rows without any value, which hold a place if there are no ids


def read_workbook(path: Path, rows: int | None, as_text: bool) -> Sheet:
    """`rows` is how many are expected. It settles a first line that could be a header or a sample.

    With `as_text`, no column is converted to numbers, however large the table.
    """
    return _sheet(path, _excel_lines(path), ",", rows, as_text)


def read_delimited(path: Path, lines: list[str], rows: int | None, as_text: bool) -> Sheet:
    """As `read_workbook`, for the lines of a text file."""
    if _MARKUP.match(next((line for line in lines if line.strip()), "")):
        raise formats.not_read(path, "XML or HTML")
    return _sheet(path, *_delimited(list(enumerate(lines, 1))), rows, as_text)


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
    """A line of a table that is drawn with bars and rules, as plain cells."""
    if re.fullmatch(r"[-=+|: ]*", line) and re.search("--|==", line):
        return ""
    cells = line.strip().replace("||", "|") if line.startswith("||") else line.strip()
    return cells.removeprefix("|").removesuffix("|")


def _joined(cells: Row, delimiter: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerow(re.sub(r"[\r\n]+", LINE_BREAK, cell) for cell in cells)
    return buffer.getvalue().removesuffix("\r\n")


def _excel_lines(path: Path) -> list[_Line]:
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
                    text = ["" if cell is None else str(cell).strip() for cell in row]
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
    return [(number, _joined(row + [""] * (width - len(row)), ",")) for number, row in rows.items()]


def _check_cells(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path}: has over {MAX_CELLS:,} cells. Save it as .npy or Zarr.")


def _records(path: Path, lines: list[_Line], delimiter: str) -> Iterator[tuple[int, str, int]]:
    """Each record on one line, with its place and its count of cells. pandas would pad a short one silently."""

    def unclosed(number: int) -> Iterator[str]:
        raise InputError(f"{path}, line {number}: a quotation mark is never closed. Close or remove it.")
        yield

    remaining = iter(lines)
    for number, line in remaining:
        quoted = line[line.find('"') : line.rfind('"') + 1] if '"' in line else ""
        if delimiter not in quoted and quoted.count('"') in (0, 2):
            yield number, line, line.count(delimiter) + 1
            continue
        rest = chain([line + "\n"], (text + "\n" for _, text in remaining), unclosed(number))
        cells = next(csv.reader(rest, delimiter=delimiter, skipinitialspace=True))
        yield number, _joined(cells, delimiter), len(cells)


def _sheet(path: Path, lines: list[_Line], delimiter: str, rows: int | None, as_text: bool) -> Sheet:
    _check_cells(path, len(lines) * lines[len(lines) // 2][1].count(delimiter) if lines else 0)
    records = list(_records(path, lines, delimiter))
    filled = [record for record in records if record[1].lstrip(f' "\t\xa0{delimiter}')]
    if not filled:
        raise _no_rows(path)
    layout = find_header([line for _, line, _ in filled[:LOOKED_AT]], delimiter)
    if layout.start >= len(filled):
        raise _no_rows(path)
    header, places = layout.header, {number for number, _, _ in filled}
    width = filled[layout.start][2]
    if header:
        width = max((position + 1 for position, name in enumerate(header) if name), default=len(header))
    after = filled[layout.start - 1][0] if header else filled[layout.start][0] - 1
    if width == 1:  # in a single column, an empty line is an unknown value
        body = [record for record in records if after < record[0] <= filled[-1][0]]
    else:
        body = [record for record in records if record[0] > after and (record[2] > 1 or record[1].strip())]
    notes = []
    if layout.is_unsure:
        if rows not in (len(body), len(body) + 1):
            raise InputError(f"{path}: its first line may be a header or a sample. Give the columns names.")
        if rows == len(body):
            notes.append(f"The first line of {path} was taken to be a header, as the count of rows then fits.")
        else:
            header, body = None, [filled[layout.start - 1], *body]
    if width > 1 and (legend := _legend(body, records)):
        notes.append(f"The text below the table in {path}, from line {body[-legend][0]}, was left out.")
        body = body[:-legend]
    _check_cells(path, width * len(body))
    _check_widths(path, [record for record in body if record[0] in places], width, delimiter)
    blank = [row for row, record in enumerate(body) if record[0] not in places]
    body = [(number, line if number in places else delimiter * (width - 1), width) for number, line, _ in body]
    count_line = filled[0][1].strip(f" {delimiter}")
    if layout.start > 1 and count_line.isdecimal() and int(count_line) != len(body) - len(blank):
        notes.append(f"The first line of {path} counts {count_line} rows, but it has {len(body)}.")
    columns, decimal = parse_lines([line for _, line, _ in body], width, delimiter, as_text)
    return _named(Sheet(header, columns, [number for number, _, _ in body], decimal, notes, blank))


def _no_rows(path: Path) -> InputError:
    return InputError(f"{path}: has no rows of data. Give a header line and one line a sample.")


def _legend(body: list[tuple[int, str, int]], records: list[tuple[int, str, int]]) -> int:
    """How many of the last records are remarks: comments, or text without delimiters below an empty line."""
    count = next((n for n, (_, line, cells) in enumerate(reversed(body)) if cells > 1 and line[:2] != "# "), 0)
    if not count:
        return 0
    last_row, (first, text, _) = body[-count - 1][0], body[-count]
    is_set_apart = any(last_row < number < first for number, _, _ in records)
    return count if is_set_apart or text.startswith(("#", "```")) else 0


def _check_widths(path: Path, body: list[tuple[int, str, int]], width: int, delimiter: str) -> None:
    def is_ragged(line: str, cells: int) -> bool:
        extra = cells - width
        return extra < 0 or (
            extra > 0 and not line.endswith(delimiter * extra) and any(split_line(line, delimiter)[width:])
        )

    ragged = [(number, cells) for number, line, cells in body if is_ragged(line, cells)]
    if ragged:
        others = f" See also the lines {some(number for number, _ in ragged[1:])}." if ragged[1:] else ""
        raise InputError(
            f"{path}, line {ragged[0][0]}: has {ragged[0][1]} cells where the header has {width}. "
            f"Mend or remove the line, and quote cells that hold the delimiter.{others}"
        )


def _named(sheet: Sheet) -> Sheet:
    """Without the columns that have neither a name nor a value."""
    names = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else unescape(name) for name in sheet.header or []]
    names = [name.replace(LINE_BREAK, " ") for name in names]
    keep = [
        position
        for position, column in enumerate(sheet.columns)
        if (sheet.header and names[position]) or any(pd.notna(cell) and str(cell).strip() for cell in column)
    ]
    if sheet.header is None:  # an empty column in the middle holds its place
        return replace(sheet, columns=sheet.columns[keep[0] : keep[-1] + 1])
    return replace(sheet, header=[names[i] for i in keep], columns=[sheet.columns[i] for i in keep])
