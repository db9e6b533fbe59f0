"""Parquet files and folders of them, also as Hugging Face's datasets writes them."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.inputs import formats
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.frame import MAX_CELLS
from cbm_audit.inputs.tables.settings import TableSettings

SUFFIXES = (".parquet", ".parq", ".pq")
_NEGATION = re.compile(r"(no|not|non|without|neg|negative|absent|false)([\W_]|$)")


def read_parquet(path: Path, files: list[Path], settings: TableSettings) -> pd.DataFrame:
    """Read the `files` at or below `path` as one table. Images stay on the disk, and ignored lists come empty."""
    try:
        from pyarrow import parquet
    except ImportError as error:
        raise formats.missing_package(path, "pyarrow") from error
    parts, cells = [], 0
    for file in files:
        with parquet.ParquetFile(file) as opened:
            wanted = _wanted_columns(opened.schema_arrow, settings)
            groups = map(opened.metadata.row_group, range(opened.num_row_groups))
            chunks = (group.column(i) for group in groups for i in range(group.num_columns))
            prefixes = tuple(f"{name}." for name in wanted)
            cells += sum(chunk.num_values for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes))
            if cells > MAX_CELLS:
                raise InputError(f"{path}: has over {MAX_CELLS:,} cells. Save it as .npy or Zarr.")
            part = _with_label_names(opened.read(wanted).to_pandas(), opened.schema_arrow.metadata or {}, settings)
            unread = [name for name in opened.schema_arrow.names if not {name, f"{name}.path"} & set(wanted)]
        partitions = dict(name.split("=", 1) for name in file.relative_to(path).parts[:-1] if "=" in name)
        parts.append(part.assign(**dict.fromkeys(unread) | partitions))
        if set(parts[-1].columns) != set(parts[0].columns):
            raise InputError(f"{path}: {files[0].name} and {file.name} have different columns. Give one table's files.")
    if len(parts) == 1:
        return parts[0]
    return pd.concat(parts, ignore_index=all(isinstance(part.index, pd.RangeIndex) for part in parts))


def have_one_order(files: list[Path]) -> bool:
    """Whether the files are numbered parts of one table, and not its splits or partitions."""
    return len({(file.parent, re.split(r"\d", file.name)[0]) for file in files}) == 1


def _wanted_columns(schema: Any, settings: TableSettings) -> list[str]:
    from pyarrow import types

    ignored, wanted = set(map(name_key, settings.ignore)), []
    for column in schema:
        if types.is_struct(column.type) and {part.name for part in column.type} == {"bytes", "path"}:
            wanted.append(f"{column.name}.path")
        elif not (name_key(column.name) in ignored and (types.is_nested(column.type) or "binary" in str(column.type))):
            wanted.append(column.name)
    return wanted


def _as_labels(column: str, names: list[str]) -> list[str] | list[int]:
    """Return 1 and 0 for two names that say which means present, and else the names. A code is only a position."""
    keys = [name_key(name) for name in names]
    is_present, is_absent = [key == name_key(column) for key in keys], [bool(_NEGATION.match(key)) for key in keys]
    if len(names) == 2 and sum(is_absent) == 1:
        return [int(not each) for each in is_absent]
    return list(map(int, is_present)) if len(names) == 2 and sum(is_present) == 1 else names


def _with_label_names(table: pd.DataFrame, metadata: dict[bytes, bytes], settings: TableSettings) -> pd.DataFrame:
    """Name the categories that Hugging Face stores as numbers, with -1 for unknown, from the file's metadata."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for column in features.keys() & set(table.columns):
        feature = features[column][0] if isinstance(features[column], list) else features[column]
        names = feature.get("feature", feature).get("names")
        if not isinstance(names, list):
            continue
        if feature.get("_type") != "ClassLabel" or isinstance(features[column], list):
            table[column] = [None if cell is None else [names[code] for code in cell] for cell in table[column]]
            continue
        # A model's outputs follow the numbers of the classes.
        is_class = name_key(column) in (*words.CLASS_COLUMNS, name_key(settings.class_column))
        spelt = range(len(names)) if is_class else _as_labels(column, names)
        table[column] = table[column].map({-1: "NA", **dict(enumerate(spelt))})
    return table
