"""Reading a config, with messages that name the key and the valid choices."""

import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from cbm_audit.core.errors import InputError, choices, reading
from cbm_audit.study.config.study import Study

_MAX_BYTES = 2**22


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:  # YAML would silently keep the last
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    with reading(path, "YAML", "Correct it."):
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is over 4 MiB")
        try:
            return yaml.load(path.read_bytes(), _Loader)
        except yaml.MarkedYAMLError as error:
            raise ValueError(
                f"line {error.problem_mark.line + 1 if error.problem_mark else '?'}: {error.problem}"
            ) from error


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and not isinstance(annotation, types.GenericAlias):
        return [annotation] if issubclass(annotation, BaseModel) else []
    return [section for part in typing.get_args(annotation) for section in _sections(part)]


def _tags(section: type[BaseModel]) -> tuple[str, ...]:
    field = section.model_fields.get("kind") or section.model_fields.get("method")
    return typing.get_args(field.annotation) if field else ()


def _describe(error: Any) -> str:
    location = [str(part) for part in error["loc"] if part != "[key]"]
    field = Study.model_fields.get(location[0]) if location else None
    candidates = _sections(field.annotation) if field and len(location) > 1 else [Study]
    if len(candidates) > 1 and len(location) > 2 and (tagged := [c for c in candidates if location[2] in _tags(c)]):
        candidates = tagged
        del location[2]  # pydantic puts the kind in the path
    place, kind = ".".join(location), error["type"]
    if kind == "extra_forbidden":
        return f"{place}: unknown key. {choices(location[-1], candidates[0].model_fields)}"
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        key, given = error["ctx"]["discriminator"].strip("'"), error["ctx"].get("tag")
        problem = f"{given!r} is unknown" if given else "is missing"
        return f"{place}.{key}: {problem}. {choices(given, [tag for c in candidates for tag in _tags(c)])}"
    if kind == "missing":
        return f"{place}: is missing."
    if kind == "value_error":
        return f"{place}: " * bool(place) + str(error["ctx"]["error"]).rstrip(".") + "."
    shown = f" (got {error['input']!r:.60})" if isinstance(error["input"], str | int | float | None) else ""
    return f"{place or 'the config'}: {error['msg']}{shown}."


def check_config(raw: Any, files: Sequence[Path] = ()) -> Study:
    try:
        return Study.model_validate(raw, context={"folders": [Path(), *(file.parent for file in files)]})
    except ValidationError as error:
        problems = list(dict.fromkeys(_describe(problem) for problem in error.errors()))
        origin = ", ".join(map(str, files)) or "config"
        raise InputError(f"{origin}: " + "\n  ".join(problems)) from None


def load_config(path: Path) -> Study:
    return check_config(read_yaml(path), [path])
