"""The `thresholds` argument: a rule, or a value for each concept."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, choices, reading
from cbm_audit.core.thresholds import ThresholdRule, parse_rule
from cbm_audit.core.types import name_key
from cbm_audit.evidence.gather import Evidence
from cbm_audit.io import cells
from cbm_audit.io.arrays import is_array_file, read_arrays
from cbm_audit.io.inputs import as_path

_NAME_COLUMNS = ("concept", "name")


@dataclass(frozen=True)
class Cuts:
    rule: ThresholdRule | None = None
    values: np.ndarray | None = None  # (K,)

    @property
    def is_absolute(self) -> bool:
        """Numbers belong to one scale; the other rules fit any scores."""
        return self.rule is None or self.rule.kind == "fixed"

    def __str__(self) -> str:
        return str(self.rule or "given for each concept")

    def thresholds(self, scores: np.ndarray, evidence: Evidence) -> np.ndarray:
        if self.values is not None:
            return self.values
        assert self.rule
        if self.rule.kind == "tuned" and evidence.truth is None:
            raise InputError("The threshold rule 'tuned' needs true labels. Give some, or choose another rule.")
        rows = evidence.rows_in("train") if evidence.rows_in("train").any() else slice(None)
        return self.rule.thresholds(scores[rows], (scores if evidence.truth is None else evidence.truth)[rows])


def _from_file(path: Path) -> Any:
    if is_array_file(path):
        return next(iter(read_arrays(path).values()))
    return _from_table(cells.frame_from_file(path, _NAME_COLUMNS))


def _from_table(frame: cells.Frame) -> dict[str, float]:
    column = frame.find(("threshold",))
    if frame.ids is None or column is None:
        raise InputError(f"{frame.origin}: needs the columns 'concept' and 'threshold'.")
    return dict(zip(frame.ids, cells.numbers(frame, column), strict=True))


def _names_a_file(given: Any) -> bool:
    if isinstance(given, str):  # a rule ends in a number or is one word
        return Path(given).is_file() or Path(given).suffix[1:].isalpha()
    return isinstance(given, os.PathLike)


def as_cuts(given: Any, concepts: list[str]) -> Cuts | None:
    if given is None:
        return None
    origin = "thresholds"
    if isinstance(given, pd.DataFrame):
        given = _from_table(cells.frame_from_pandas(given, origin, _NAME_COLUMNS))
    elif _names_a_file(given) and (path := as_path(given)):
        origin, given = str(given), _from_file(path)
    if isinstance(given, str | int | float | np.number):
        return Cuts(parse_rule(given))
    with reading(origin, "one threshold a concept"):
        if isinstance(given, Mapping | pd.Series):
            by_key = {name_key(name): float(value) for name, value in given.items()}
            for name in by_key.keys() - set(map(name_key, concepts)):
                raise InputError(f"{origin}: there is no concept named {name!r}. {choices(name, concepts, 10)}")
            given = [by_key.get(name_key(name), np.nan) for name in concepts]
        values = np.asarray(given, dtype=float)
    if values.shape != (len(concepts),):
        raise InputError(f"{origin}: has the shape {values.shape} for {len(concepts)} concepts. Give one a concept.")
    return Cuts(values=values)
