"""True labels that are grades or measurements."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.data.given import Labels
from cbm_audit.inputs.label_values import Place, checked, code_option, with_codes_read
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.inputs.tables.words import NUMBER, code_key


def _with_unknown_grades(values: np.ndarray, codes: Mapping[str, str]) -> np.ndarray:
    """Apply only the codes for unknown, since no grade is present or absent."""
    return with_codes_read(values, {code: meaning for code, meaning in codes.items() if meaning == "unknown"}, "truth")


def with_grades_apart(
    labels: Labels, names: Sequence[str], settings: TableSettings, place: Place | None = None
) -> Labels:
    """Move the graded concepts' values to `grades`, so that the others can be checked as labels."""
    is_graded = np.array([settings.is_graded(name) for name in names])
    if not is_graded.any():
        return labels
    grades = np.where(is_graded, _with_unknown_grades(labels.values, settings.label_codes), np.nan)
    checked(replace(labels, values=grades), {}, "scores", place)
    for name, column in zip(names, grades.T, strict=True):
        if set(column[column < 0]) == {-1} and np.fmax.reduce(column) > 1:
            raise InputError(
                f"{labels.origin}: in the column {name!r}, -1 may be a grade or mean unknown. Give "
                f"{code_option('-1', 'unknown')}, or add 1 to every grade."
            )
    return replace(labels, values=np.where(is_graded, 0 * grades, labels.values), grades=grades)


def refuse_unexplained_one(origin: str, name: str, column: np.ndarray, codes: Mapping[str, str]) -> None:
    """Refuse to read 1 as present where the codes show it to be a low grade: a higher one is the first present."""
    held = np.unique(column[~np.isnan(column)])
    meanings = {float(code): meaning for code, meaning in codes.items() if NUMBER.fullmatch(code)}
    higher = {meanings.get(value) for value in held[held > 1]}
    if 1 in held and code_key("1") not in codes and "present" in higher and ("absent" in higher or 0 not in held):
        raise InputError(
            f"{origin}: the column {name!r} holds {', '.join(f'{value:g}' for value in held[:12])}, and nothing says "
            f"what 1 means. Give {code_option('1', 'absent')} or {code_option('1', 'present')}, or keep the grades "
            f"with --type {shlex.quote(f'{name}=ordinal')}."
        )
