"""What the cells of a table mean: ids, numbers, yes and no, categories, unknowns."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.types import Labels, id_key, name_key
from cbm_audit.io.tables import ID_COLUMNS, read_sheet, refuse_repeats, unescape

CLASS_COLUMNS = ("class", "label", "target", "y")
GROUP_COLUMNS = ("group", "groups")
PREDICTION_COLUMNS = ("prediction", "predictions", "predicted", "logits")
# One table can then serve as --truth, --classes and --split.
NOT_CONCEPTS = ("class", "label", "split")
MAX_CATEGORIES = 100
_FEWEST_GROUPS = 10
_UNKNOWN = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
_YES = {"yes", "y", "true", "t", "wahr", "vrai"}
_NO = {"no", "n", "false", "f", "falsch", "faux"}
_PRESENCE = {"present": 1.0, "absent": 0.0}  # labels where they stand alone; beside other words, categories
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?|inf)", re.ASCII)


@dataclass(frozen=True)
class Frame:
    """A table with its ids taken out."""

    columns: dict[str, np.ndarray]
    rows: int
    origin: str
    ids: list[str] | None
    ids_are_index: bool = False
    lines: list[int] | None = None
    has_names: bool = True
    repeated: dict[str, str] = field(default_factory=dict)  # key in `columns` -> a name that an earlier column has

    def place(self, row: int, column: str) -> str:
        where = f"line {self.lines[row]}" if self.lines else f"row {row}"
        return f"{self.origin}, {where}, column {column!r}"

    def find(self, names: tuple[str, ...]) -> str | None:
        by_key = {name_key(name): name for name in self.columns}
        return next((by_key[name] for name in names if name in by_key), None)


def checked_ids(raw: object, origin: str, lines: list[int] | None = None) -> list[str]:
    first: dict[str, str] = {}
    for row, value in enumerate(np.asarray(raw, dtype=object).tolist()):
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        row_id = "" if np.ndim(text) or pd.isna(text) else id_key(unescape(str(text)))
        where = f"line {lines[row]}" if lines else f"row {row}"
        if not row_id:
            raise InputError(f"{origin}, {where}: has no id. Fill it in, or remove the row.")
        if row_id in first:
            raise InputError(
                f"{origin}, {where}: duplicate id {row_id!r}, also at {first[row_id]}. Keep one row an id."
            )
        first[row_id] = where
    return list(first)


def frame_from_file(path: Path, id_columns: tuple[str, ...] = ID_COLUMNS, *, repeats: bool = False) -> Frame:
    sheet = read_sheet(path, repeats=repeats)
    header, cells, lines = sheet.header, sheet.cells, sheet.lines
    numbered = header == [str(i) for i in range(len(header))]
    if header and all(_NUMBER.fullmatch(name.lower()) for name in header) and not (numbered and len(header) > 2):
        if numbered and all(cell in ("0", "1") for cell in cells.flat):
            raise InputError(f"{path}: its first line may be a header or a sample. Give the columns names.")
        if not numbered:  # no header: the first line is a sample
            cells, lines = np.vstack([np.array(header, dtype=object), cells]), [lines[0] - 1, *lines]
            header = [str(i) for i in range(len(header))]
    named = [i for i, name in enumerate(header) if name]
    stray = [i for i, name in enumerate(header) if not name and named and i > named[0]]
    if stray:
        raise InputError(f"{path}: column {stray[0] + 1} has values but no name. Name or remove it.")
    index = cells[:, 0] if header and not header[0] else None
    columns, repeated = _keyed([(header[i], cells[:, i]) for i in named])
    return replace(_frame(columns, len(cells), index, str(path), lines, id_columns), repeated=repeated)


def _keyed(named: list[tuple[str, np.ndarray]]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The columns by key, and the names behind the keys that had to be made up."""
    columns: dict[str, np.ndarray] = {}
    repeated = {}
    for position, (name, values) in enumerate(named, 1):
        key = f"{name} (column {position})" if name in columns else name
        columns[key] = values
        if key != name:
            repeated[key] = name
    return columns, repeated


