"""Mechanical Turk's batch results, which have a row for each assignment."""

from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.layout import RATER

_NO_VALUE = ("on", "label")  # what a checkbox and a classifier add to the name of their answer


def _concept(heading: str) -> str:
    """Answer.cracked.on is 'cracked', and the radio button Answer.colour.red is 'colour=red'."""
    name, _, value = heading.partition(".")[2].partition(".")
    return f"{name}={value}" if value and name_key(value) not in _NO_VALUE else name


def _files(urls: np.ndarray) -> np.ndarray:
    return np.array([unquote(str(url).partition("?")[0]) for url in urls], dtype=object)


def as_raters_table(frame: Frame) -> Frame:
    """Keep each assignment's worker, image and answers, unless it was rejected. Any other table stays as it is."""
    worker, status = frame.find(("workerid",)), frame.find(("assignmentstatus",))
    if worker is None or frame.find(("assignmentid",)) is None:
        return frame
    if frame.find(("answer.taskanswers",)):
        raise InputError(
            f"{frame.origin}: has its answers as JSON, in 'Answer.taskAnswers'. Give each concept a column of its own, "
            "named as in Answer.cracked."
        )
    notes = frame.notes
    if status and (rejected := np.array([name_key(cell) == "rejected" for cell in frame.columns[status]])).any():
        frame = frame.only(np.flatnonzero(~rejected))
        notes += (f"The {rejected.sum():,} rejected assignments in {frame.origin} were left out.",)
    columns, used = {RATER: frame.columns[worker]}, {worker}
    for heading, values in frame.columns.items():
        if name_key(heading).startswith("answer."):
            columns[_concept(heading)] = values
        elif not name_key(heading).startswith("input."):
            continue
        elif "image" not in columns and all(map(words.FILE_NAME.fullmatch, _files(values[:20]))):
            columns["image"] = _files(values)
        else:
            columns[heading.partition(".")[2]] = values
        used.add(heading)
    added = {heading: "added by Mechanical Turk" for heading in frame.columns if heading not in used}
    return replace(frame, columns=columns, notes=notes, left_out=frame.left_out | added)
