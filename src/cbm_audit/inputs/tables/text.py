"""A text file's content."""

import codecs
import gzip
from pathlib import Path

from cbm_audit.core.errors import InputError, reading
from cbm_audit.inputs.formats import GZIP, magic_of

MAX_BYTES = 2**30


def read_text(path: Path) -> str:
    """Return the text of a plain or gzipped file, with \\n line ends."""
    with reading(path, "text", "Save it as UTF-8."):
        check_size(path, path.stat().st_size)
        with gzip.open(path) if magic_of(path).startswith(GZIP) else path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1 if isinstance(file, gzip.GzipFile) else -1)
        check_size(path, len(raw))
        try:
            text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
        except UnicodeDecodeError:
            text = raw.removeprefix(codecs.BOM_UTF8).decode("cp1252")
    text = text.rstrip("\x00\x1a").lstrip("\ufeff")
    if "\x00" in text:
        raise InputError(
            f"{path}: isn't text in UTF-8, in cp1252, or in UTF-16 with a byte-order mark. Save it as CSV in UTF-8, "
            "or as .xlsx."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: is over the 1 GiB limit for tables, once unpacked. Save it as .npy or Zarr.")
