"""Concept lists: a text file with one a line, or JSON of class -> concepts."""

import json
import re
from pathlib import Path

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.types import name_key
from cbm_audit.io.names import without_numbering
from cbm_audit.io.tables import read_text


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