def frame_from_pandas(
    table: pd.DataFrame, origin: str, id_columns: tuple[str, ...] = ID_COLUMNS, *, repeats: bool = False
) -> Frame:
    if not repeats:
        refuse_repeats(table.columns, origin)
    columns, repeated = _keyed([(str(name), column.to_numpy()) for name, column in table.items()])
    index = None if table.index.equals(pd.RangeIndex(len(table))) and not table.index.name else table.index.to_numpy()
    if name_key(table.index.name) in id_columns and name_key(table.index.name) not in map(name_key, columns):
        columns, index = {str(table.index.name): table.index.to_numpy(), **columns}, None
    elif "Unnamed: 0" in columns:
        index = columns.pop("Unnamed: 0")
    return replace(_frame(columns, len(table), index, origin, None, id_columns), repeated=repeated)


def _frame(
    columns: dict[str, np.ndarray],
    rows: int,
    index: np.ndarray | None,
    origin: str,
    lines: list[int] | None,
    id_columns: tuple[str, ...],
) -> Frame:
    id_names = [name for key in id_columns for name in columns if name_key(name) == key]
    id_names = id_names[:1] + [name for name in id_names[1:] if not _is_yes_no(columns[name])]  # a concept 'path'
    raw = columns[id_names[0]] if id_names else index
    ids = None if raw is None else checked_ids(raw, origin, lines)
    if not id_names and ids == [str(row) for row in range(rows)]:
        ids = None  # pandas' default index says no more than position does
    rest = {name: values for name, values in columns.items() if name not in id_names}
    if not rest or not rows:
        raise InputError(f"{origin}: has no data beside its ids. Check the delimiter and the header line.")
    has_names = list(rest) != [str(i) for i in range(len(rest))]
    return Frame(rest, rows, origin, ids, not id_names, lines, has_names)


