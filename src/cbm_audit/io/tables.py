"""Text in, and safe CSV out."""

import gzip
import re
from pathlib import Path

import pandas as pd
from charset_normalizer import CharsetMatch, from_bytes

from cbm_audit.core.errors import InputError, reading
from cbm_audit.io.atomic import write_text
from cbm_audit.io.formats import GZIP, magic_of

MAX_BYTES = 2**30
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read_text(path: Path) -> str:
    """The text of a plain or gzipped file, with \\n line ends."""
    with reading(path, "text", "Save it as UTF-8."):
        check_size(path, path.stat().st_size)
        with gzip.open(path) if magic_of(path).startswith(GZIP) else path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1 if isinstance(file, gzip.GzipFile) else -1)
        check_size(path, len(raw))
    # Tables aren't prose, so none is too "chaotic" to be text.
    matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=100.0, preemptive_behaviour=False)
    match = min((match for match in matches if "\x00" not in str(match).rstrip("\x00")), key=_rank, default=None)
    if (match is None or _rank(match)) and b"\x00" not in raw and _UTF8_LETTER.search(raw):
        line = raw.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{path}, line {line}: has a byte that isn't UTF-8, as the rest is. Retype it and save again.")
    if match is None:
        raise InputError(f"{path}: is a binary file, not text. Save it as CSV in UTF-8, or as .xlsx.")
    text = str(match).rstrip("\x00\x1a").lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _rank(match: CharsetMatch) -> int:
    """Valid UTF-8 is UTF-8, however much another reading resembles a language."""
    names = match.could_be_from_charset
    return 0 if "utf_8" in names else 1 if "cp1252" in names else 2


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: is over the 1 GiB limit for tables, once unpacked. Save it as .npy or Zarr.")


def escape(cell: object) -> object:
    """Spreadsheets run text that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Undefined values are left empty."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype(object).map(escape)
    write_text(path, safe.rename(columns=escape).to_csv(index=False, lineterminator="\n", float_format="%.8g"))


def read_own_csv(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read back what `write_csv` wrote. Columns named in `text` stay text even if they look like numbers."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(text, object), keep_default_na=False, na_values=[""], low_memory=False
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda cell: unescape(cell) if isinstance(cell, str) else cell)
    return table.rename(columns=unescape)
