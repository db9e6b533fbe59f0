"""Concept lists: a text file with one a line, or JSON of class -> concepts."""

import json
import re
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.names import name_key
from cbm_audit.core.settings import Distinct, LocalPath, Name, Section, Url
from cbm_audit.inputs.names import without_numbering
from cbm_audit.inputs.tables.text import read_text

TASK_CONCEPTS = "task.truth"  # the list of the task's own concepts. No user's list can have this name.


class ConceptSource(Section):
    path: LocalPath | None = None
    url: Url | None = None
    names: Annotated[list[str], Field(min_length=1), Distinct] | None = None
    dataset: Name | None = None

    refers_to: ClassVar = {"dataset": "dataset"}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(value is not None for value in dict(self).values()) != 1:
            raise ValueError("give exactly one of path, url, names and dataset")
        return self


def read_concept_list(path: Path) -> list[str]:
    """The concepts in order of first appearance, each once."""
    text = read_text(path)
    with reading(path, "a concept list", "Give one concept a line, or JSON of class -> list of concepts."):
        if path.suffix.lower() == ".json" or re.search(r'^\s*[{\[]\s*"', text, re.MULTILINE):
            parsed = json.loads(text)
            groups = list(parsed.values()) if isinstance(parsed, dict) else [parsed]
            if not all(isinstance(group, list) for group in groups):
                raise ValueError("each class needs a list")
            names = [name.strip() for group in groups for name in group]
        else:
            names = without_numbering([line.strip() for line in text.split("\n") if line.strip()])
    distinct: dict[str, str] = {}
    for name in filter(None, names):
        distinct.setdefault(name_key(name), " ".join(name.split()))
    if not distinct:
        raise InputError(f"{path}: lists no concept. Give one a line.")
    return list(distinct.values())
