"""One call of a stage, as a rule describes it, and whether its results are still right.

A job's *identity* digests its settings and its inputs' contents. Results are current if they were made under the same
identity and are whole. Times and places don't enter, so neither a move nor a lost `.snakemake/` fools it.
"""

import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter

from cbm_audit.core.digests import digest_of, path_digest
from cbm_audit.core.errors import InputError, StoreError
from cbm_audit.core.prompting import Prompting
from cbm_audit.study.contents import Contents
from cbm_audit.study.records import RECEIPTS, Manifest, Receipt, behind
from cbm_audit.study.stages.arguments import PixelFiles

# Params that say how or where the work is done. They are no part of an identity.
_INCIDENTAL = ("runtime", "folder", "folders")


@cache
def code_digest() -> str:
    return path_digest(Path(__file__).parents[1], keep=lambda name: name.endswith((".py", ".html")))


@cache
def _adapter(stage: Callable[..., None], parameter: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(stage, include_extras=True)[parameter])


def map_files(function: Callable[[str], Any], files: Any) -> Any:
    """An input is a file, a list of files, or a mapping of names to either."""
    if isinstance(files, dict):
        return {name: map_files(function, part) for name, part in files.items()}
    return [map_files(function, part) for part in files] if isinstance(files, list) else function(files)


def _portable(value: Any, contents: Contents) -> Any:
    """Files count by content, not place. Defaults are left out, so that a newly added key reruns nothing."""
    if isinstance(value, PixelFiles):
        return contents.digest(value.folder, value.holds_pixels)
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        return {key: _portable(item, contents) for key, item in value.items()}
    return contents.digest(value) if isinstance(value, Path) else value


def _input_digest(path: str, contents: Contents) -> str:
    output = behind(path)
    if output == Path(path):
        return digest_of({".": contents.digest(output)})  # as a manifest of one file has it
    manifest = Manifest.of(output)
    if manifest is None or (fault := manifest.fault(output.parent, contents)):
        raise StoreError(f"{output}: {fault if manifest else 'it has no manifest'}. Run the workflow again.")
    return manifest.digest


def _changes(old: Any, new: Any, place: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() & new.keys() - set(_INCIDENTAL)):
            yield from _changes(old[key], new[key], f"{place}.{key}".lstrip("."))
    elif old != new and place != "files":
        yield f"{place} changed from {old!r:.40} to {new!r:.40}"


@dataclass(frozen=True)
class Stale:
    reason: str
    only_code: bool = False  # nothing is known to have changed but cbm-audit itself


@dataclass(frozen=True, eq=False)
class Job:
    """Plain data, which travels to the job's process in a file (see job_file)."""

    root: str  # the study's folder
    rule: str
    name: str  # the rule's wildcards
    stage: str  # module.function, within study.stages
    settings: dict[str, Any]
    inputs: dict[str, Any]
    outputs: list[str]
    revision: int | None  # of an expensive stage; a cheap one has none, and reruns whenever the code changes
    reuse: bool  # skip the stage, even if forced, while its result is current
    corrections: list[str] = field(default_factory=list)  # of this kind of network; each raises the revision

    @property
    def function(self) -> Callable[..., None]:
        module, name = self.stage.split(".")
        return getattr(import_module(f"cbm_audit.study.stages.{module}"), name)

    @property
    def output(self) -> Path:
        """The main result."""
        return behind(self.outputs[0])

    @property
    def has_manifest(self) -> bool:
        return self.output != Path(self.outputs[0])

    @property
    def receipt(self) -> Path:
        return Path(self.root) / RECEIPTS / f"{self.rule}.{self.name}.json"

    def typed(self, values: dict[str, Any]) -> dict[str, Any]:
        """As the stage's signature declares them."""
        return {name: _adapter(self.function, name).validate_python(value) for name, value in values.items()}

    def _reworded(self, prompting: Prompting) -> dict[str, str]:
        try:
            return prompting.reworded(json.loads(Path(self.inputs["concepts"]).read_bytes()))
        except (KeyError, OSError, ValueError, TypeError):  # a list that is missing or damaged makes the job stale
            return {}

    def identity(self, contents: Contents, reworded: bool = True) -> str:
        parameters = inspect.signature(self.function).parameters
        settings = {
            name: value
            for name, value in self.typed(self.settings).items()
            if name not in _INCIDENTAL and value != parameters[name].default
        }
        # Rewording counts by what it does to these concepts, which for plain words is nothing.
        for name, value in list(settings.items()):
            if isinstance(value, Prompting):
                settings[name] = value.without("reword")
                if reworded and (changed := self._reworded(value)):
                    settings["reworded"] = changed
        # A receipt notes the code apart, so that a change of code can be told from any other.
        code = code_digest() if self.has_manifest else None
        version = self.revision + len(self.corrections) if self.revision else code
        fingerprint = digest_of([self.function.__name__, version, _portable(settings, contents)])
        return digest_of([fingerprint, map_files(lambda path: _input_digest(path, contents), self.inputs)])

    def record(self) -> Manifest | Receipt | None:
        return Manifest.of(self.output) if self.has_manifest else Receipt.read(self.receipt)

    def recorded_files(self) -> list[Path]:
        folder, record = self.output if self.has_manifest else Path(self.root), self.record()
        return [folder / name for name in record.files] if record else []

    def stale(self, contents: Contents) -> Stale | None:
        """Why the results need making again, judged by the inputs as they are now."""
        try:
            return self._stale(contents)
        except InputError as error:  # the job will say so again if it still holds when it runs
            return Stale(str(error))

    def _corrected(self, made_as: str, contents: Contents) -> list[str]:
        """What the release that made the result did otherwise, if that is all that has changed."""
        for known, reworded in product(range(len(self.corrections) + 1), (True, False)):
            if replace(self, corrections=self.corrections[:known]).identity(contents, reworded) == made_as:
                faults = [f"an earlier release {fault}" for fault in self.corrections[known:]]
                return faults + ([] if reworded else ["names are now reworded for prompts, unless `reword` is false"])
        return []

    def _stale(self, contents: Contents) -> Stale | None:
        if not self.output.exists():
            return Stale("it is missing")
        if (record := self.record()) is None:
            if self.has_manifest:
                return Stale("it has no manifest; the next run checks it and keeps what is sound")
            return Stale("it was written by another release, or by hand", only_code=True)
        if fault := record.fault(self.output.parent if self.has_manifest else Path(self.root), contents):
            return Stale(fault)
        if record.identity != self.identity(contents):
            changes = list(_changes(record.settings, self.settings))[:3] or self._corrected(record.identity, contents)
            return Stale("; ".join(changes) or "a file that it reads, a setting or the code of its stage changed")
        if isinstance(record, Receipt) and record.code != code_digest():
            return Stale("cbm-audit has changed", only_code=True)
        return None