def _tokens(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The column as codes into its distinct texts, so that each is interpreted once."""
    codes, distinct = pd.factorize(values)
    return codes, [*(unescape(str(value).strip()) for value in distinct), ""]  # missing values have code -1


def _number(token: str) -> float | None:
    word = token.casefold().replace("\u2212", "-").replace(" %", "%")
    if word in _UNKNOWN:
        return np.nan
    if word in _YES or word in _NO:
        return float(word in _YES)
    if not _NUMBER.fullmatch(word):
        return _PRESENCE.get(word)
    return float(word.removesuffix("%").replace(",", ".")) / (100 if word.endswith("%") else 1)


def numbers(frame: Frame, name: str) -> np.ndarray:
    values = frame.columns[name]
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    codes, tokens = _tokens(values)
    parsed = [_number(token) for token in tokens]
    if None in parsed:
        bad = parsed.index(None)
        raise InputError(
            f"{frame.place(int(np.argmax(codes == bad)), name)}: {tokens[bad][:80]!r} is not a number, yes or no. "
            f"Correct it, or leave the cell empty if it is unknown. Ids belong in a column named {some(ID_COLUMNS)}."
        )
    return np.array(parsed, dtype=np.float64)[codes]


def texts(values: np.ndarray) -> np.ndarray:
    """Categories as text, None where unknown. Spellings that differ only in case or spacing become the commonest."""
    codes, tokens = _tokens(values)
    counts = np.bincount(codes % len(tokens), minlength=len(tokens))
    tokens = [id_key(token) if _NUMBER.fullmatch(token) else token for token in tokens]
    spelling: dict[str, str] = {}
    for _, token in sorted(zip(-counts, tokens, strict=True)):
        spelling.setdefault(name_key(token), token)
    return np.array([None if name_key(t) in _UNKNOWN else spelling[name_key(t)] for t in tokens], dtype=object)[codes]


def _is_yes_no(values: np.ndarray) -> bool:
    words = {token.casefold() for token in _tokens(values)[1]} - _UNKNOWN
    return bool(words) and all(_number(word) in (0, 1) for word in words)


def _is_categorical(values: np.ndarray) -> bool:
    """Words make categories. A word among numbers, or among both yes and no, is a slip."""
    if values.dtype.kind in "biuf":
        return False
    words = {token.casefold() for token in _tokens(values)[1]} - _UNKNOWN
    if any(_NUMBER.fullmatch(word) for word in words) or (words & _YES and words & _NO):
        return False
    return bool(words - _YES - _NO - _PRESENCE.keys())


def _holds_groups(values: np.ndarray) -> bool:
    """Many names or whole numbers. With few values, or fractions, a column named 'group' is a concept."""
    words = set(_tokens(values)[1])
    numbers = [number for number in map(_number, words) if number is not None and np.isfinite(number)]
    return len(words) > _FEWEST_GROUPS and all(number.is_integer() for number in numbers)


def refuse_ids(frame: Frame, name: str, column: np.ndarray) -> None:
    if frame.rows > 10 and (column == np.round(column)).all() and len(np.unique(column)) == frame.rows:
        raise InputError(f"{frame.origin}: the column {name!r} looks like ids. Name it 'id', or remove it.")


def without_column(frame: Frame, name: str) -> Frame:
    return replace(frame, columns={key: values for key, values in frame.columns.items() if key != name})


def scores_from_frame(frame: Frame) -> Labels:
    """Every column as numbers, but for those that let the same table serve as classes, split, groups or predictions."""
    keys = [key for key in frame.columns if name_key(key) not in (*NOT_CONCEPTS, "group", "prediction")]
    if not keys:
        raise InputError(f"{frame.origin}: has no column of scores. Give one a concept.")
    values = np.column_stack([numbers(frame, key) for key in keys])
    if frame.ids is None:
        for key, column in zip(keys, values.T, strict=True):
            refuse_ids(frame, key, column)
    names = [frame.repeated.get(key, key) for key in keys] if frame.has_names else None
    return Labels(values, frame.ids, names, frame.origin, frame.ids_are_index)


def labels_from_frame(frame: Frame) -> Labels:
    concepts: list[tuple[str, np.ndarray]] = []
    categorical, notes = {}, []
    for name, values in frame.columns.items():
        if name_key(name) in NOT_CONCEPTS:
            if _is_yes_no(values):
                notes.append(
                    f"The column {name!r} of {frame.origin} wasn't read as a concept. If it is one, rename it."
                )
            continue
        if name_key(name) == "group" and _holds_groups(values):
            notes.append(f"The column {name!r} of {frame.origin} wasn't read as a concept. If it is one, rename it.")
            continue
        if not _is_categorical(values):
            concepts.append((name, column := numbers(frame, name)))
            if frame.ids is None:
                refuse_ids(frame, name, column)
            continue
        column = texts(values)
        known = pd.notna(column)
        categories = sorted(set(column[known]), key=name_key)
        if len(categories) > MAX_CATEGORIES or len(categories) == frame.rows > 10:
            raise InputError(
                f"{frame.origin}: the column {name!r} has {len(categories)} different values, so it isn't an "
                "attribute. Remove it, or name it 'id' if it holds the ids."
            )
        categorical[name_key(name)] = known
        concepts += [(f"{name}={value}", np.where(known, column == value, np.nan)) for value in categories]
    names = [name for name, _ in concepts]
    if not names or len(set(map(name_key, names))) < len(names):
        raise InputError(f"{frame.origin}: needs one column a concept, each with its own name.")
    stacked = np.column_stack([column for _, column in concepts])
    return Labels(
        stacked, frame.ids, names if frame.has_names else None, frame.origin, frame.ids_are_index, categorical, notes
    )
