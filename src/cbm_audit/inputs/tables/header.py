"""Where a table's cells are: its delimiter and its header, judged from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from cbm_audit.inputs.tables.words import (
    CLASS_COLUMNS,
    FILE_NAME,
    GROUP_COLUMNS,
    ID_COLUMNS,
    NUMBER,
    PREDICTION_COLUMNS,
    UNKNOWN,
    is_named_like_ids,
    number,
)

LOOKED_AT = 60  # lines
_HEADINGS = {*ID_COLUMNS, *CLASS_COLUMNS, *GROUP_COLUMNS, *PREDICTION_COLUMNS, "split", "concept", "name"}
_COMMENT = re.compile(r"#\s+(?!of )(?=[^\s,;|])|#(?=id\b)")
_DECIMALS = re.compile(r",([2-9]|\d\d)")
Row = list[str]


@dataclass(frozen=True)
class Header:
    start: int  # of the rows of data, among the lines that were looked at
    names: Row | None
    is_unsure: bool = False  # the header, such as a lone 0, may as well be a sample


def split_line(line: str, delimiter: str) -> Row:
    line = " ".join(line.split()) if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def find_delimiter(lines: list[str]) -> str:
    def regularity(delimiter: str) -> int:
        try:
            widths = [len(split_line(line, delimiter)) for line in lines if delimiter in line]
        except csv.Error:
            return -1
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    if "," not in lines[0] and _are_decimal_commas(lines[1:]):
        return ";"  # any but the comma: the table has one column
    counts = {delimiter: regularity(delimiter) for delimiter in "\t;,|"}
    best = max(counts, key=counts.__getitem__)
    return " " if counts[best] <= len(lines) / 2 and _is_space_separated(lines) else best


def _are_decimal_commas(lines: list[str]) -> bool:
    are_numbers = all(re.fullmatch(r"-?\d+(,\d+)?", line.strip()) for line in lines)
    return (
        are_numbers
        and sum(line.lstrip("-").startswith("0,") for line in lines) > 1
        and any(map(_DECIMALS.search, lines))
    )


def _is_space_separated(lines: list[str]) -> bool:
    """Whether spaces separate the cells. They don't in one column of names such as 'blue jay' or 'type 2'."""
    rows = [split_line(line, " ") for line in lines if not _COMMENT.match(line)]
    width = _usual([len(row) for row in rows])
    body = [row for row in rows if len(row) == width]
    if width < 2 or len(body) < len(rows) / 2 or (len(rows[0]) == 1 and width == 2 and not rows[0][0].isdecimal()):
        return False
    first, *others = zip(*(body[1:] or body), strict=True)
    if all(map(_is_value, first)) and all(all(map(_is_value, column)) for column in others):
        return True
    has_values = any(all(map(_is_value, column)) for column in others)
    are_ids = is_named_like_ids(body[0][0]) or all(map(FILE_NAME.fullmatch, first))
    return len(set(first)) > len(first) / 2 and (has_values or are_ids)


def _usual(counts: list[int]) -> int:
    return Counter(reversed(counts)).most_common(1)[0][0] if counts else 0


def _is_value(cell: str) -> bool:
    return number(cell) is not None


def _span(row: Row) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _holds_numbers(cells: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, cells)) and all(map(_is_value, cells))


def _below(rows: list[Row], column: int) -> list[str]:
    return [row[column] for row in rows[1:] if column < len(row)]


def find_header(lines: list[str], rows: list[Row]) -> Header:
    """Find the header among a file's first rows that aren't blank. `lines` has their text, which may be a comment."""
    comments = next((position for position, line in enumerate(lines) if not _COMMENT.match(line)), 0)
    last_comment = rows[comments - 1]
    rows = rows[comments:]
    start = _first_full_row(rows)
    header = rows[start]
    if not _is_sample(rows[start:]):
        is_unsure = header == ["0"] or (header == ["0", "1"] and _is_binary(rows[start:]))
        return Header(comments + start + 1, header, is_unsure)
    while start and len(rows[start - 1]) == len(header) and _is_sample(rows[start - 1 :]):
        start -= 1  # a first sample whose last cells are empty is no title
    if start:
        return Header(comments + start, _short_header(rows[start - 1], rows[start:]))
    if comments:  # as np.savetxt writes its header, whose delimiter need not be the table's
        first, *others = last_comment
        as_cells = others if first == "#" else [first.removeprefix("#").strip(), *others]
        for names in (split_line(_COMMENT.sub("", lines[comments - 1], 1), ","), as_cells):
            if len(names) == len(header):
                return Header(comments, names)
    return Header(comments, None)


