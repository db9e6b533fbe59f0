"""The error that users see."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user gave can't be used. The message names the input, the cause and the fix."""


class StoreError(InputError):
    """A stored result is incomplete or damaged."""


@contextmanager
def reading(origin: object, expected: str, fix: str = "Check the file, or save it again.") -> Iterator[None]:
    """Turn whatever a third-party parser raises on a bad file into one InputError."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or origin}: no such file. Check the path.") from error
    except Exception as error:
        raise InputError(f"{origin}: can't be read as {expected} ({first_line(error)}). {fix}") from error


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def some(items: Iterable[object], limit: int = 5) -> str:
    """A short list for a message."""
    listed = list(items)
    shown = ", ".join(repr(str(item)[:80]) for item in listed[:limit])
    return shown + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def choices(given: object, valid: Iterable[str], limit: int = 40) -> str:
    """The end of a message about an unknown name: the nearest valid one, then all of them."""
    names = list(valid)
    if not names:
        return "None is defined."
    nearest = difflib.get_close_matches(str(given), names, n=1)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Valid choices: {some(names, limit)}."
