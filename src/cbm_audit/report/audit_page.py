"""An audit's page, and its section in a study's report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.report import methods, pages, terms, wording
from cbm_audit.report.outputs import TABLES
from cbm_audit.report.pictures import Pictures
from cbm_audit.report.section import Section
from cbm_audit.report.terms import THE_CLASS
from cbm_audit.report.wording import Content

_MOST = 1000  # concepts on a page; concepts.csv has all
_WORST = 3
# The table has the first few of these that were measured. A concept's entry has every column.
_IN_TABLE = (
    *("auroc", "average_precision", "auroc_apart", "share_lost", "agreement"),
    *("reliance", "harm", "effect", "divergence"),
)
_TABLE_WIDTH = 5


def listed(content: Content) -> list[Content]:
    """The rows that the page shows, the most urgent first."""
    return wording.most_urgent_first(content)[:_MOST]


def _is_shown(value: Any) -> bool:
    return value is not None and value is not False and value != ""


def _plots(content: Content, figures: Path | None) -> dict[str, str]:
    from cbm_audit.report.audit_figures import plots  # matplotlib takes a while to import

    rows = wording.most_urgent_first(content)
    tables = {name: pd.DataFrame(content[name]) for name in TABLES if content.get(name)}
    floors = dict(zip(("lowest_auroc", "lowest_average_precision"), methods.floors(content), strict=True))
    return plots(pd.DataFrame(rows).infer_objects(), tables, content["rules"] | floors, figures)


def _by_site(content: Content) -> dict[str, dict[str, Content]]:
    """Return the table of sites by concept and then by site, with the most urgent first and the class last."""
    cells: dict[str, dict[str, Content]] = {
        name: {} for name in (*(row["concept"] for row in listed(content)), THE_CLASS)
    }
    for row in content.get("sites") or ():
        cells.get(row["concept"], {}).setdefault(row["site"], row)
    return {name: own for name, own in cells.items() if own}


def _confusions(content: Content) -> list[Content]:
    verdicts = {row.get("value_of"): row.get("overall_verdict") for row in content["concepts"]}
    found = []
    for name, accuracy in content["summary"].get("accuracy_of_values", {}).items():
        cells = pd.DataFrame([row for row in content["confusion"] if row["concept"] == name])
        counts = cells.pivot_table("n", "true", "predicted", "sum", sort=False).reset_index(
            names="True value", allow_duplicates=True
        )
        found.append({"concept": name, "verdict": verdicts[name], "accuracy": accuracy, "counts": counts})
    return found


def view(content: Content, pictures: Pictures | None = None, figures: Path | None = None, key: str = "c") -> Content:
    """With `figures`, the plots are also saved in that folder. `key` starts its anchors, where a page has several."""
    rows, command = listed(content), content.get("next_command")
    steps = wording.next_steps(content)
    columns = {name: about for name, about in terms.COLUMNS.items() if any(_is_shown(row.get(name)) for row in rows)}
    doubtful = [row for row in wording.once_each(rows) if row["verdict"] in ("unfaithful", "at risk")]
    faulty = [row for row in doubtful if row["cause"] != "inseparable"]
    return content | {
        "key": key,
        "subject": content.get("subject", "concepts"),
        "concepts": rows,
        "numbers": {row["number"] for row in rows},
        "total": len(content["concepts"]),
        "worst": faulty[:_WORST],
        "requirements": {name: about for name, about in terms.REQUIREMENTS.items() if any(row[name] for row in rows)},
        "measures": {row["number"]: [name for name in columns if _is_shown(row.get(name))] for row in rows},
        "columns": columns,
        "table_columns": [name for name in _IN_TABLE if name in columns][:_TABLE_WIDTH],
        "words": terms.VALUES,
        "counts": wording.counts(content),
        "two_valued_note": wording.two_valued_note(content),
        "headline": wording.headline(content),
        "findings": content.get("findings", []),
        "next_steps": steps,
        "commands_shown": {step.command for step in steps},
        "next_command": command,
        "review_prompt": wording.review_prompt(command or ""),
        "readings": content.get("readings", []),
        "skipped_by_need": wording.skipped_by_need(content),
        "pictures": pictures,
        "by_site": _by_site(content),
        "confusions": _confusions(content),
        "plots": _plots(content, figures),
    }


def render(
    content: Content, pictures: Pictures | None = None, figures: Path | None = None, sections: Sequence[Section] = ()
) -> str:
    audit = view(content, pictures, figures)
    return pages.render("audit.html", audit=audit, sections=sections, methods=" ".join(methods.sentences(content)))
