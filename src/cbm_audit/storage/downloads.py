"""Downloads and archives. Neither leaves a partial result in place."""

import hashlib
import shutil
import tarfile
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

from cbm_audit.core.errors import InputError, first_line, reading
from cbm_audit.storage.atomic import replacing


def download(url: str, path: Path, md5: str | None = None) -> None:
    with replacing(path) as draft:
        try:
            with urllib.request.urlopen(url, timeout=60) as response, draft.open("wb") as file:
                shutil.copyfileobj(response, file)
                if int(response.headers.get("Content-Length", file.tell())) != file.tell():
                    raise HTTPException("the transfer was cut short")
        except (OSError, HTTPException) as error:
            raise InputError(
                f"{url}: the download failed ({first_line(error)}). Run again, or fetch it yourself and give its path."
            ) from error
        with draft.open("rb") as content:
            if md5 and hashlib.file_digest(content, "md5").hexdigest() != md5:
                raise InputError(f"{url}: the download doesn't have the MD5 sum {md5}. Run again, or check the URL.")


def _copy_member(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Unpack one folder or plain file, which must lie within `folder`. A link becomes a copy of its file.

    `extractall(filter="data")` would do, but Debian 12's Python 3.11.2 lacks it.
    """
    target = folder / member.name
    if not target.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{member.name} lies outside the archive's folder")
    if member.isdir():
        target.mkdir(parents=True, exist_ok=True)
        return
    if (content := tar.extractfile(member)) is None:
        raise ValueError(f"{member.name} is no file")
    target.parent.mkdir(parents=True, exist_ok=True)
    with content, target.open("wb") as file:
        shutil.copyfileobj(content, file)


def unpack(archive: Path, folder: Path) -> None:
    with replacing(folder) as draft, reading(archive, "a tar or zip archive", "Fetch it again."):
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                for member in tar:
                    _copy_member(tar, member, draft)
        else:
            with zipfile.ZipFile(archive) as bundle:
                bundle.extractall(draft)
