"""Which numbers may stand in a table of labels or scores."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Labels
from cbm_audit.inputs.tables.words import NUMBER, code_key

Place = Callable[[int, str], str]
_MOST_PLACES = 8
_MOST_VALUES = 12
_VOTES = range(1, 11)
_SLIP_SHARE = 0.02
_SMALLEST_CODE = 9  # 9, 99 and -999 stand for "unknown"; 2 and 3 may be counts
_CODES = [sign * (10**digits - 1) for digits in range(2, 7) for sign in (1, -1)]
_AMONG = "stands among {}. Correct it, or if it means unknown, give --label-code {{}}=unknown"
LABEL_KINDS = ("truth", "labels")
NUMBER_OF = {"present": 1.0, "absent": 0.0, "unknown": np.nan}


def code_option(code: str, meaning: str) -> str:
    return f"--label-code {shlex.quote(f'{code}={meaning}')}"


def with_codes_read(values: np.ndarray, codes: Mapping[str, str], kind: str) -> np.ndarray:
    """Apply the user's `label_codes` to (N, K) values, where NaN is the blank. `kind` is as for `checked`.

    In a column of scores, 0 and -1 may be scores, so only larger codes for unknown apply.
    """
    numbers = {
        number: NUMBER_OF[m] for code, m in codes.items() if m in NUMBER_OF and (number := _number(code)) is not None
    }
    if not numbers or kind == "logits":
        return values
    holds_labels = np.array([kind == "truth" or (kind == "labels" and not has_fractions(cells)) for cells in values.T])
    read = values.copy()
    for code, meaning in numbers.items():
        applies = holds_labels | (np.isnan(meaning) and abs(code) >= _SMALLEST_CODE)
        read[(np.isnan(values) if np.isnan(code) else values == code) & applies] = meaning
    return read


def _number(code: str) -> float | None:
    if code == "":
        return np.nan
    return float(code) if NUMBER.fullmatch(code) else None


def checked(
    labels: Labels, codes: Mapping[str, str], kind: str, place: Place | None = None, problems: Sequence[str] = ()
) -> Labels:
    """Refuse the numbers that can't stand in a table of that `kind`, together with any `problems` found earlier.

    `kind` is "truth", "labels" (or a labeller's scores), "scores" or "logits".
    """
    if kind in LABEL_KINDS:
        labels = _with_minus_one_as_absent(labels, codes)
    refuse([*problems, *_value_problems(labels, place, kind)], labels.origin)
    return labels


def refuse(problems: list[str], origin: str) -> None:
    """Raise a table's problems as one error, with a line for each fix. Each reads 'origin, place: cause. Fix.'"""
    by_fix: dict[str, list[str]] = {}
    for problem in problems:
        by_fix.setdefault(problem.rpartition(". ")[2], []).append(problem)
    lines = []
    for first, *others in by_fix.values():
        places = [other.removeprefix(f"{origin}, ").partition(": ")[0] for other in others[:_MOST_PLACES]]
        places += [f"and {len(others) - _MOST_PLACES} more"] * (len(others) > _MOST_PLACES)
        lines.append(first + (f" Likewise at {'; '.join(places)}." if places else ""))
    if lines:
        raise InputError("\n".join(lines))


def _with_minus_one_as_absent(labels: Labels, codes: Mapping[str, str]) -> Labels:
    """Read -1 as absent where nothing else could mean absent and no cell is empty. Categories have no say."""
    if code_key("-1") in codes:
        return labels
    names = labels.names or [""] * labels.values.shape[1]
    plain = [name_key(name).partition("=")[0] not in labels.categorical for name in names]
    if (np.abs(np.nan_to_num(labels.values[0, plain], nan=1)) != 1).any():  # spares a large table the full test
        return labels
    values = labels.values[:, plain & ~np.isnan(labels.values).all(axis=0)]
    if not (np.abs(values) == 1).all() or not (values == -1).any():
        return labels
    note = f"{labels.origin} holds only 1 and -1, so -1 was read as absent."
    return replace(labels, values=np.maximum(labels.values, 0), notes=[*labels.notes, note])


def _value_problems(labels: Labels, place: Place | None, kind: str) -> list[str]:
    """Describe the first bad cell of each column."""
    values = labels.values
    problems = []
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    for column in np.flatnonzero((low < 0) | (high > 1) | (kind == "truth")):
        cells = np.ascontiguousarray(values[:, column])
        for found, cause in _suspects(cells, low[column], high[column], kind):
            if found.any():
                row, name = int(np.argmax(found)), labels.names[column] if labels.names else str(column)
                where = place(row, name) if place else f"{labels.origin}, row {row}, column {name!r}"
                problems.append(f"{where}: {cells[row]:g} {cause.format(f'{cells[row]:g}')}.")
                break
    return problems


def _suspects(cells: np.ndarray, low: float, high: float, kind: str) -> Iterator[tuple[np.ndarray, str]]:
    if np.isinf(low) or np.isinf(high):
        yield np.isinf(cells), "is not finite. Correct it"
    if kind == "truth" or (kind == "labels" and not has_fractions(cells[:20])):
        yield from _among_labels(cells, kind)
    if kind != "logits" and (low in _CODES or high in _CODES):  # logits are masked with such numbers
        is_code = np.isin(cells, _CODES)
        others = np.abs(cells[~is_code & ~np.isnan(cells)])
        if len(others) and others.max() < np.abs(cells[is_code]).min() / _SMALLEST_CODE:
            yield is_code, _AMONG.format("far smaller numbers")


def votes_behind(shares: np.ndarray) -> int | None:
    """Return the fewest raters whose votes could give all these shares, to two decimals, or None if none could."""
    distinct = np.unique(shares[~np.isnan(shares)])
    if ((distinct < 0) | (distinct > 1)).any():
        return None
    fits = (np.abs(distinct - np.round(distinct * count) / count).max(initial=0) < 0.007 for count in _VOTES)
    return next(compress(_VOTES, fits), None)


def _among_labels(cells: np.ndarray, kind: str) -> Iterator[tuple[np.ndarray, str]]:
    known = ~np.isnan(cells)
    stray = known & (cells != 0) & (cells != 1)
    odd = cells[stray]
    if (odd == -1).all():
        fix = "Give --label-code -1=absent or --label-code -1=unknown (label_codes in Python or a study)"
        yield stray, f"may mean absent or unknown. {fix}"
    votes = votes_behind(odd) if kind == "truth" else None
    if kind == "truth" and (votes is None or (len(odd) == 1 and votes > 3)):  # one 0.4 is more likely a slip
        held = np.unique(cells[known])
        listed = ", ".join(f"{value:g}" for value in held[:_MOST_VALUES]) + " and more" * (len(held) > _MOST_VALUES)
        fix = (
            "Write 1 or 0, give --label-code {}=present (or absent, or unknown) and the same for each other value, "
            "give --type NAME=ordinal (or continuous, or categorical), or leave the column out with --ignore"
        )
        yield stray, f"is not a true label; the column holds {listed}. {fix}"
    # A stray 99 or 11 among labels would turn the whole column into scores.
    are_few = len(odd) <= max(1, _SLIP_SHARE * known.sum()) and ((odd < 0) | (odd > 1)).all()
    are_a_code = (np.abs(odd) >= _SMALLEST_CODE).all() and len(np.unique(odd)) <= 2
    has_both = (cells == 0).any() and (cells == 1).any()
    if (has_both and (are_few or are_a_code)) or (are_few and are_a_code and len(odd) < known.sum() / 2):
        yield stray, _AMONG.format("labels of 0 and 1")