def _is_binary(rows: list[Row]) -> bool:
    return all(cell in ("0", "1") for row in rows for cell in row)


def _first_full_row(rows: list[Row]) -> int:
    """Find the first line that names an id column, or else the first that is about as full as the lines below it."""
    spans = [_span(row) for row in rows]
    if max(map(len, rows)) == 1:
        return 0
    usual = _usual(spans)
    full = next(position for position, span in enumerate(spans) if span >= usual)
    named = [position for position in range(min(len(rows), 20)) if _names_ids(rows[position:])]
    for position in named:
        if position >= full and _heads_numbers(rows[position:]):
            return position
    for position, row in enumerate(rows[: full + 1]):
        headings = _HEADINGS if position == full else ID_COLUMNS
        if spans[position] > 1 and any(cell.lower() in headings for cell in row):
            return position
    return next((position for position in named if position > full and _heads_ids(rows[position:])), full)


def _names_ids(rows: list[Row]) -> bool:
    """Whether the first row heads a column of ids. A sample that says 'path' or 'image' mostly has labels too."""
    labels = [cell for cell in rows[0] if _is_value(cell) and cell.casefold() not in (*UNKNOWN, "y")]
    return any(map(is_named_like_ids, rows[0])) and not labels


def _heads_numbers(rows: list[Row]) -> bool:
    return any(
        cell and _holds_numbers(_below(rows, column)) for column, cell in enumerate(rows[0]) if not _is_value(cell)
    )


def _heads_ids(rows: list[Row]) -> bool:
    return is_named_like_ids(rows[0][0]) and len({row[0] for row in rows}) == len(rows)


def _is_sample(rows: list[Row]) -> bool:
    """Whether the first of these rows is data like the others."""
    row = rows[0]
    filled = [cell for cell in row if cell]
    numbers = [cell for cell in filled if NUMBER.fullmatch(cell)]
    if row[0].lower() in _HEADINGS - {"y"} or (not row[0] and len(row) > 1 and numbers):
        return False
    if all(NUMBER.fullmatch(cell) or cell.casefold() in UNKNOWN for cell in filled) and numbers:
        return row != [str(position) for position in range(len(row))]
    are_fractions = sum(not cell.isdecimal() for cell in numbers) > len(row) / 2
    if are_fractions or (any(FILE_NAME.fullmatch(cell) for cell in row[:2]) and len(rows) > 1):
        return True
    columns = [(cell, _below(rows, column)) for column, cell in enumerate(row)]
    if all(cell.lower() in ("true", "false", "yes", "no") for cell in row):
        return not any(_holds_numbers(below) for _, below in columns)
    if len(row) == 1:
        return row[0] in columns[0][1] and row[0].lower() not in _HEADINGS
    if any(not _is_value(cell) and _holds_numbers(below) for cell, below in columns):
        return False
    if any(is_named_like_ids(cell) for cell in row):
        return False
    if re.search(r"\d", row[0]) and any(cell in below for cell, below in columns[1:] if not _is_value(cell)):
        return True
    whole = [int(cell) for cell in numbers if cell.isdecimal()]
    counts_columns = len(whole) == len(numbers) > 1 and whole == sorted(set(whole))
    if counts_columns and not all(cell in below for cell, below in columns if cell in numbers):
        return False  # concepts named by number
    return bool(numbers) and all(all(map(_is_value, below)) for cell, below in columns if cell in numbers)


def _short_header(above: Row, rows: list[Row]) -> Row | None:
    """Return the row above the data if it is a header. CelebA and R give the first column no heading."""
    first = [row[0] for row in rows]
    are_names = len(set(first)) == len(first) and (not _holds_numbers(first) or all(map(str.isdecimal, first)))
    if len(above) == len(rows[0]) - 1 and are_names and not any(map(NUMBER.fullmatch, above)):
        return ["", *above]
    return above if len(above) == len(rows[0]) and _span(above) > 1 and not _holds_numbers(above) else None
