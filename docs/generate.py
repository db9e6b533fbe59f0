"""Writes the manual's two generated pages: python.md from the docstrings, and glossary.md from the reports' terms."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cbm_audit
from cbm_audit.auditing.comparison import Comparison
from cbm_audit.building.model import BuiltModel
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report.glossary import GLOSSARY

_OPENING = """# The Python interface

These are all the public names of `cbm_audit`; every submodule is private. [Files](files.md) lists the forms that an
input may take. N is the number of rows, d of features, K of concepts and C of classes. `make docs` writes this page
from the docstrings.
"""
# Each class's title and public methods.
_CLASSES: dict[type, tuple[str, tuple[str, ...]]] = {
    cbm_audit.Review: ("Review", ("questions", "answer", "answers", "report")),
    cbm_audit.AuditReport: ("AuditReport", ("metrics", "save")),
    Comparison: ("A comparison", ("save",)),
    ConceptModel: ("A model", ("concept_scores", "logits", "save")),
    BuiltModel: ("A built model", ("predict",)),
    cbm_audit.InputError: ("InputError", ()),
}


def _call(name: str, function: Callable[..., Any]) -> str:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return f"`{name}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}`"


def _described(thing: Any) -> str:
    """Return the docstring as Markdown, with its arguments as a list and the manual's pages as links."""
    text, _, listed = (inspect.getdoc(thing) or "").partition("\n\nArgs:\n")
    entries = [" ".join(entry.split()) for entry in re.split(r"^    (?=\S)", listed, flags=re.MULTILINE)[1:]]
    items = ["- " + re.sub(r"^([\w, ]+):", r"`\1`:", entry) for entry in entries]
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", "\n\n".join(filter(None, [text, "\n".join(items)])))


def python_page() -> str:
    parts = [_OPENING.strip()]
    for name in cbm_audit.__all__:
        if inspect.isfunction(function := getattr(cbm_audit, name)):
            parts += [f"## {name}", _call(name, function), _described(function)]
    for kind, (title, methods) in _CLASSES.items():
        parts += [f"## {title}", *([_call(title, kind)] if kind is cbm_audit.Review else []), _described(kind)]
        for name in methods:
            parts += [_call(f".{name}", getattr(kind, name)), _described(getattr(kind, name))]
    return "\n\n".join(parts) + "\n"


def glossary_page() -> str:
    entries = "".join(f"- **{term}.** {meaning}\n" for term, meaning in GLOSSARY.items())
    return f"# Glossary\n\n{entries}"


PAGES = {"python.md": python_page, "glossary.md": glossary_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page())
