"""Lists of records, as JSON, JSON Lines and pickles hold them, and Label Studio's exports."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables.cells import texts
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.layout import RATER
from cbm_audit.inputs.tables.lists import chosen_values

FORM = "list of records"
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"]|\[[-\d\s.,]+\]\s*$)')
_BOOKKEEPING = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
_UPLOADED = re.compile(r".*?(upload/\d+/([0-9a-f]{8}-)?|/\d+/[0-9a-f]{8}-|/data/local-files/\?d=)")


def are_records(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and all(isinstance(item, dict) for item in content)


def read_json(path: Path, text: str) -> pd.DataFrame:
    with reading(path, "JSON"):
        is_lines = text.lstrip().startswith("{") and re.search(r"\}\s*\n\s*\{", text)
        content = [json.loads(line) for line in text.split("\n") if line.strip()] if is_lines else json.loads(text)
    if not are_records(content):
        raise InputError(f"{path}: is JSON, but no list of records. Save it as a record an image, or as CSV.")
    return table_of(content, str(path))


def table_of(records: list[dict[Any, Any]], origin: str) -> pd.DataFrame:
    """Make a table with a column for each key. A key that a record lacks is a blank."""
    with reading(origin, "a list of records"):
        if all("data" in record and "annotations" in record for record in records):
            records = [row for task in records for row in _annotations_of(task)]
        return pd.DataFrame([{str(key): _cell(item) for key, item in record.items()} for record in records])


def _cell(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _annotations_of(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Flatten a task of Label Studio's full export to a row for each annotation, as its CSV export does."""
    rows = []
    for annotation in task["annotations"]:
        if annotation.get("was_cancelled"):
            continue
        answers: dict[str, list[str]] = {}
        for result in annotation["result"]:
            if chosen := chosen_values(result.get("value", {})):
                answers.setdefault(result["from_name"], []).extend(chosen)
        cells = {name: chosen[0] if len(chosen) == 1 else chosen for name, chosen in answers.items()}
        rows.append(task["data"] | cells | {"annotation_id": annotation.get("id"), "annotator": _who(annotation)})
    return rows


def _who(annotation: dict[str, Any]) -> Any:
    user = annotation.get("completed_by")
    return user.get("email", user.get("id")) if isinstance(user, dict) else user


def _have_rated_alike(frame: Frame, annotator: str, image: str) -> bool:
    """Whether several people annotated the same image. Those who only shared the work out are as one rater."""
    pairs = pd.DataFrame({name: texts(frame.columns[name]) for name in (annotator, image)}).drop_duplicates()
    return bool(pairs[annotator].notna().all() and pairs[image].duplicated().any())


def without_bookkeeping(frame: Frame) -> Frame:
    """Remove the columns that Label Studio adds to an export, and name its files as they were given.

    It can also export the tasks that nobody has opened. Their empty cells don't mean "no tag", so those rows go.
    """
    if (column := frame.find(("annotation_id",))) and (is_annotated := pd.notna(texts(frame.columns[column]))).any():
        frame = frame.only(np.flatnonzero(is_annotated))
    by_key = {name_key(name).replace(" ", "_"): name for name in frame.columns}
    if not {"annotation_id", "annotator"} <= by_key.keys():
        return frame
    columns, added = dict(frame.columns), list(_BOOKKEEPING)
    for name, values in frame.columns.items():
        if any(isinstance(cell, str) and _UPLOADED.match(cell) for cell in values[:20]):
            columns[name] = np.array([unquote(_UPLOADED.sub("", str(cell), 1)) for cell in values], dtype=object)
    if "image" in by_key:
        added.append("id")  # the task's number
    if (task := by_key.get("image", by_key.get("id"))) and _have_rated_alike(frame, by_key["annotator"], task):
        columns[RATER] = columns.pop(by_key.pop("annotator"))
    return replace(frame, columns=columns).without(
        {by_key[key]: "added by Label Studio" for key in added if key in by_key}
    )
