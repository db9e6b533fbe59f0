"""The files that each kind of report writes, and how its earlier ones are recognised."""

import json
from pathlib import Path
from typing import Any

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError
from cbm_audit.storage.outputs import Outputs, first_bytes, starts_with

MADE_BY = "cbm-audit"  # in the metadata of every figure
_PAGE_MARKS = (
    f'<meta name="generator" content="{MADE_BY}">',
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'",  # release 0.1.0
)
# Each of an audit's figures, and the column that it shows.
_FIGURES = {name: name for name in ("auroc", "agreement", "divergence", "reliance", "interventions")}
_FIGURES |= {"label_errors": "effect", "sites": "sites", "calibration": "calibration"}
# An audit's further tables, and how each begins.
TABLES = {
    "interventions": "replaced,most_harmful_first",
    "class_performance": "model,class,n,",
    "sites": "site,concept,n,",
    "calibration": "concept,probability,share_present",
    "confusion": "concept,true,predicted,n",
}


def is_page(file: Path) -> bool:
    return any(mark.encode() in first_bytes(file) for mark in _PAGE_MARKS)


def is_figure(file: Path) -> bool:
    content = file.read_bytes()
    return f"Software\0{MADE_BY}".encode() in content or f"/Creator ({MADE_BY})".encode() in content


def signed(latex: str) -> str:
    """Add a first line to the LaTeX, by which `is_unedited` recognises it."""
    return f"% Written by {MADE_BY} ({digest_of(latex)}). Once edited, this file is never replaced.\n{latex}"


def is_unedited(file: Path) -> bool:
    text = file.read_text(encoding="utf-8", errors="replace")
    return text == signed(text.partition("\n")[2])


def audit_in(file: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(file.read_bytes())
        return content if MADE_BY in content["versions"] and "concepts" in content else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _is_audit_figure(file: Path) -> bool:
    """Whether an audit drew the figure. Release 0.1.0 didn't mark its own, but its report.json shows which."""
    if is_figure(file):
        return True
    audit = audit_in(file.parents[1] / "report.json")
    column = _FIGURES.get(file.stem)
    if audit is None or audit["versions"][MADE_BY] != "0.1.0" or column is None:
        return False
    return bool(audit.get(column)) or any(row.get(column) for row in audit["concepts"])


def _is_comparison_figure(file: Path) -> bool:
    """Whether a comparison drew the figure. One of release 0.1.0 is known by the columns of its table."""
    table = file.with_name("comparison.csv")
    return is_figure(file) or (table.is_file() and b",auroc_gain_high,paired\n" in first_bytes(table))


AUDIT = Outputs(
    files={
        "report.json": lambda file: audit_in(file) is not None,
        "report.html": is_page,
        "concepts.csv": starts_with("concept,verdict,reason,n_truth"),
    },
    extras={f"figures/{name}.{kind}": _is_audit_figure for name in _FIGURES for kind in ("png", "pdf")}
    | {f"tables/{name}.csv": starts_with(start) for name, start in TABLES.items()}
    | {"figures/classes.tex": is_unedited, "figures/concepts.tex": is_unedited, "figures/methods.tex": is_unedited},
)
COMPARISON = Outputs(
    files={
        "comparison.csv": starts_with("name,n_concepts,faithful"),
        "comparison_by_concept.csv": starts_with("name,concept,verdict"),
        "comparison.tex": starts_with("% Needs the package booktabs."),
        "comparison.png": _is_comparison_figure,
        "comparison.pdf": _is_comparison_figure,
    }
)
EXPLANATION = Outputs({"explanation.html": is_page})


def earlier_audit(path: Path, option: str) -> tuple[Path, dict[str, Any]]:
    """Return the report.json that an option names, by itself or by its folder, and its content."""
    file = path / "report.json" if path.is_dir() else path
    if (content := audit_in(file)) is None:
        raise InputError(f"{file}: is no audit's report. Give {option} the folder that `check` or `review` wrote.")
    return file, content
