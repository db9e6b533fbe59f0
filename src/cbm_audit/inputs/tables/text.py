"""A text file's content."""

import gzip
import re
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from cbm_audit.core.errors import InputError, reading
from cbm_audit.inputs.formats import GZIP, magic_of

MAX_BYTES = 2**30
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}")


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
