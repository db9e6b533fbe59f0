"""A table's columns as numbers or as text."""

import re

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.inputs.label_values import code_option
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.frame import THOUSANDS, Frame
from cbm_audit.inputs.tables.ids import FEW_ROWS

_WHOLE = re.compile(r"-?\d+[.,]0+|-?\d\.\d+e\+\d\d")


def numbers(frame: Frame, name: str) -> np.ndarray:
    values = frame.columns[name]
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    codes, tokens = words.tokens(values)
    parsed = [words.number(token) for token in tokens]
    if None in parsed:
        bad = parsed.index(None)
        raise InputError(
            f"{frame.place(int(np.argmax(codes == bad)), name)}: {tokens[bad][:80]!r} is not a number, yes or no. "
            f"Correct it, say what it means with {code_option(tokens[bad][:80], 'unknown')} (or present, or absent), "
            "or leave the column out with --ignore."
        )
    grouped = {match[1]: match[0] for match in map(THOUSANDS.fullmatch, reversed(tokens)) if match}
    for mark, token in grouped.items():
        if _may_be_thousands(mark, frame, tokens):
            raise InputError(
                f"{frame.place(int(np.argmax(codes == tokens.index(token))), name)}: the {mark!r} in {token!r} may "
                "mark decimals or thousands. Write every number with a decimal point and no other separator."
            )
    return np.array(parsed, dtype=np.float64)[codes]


def _may_be_thousands(mark: str, frame: Frame, column: list[str]) -> bool:
    if frame.decimal_marks:
        return frame.decimal_marks != {mark}
    return mark == "," and any("." in token or (token.isdecimal() and len(token) > 1) for token in column)


def texts(values: np.ndarray) -> np.ndarray:
    """Return a column as text, with None where unknown. Spellings of one category become the commonest."""
    codes, tokens = words.tokens(values)
    counts = np.bincount(codes % len(tokens), minlength=len(tokens))
    tokens = [_as_whole(token.replace(words.LINE_BREAK, " ")) for token in tokens]
    spelling: dict[str, str] = {}
    for _, token in sorted(zip(-counts, tokens, strict=True)):
        spelling.setdefault(words.category_key(token), token)
    keys = map(words.category_key, tokens)
    return np.array([None if key in words.UNKNOWN else spelling[key] for key in keys], dtype=object)[codes]


def spellings(values: list[str]) -> dict[str, str | None]:
    """Map each value to what `texts` makes of it."""
    return dict(zip(values, texts(np.array(values, dtype=object)), strict=True))


def _as_whole(token: str) -> str:
    """Write a whole number plainly: 3.0, and np.savetxt's 3.000e+00, are the class 3."""
    if _WHOLE.fullmatch(token) and (value := float(token.replace(",", "."))).is_integer():
        return str(int(value))
    return token


def refuse_ids(frame: Frame, name: str, column: np.ndarray) -> None:
    if frame.rows > FEW_ROWS and (column == np.round(column)).all() and len(np.unique(column)) == frame.rows:
        raise InputError(
            f"{frame.origin}: the column {name!r} looks like ids. "
            "Name it with --id-column, or leave it out with --ignore."
        )
