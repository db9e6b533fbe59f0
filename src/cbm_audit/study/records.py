"""What finished jobs leave behind to say what they made, and from what.

An expensive result (a store, a download, the ConvNet) has a *manifest* beside it. Snakemake isn't told of the result,
since it deletes what it knows, but of a *marker* under `.work/`. A job that writes ordinary files leaves a *receipt*.
"""

import json
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.store import read_attributes
from cbm_audit.storage.store_writer import WORK
from cbm_audit.study.contents import Contents

FORMAT_VERSION = 1
RECEIPTS = Path(WORK, "receipts")
_MARKER = re.compile(r"(?P<output>.+)\.(record|(?P<shard>\d+)of(?P<shards>\d+))")


def marker_of(output: str, ending: str = "record") -> str:
    """`ending` is "2of8" for the marker of one shard of a store."""
    folder, name = output.rsplit("/", 1)
    return f"{folder}/{WORK}/{name}.{ending}"


def behind(path: str) -> Path:
    """The result that a marker stands for. Any other file stands for itself."""
    file = Path(path)
    match = _MARKER.fullmatch(file.name) if file.parent.name == WORK else None
    return file.parent.parent / match["output"] if match else file


def shard_of(marker: str) -> tuple[int, int] | None:
    """The shard's number, counted from 0, and how many there are."""
    match = _MARKER.fullmatch(Path(marker).name)
    return (int(match["shard"]) - 1, int(match["shards"])) if match and match["shard"] else None


def is_manifest(name: str) -> bool:
    return bool(re.fullmatch(r".+\.[a-z_]+-[0-9a-f]{10}\.json", name))


def is_sheet(file: Path) -> bool:
    """Label sheets are there to be filled in, so a change to one is no damage."""
    return bool(re.fullmatch(r"labels(\.\d+)?\.(csv|xlsx)", file.name)) and file.parent.parent.name == "experiments"


def _fault_of(file: Path, digest: str, contents: Contents) -> str | None:
    if not file.is_file():
        return f"{file.name} is missing"
    if not is_sheet(file) and contents.of_file(file) != digest:
        return f"{file.name} has changed since it was written"
    return None


@dataclass(frozen=True, kw_only=True)
class _Record:
    identity: str  # digest of the job's settings and of its inputs' contents
    settings: dict[str, Any]
    files: dict[str, str]  # name -> digest
    format_version: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=1, sort_keys=True))

    def _file_fault(self, folder: Path, contents: Contents) -> str | None:
        faults = (_fault_of(folder / name, digest, contents) for name, digest in self.files.items())
        return next(filter(None, faults), None)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            fields = json.loads(path.read_bytes())
            if fields["format_version"] <= FORMAT_VERSION:
                return cls(**fields)
        except (OSError, ValueError, TypeError, KeyError):
            return None
        raise InputError(f"{path}: was written by a later release. Upgrade cbm-audit.")


@dataclass(frozen=True, kw_only=True)
class Manifest(_Record):
    """Its `files` are named within the output. A store lists none, since it has checksums of its own."""

    output: str  # a sibling of the manifest
    digest: str

    @classmethod
    def describe(cls, output: Path, identity: str, settings: dict[str, Any], files: dict[str, str]) -> "Manifest":
        digest = read_attributes(output)["digest"] if output.suffix == ".zarr" else digest_of(files)
        return cls(output=output.name, identity=identity, digest=digest, files=files, settings=settings)

    @classmethod
    def all_of(cls, output: Path) -> "dict[Path, Manifest]":
        siblings = output.parent.glob(f"{output.name.split('.')[0]}.*.json")
        found = {path: cls.read(path) for path in siblings if is_manifest(path.name)}
        return {path: manifest for path, manifest in found.items() if manifest and manifest.output == output.name}

    @classmethod
    def of(cls, output: Path) -> "Manifest | None":
        return next(iter(cls.all_of(output).values()), None)

    def fault(self, folder: Path, contents: Contents) -> str | None:
        """What is wrong with the output in that folder, if anything. A store's chunks aren't read."""
        output = folder / self.output
        if not output.exists():
            return "it is missing"
        if output.suffix == ".zarr" and read_attributes(output).get("digest") != self.digest:
            return "it is not the store that its manifest describes"
        return self._file_fault(output, contents)


@dataclass(frozen=True, kw_only=True)
class Receipt(_Record):
    """Its `files` are named within the study's folder."""

    code: str  # digest of the cbm-audit that wrote them

    def fault(self, root: Path, contents: Contents) -> str | None:
        return self._file_fault(root, contents)


def written_files(root: Path) -> dict[Path, set[str]]:
    """Every file that a job wrote in this study's folder, and the digests that it had. All else is the user's."""
    digests = defaultdict(set)
    for path in [*root.glob("*.json"), *root.glob("*/*.json")]:
        if is_manifest(path.name) and (manifest := Manifest.read(path)):
            for name, digest in manifest.files.items():
                digests[path.parent / manifest.output / name].add(digest)
    for receipt in filter(None, map(Receipt.read, (root / RECEIPTS).glob("*.json"))):
        for name, digest in receipt.files.items():
            digests[root / name].add(digest)
    return dict(digests)
