"""A job as a stage sees it, and the manifests by which jobs hand results on.

A job's *key* digests its settings and its inputs' keys. It is known before anything runs and is part of the manifest's
name, so Snakemake sees a changed setting as a missing file. Its *identity* digests its settings and its inputs'
contents, and decides whether stored chunks can be used again.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cbm_audit.core.digests import digest_of, file_digest, list_files
from cbm_audit.core.errors import StoreError
from cbm_audit.pipeline.rules import RULES

MANIFEST_VERSION = 1


def output_path(root: Path, rule: str, name: str) -> Path:
    return root / RULES[rule].output.format(name=name)


def manifest_path(root: Path, rule: str, name: str, key: str) -> Path:
    return output_path(root, rule, name).parent / f"{name}.{rule}-{key}.json"


def is_manifest(name: str) -> bool:
    return bool(re.fullmatch(r".+\.[a-z_]+-[0-9a-f]{10}\.json", name))


@dataclass(frozen=True)
class Manifest:
    """Says that an output is complete, and what it held."""

    output: str  # a sibling of the manifest
    identity: str
    digest: str
    files: dict[str, str]  # name within the output -> digest; empty for a store, which has checksums of its own
    settings: dict[str, Any]
    format_version: int = MANIFEST_VERSION

    @classmethod
    def describe(cls, output: Path, identity: str, settings: dict[str, Any]) -> "Manifest":
        if output.suffix == ".zarr":
            return cls(output.name, identity, _store_digest(output), {}, settings)
        files = {name: file_digest(output / name) for name in (list_files(output) if output.is_dir() else ["."])}
        return cls(output.name, identity, digest_of(files), files, settings)

    @classmethod
    def read(cls, path: Path) -> "Manifest | None":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1, sort_keys=True)

    def fault(self, folder: Path, *, contents: bool) -> str | None:
        """What is wrong with the output, if anything. With `contents`, files are read too (not a store's chunks)."""
        output = folder / self.output
        if not output.exists():
            return "it is missing"
        if output.suffix == ".zarr" and _store_digest(output) != self.digest:
            return "it is not the store that its manifest describes"
        for name, digest in self.files.items():
            if not (output / name).is_file():
                return f"{name} is missing"
            if contents and file_digest(output / name) != digest:
                return f"{(output / name).name} has changed since it was written"
        return None


def _store_digest(store: Path) -> str:
    try:
        return str(json.loads((store / "zarr.json").read_bytes())["attributes"]["digest"])
    except (OSError, ValueError, KeyError, TypeError):
        return "unreadable"


@dataclass(frozen=True)
class Job:
    root: str
    rule: str
    name: str
    key: str
    fingerprint: str  # digest of the rule, its revision and the settings, with paths replaced by their contents
    settings: dict[str, Any]
    inputs: dict[str, str]  # role -> manifest
    context: dict[str, Any] = field(default_factory=dict)  # what doesn't change the result: locations, device, batches
    threads: int = 1

    @property
    def output(self) -> Path:
        return output_path(Path(self.root), self.rule, self.name)

    @property
    def manifest(self) -> Path:
        return manifest_path(Path(self.root), self.rule, self.name, self.key)

    @property
    def identity(self) -> str:
        return digest_of([self.fingerprint, {role: self._manifest_of(role).digest for role in self.inputs}])

    def _manifest_of(self, role: str) -> Manifest:
        if (manifest := Manifest.read(Path(self.inputs[role]))) is None:
            raise StoreError(f"{self.inputs[role]}: this manifest is missing or damaged. Run the workflow again.")
        return manifest

    def input(self, role: str) -> Path:
        manifest, folder = self._manifest_of(role), Path(self.inputs[role]).parent
        if fault := manifest.fault(folder, contents=role != "archive"):
            raise StoreError(f"{folder / manifest.output}: {fault}. Run `cbm-audit verify`, then the workflow again.")
        return folder / manifest.output


def manifests_of(job: Job) -> dict[Path, Manifest]:
    """Every manifest of this job's output, whichever settings it was written under."""
    found = {path: Manifest.read(path) for path in job.output.parent.glob(f"{job.name}.*.json")}
    return {path: manifest for path, manifest in found.items() if manifest and manifest.output == job.output.name}
