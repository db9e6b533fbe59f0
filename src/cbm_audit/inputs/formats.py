"""Telling a file's format from its first bytes, so that one which isn't read can be named."""

import zipfile
from pathlib import Path

from cbm_audit.core.errors import InputError

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook",
    b"MATLAB ": "a MATLAB file",
    b"ARROW1": "a Feather or Arrow file",
    b"SQLite format": "an SQLite database",
    b"%PDF-": "a PDF",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"<stata_dta>": "a Stata file",
    b"$FL2": "an SPSS file",
}
_NOT_READ_SUFFIXES = {".rds": "an R data file", ".rdata": "an R data file", ".rda": "an R data file"}
_NOT_READ_SUFFIXES |= {".ods": "an OpenDocument sheet", ".tar": "a tar archive", ".tgz": "a tar archive"}
_NOT_READ_SUFFIXES |= {".yaml": "YAML", ".yml": "YAML", ".arff": "an ARFF file"}


def not_read(path: Path, name: str) -> InputError:
    return InputError(f"{path}: is {name}, a format that isn't read here. Save it as CSV, .xlsx, Parquet or .npz.")


def magic_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def refuse_other_formats(path: Path) -> None:
    magic = magic_of(path)
    for start, name in _NOT_READ.items():
        if magic.startswith(start):
            raise not_read(path, name)
    if path.suffix.lower() in _NOT_READ_SUFFIXES:
        raise not_read(path, _NOT_READ_SUFFIXES[path.suffix.lower()])
    if magic.startswith(ZIP):
        with zipfile.ZipFile(path) as archive:
            if not any(name.startswith("xl/") for name in archive.namelist()):
                raise not_read(path, "a zip archive")


def missing_package(path: Path, package: str) -> InputError:
    return InputError(f"{path}: reading it needs {package}. Install it with: pip install 'cbm-audit[formats]'")
