"""What naming found, in words, from the content of its report.json."""

from collections import Counter
from typing import Any

from cbm_audit.core.errors import some
from cbm_audit.naming.from_truth import CARRIED, IN_DOUBT, NO_UNIT, SPLIT, UNMEASURED
from cbm_audit.report.wording import wrapped

Content = dict[str, Any]
BEST_FIRST = ("faithful", "at risk", "not measurable", "unfaithful")
_SHOWN = 8
_BY_STATUS = {
    CARRIED: "Concepts that one unit carries",
    SPLIT: "Concepts that are split over several units",
    IN_DOUBT: "Concepts whose best unit is at risk",
    NO_UNIT: "Concepts that no unit carries",
    UNMEASURED: "Concepts whose units couldn't be measured",
}


def best_first(content: Content, source: str) -> list[Content]:
    """The units that were named from "truth" or by the "labeller". Each gets its `number`."""
    rows = [row | {"number": number} for number, row in enumerate(content["concepts"]) if row["named_from"] == source]
    return sorted(rows, key=lambda row: (BEST_FIRST.index(row["verdict"]), -(row["correlation"] or 0)))


def unit_findings(content: Content) -> list[str]:
    rows, summary, lines = content["concepts"], content["summary"], []
    if verdicts := Counter(row["verdict"] for row in rows if row["named_from"] == "truth"):
        tally = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in BEST_FIRST if verdicts[verdict])
        lines.append(f"Units named from true labels ({summary['n_named']:,}): {tally}.")
    if summary["n_suggested"]:
        lines.append(
            f"Units with a name that only the labeller suggests, which is no pass: {summary['n_suggested']:,}."
        )
    if unnamed := len(rows) - summary["n_named"] - summary["n_suggested"] - summary["n_dead"]:
        lines.append(f"Units that follow none of these names clearly: {unnamed:,}.")
    if dead := [row["unit"] for row in rows if row["dead"]]:
        lines.append(f"Dead units ({len(dead):,}): {some(dead)}.")
    if several := [row["unit"] for row in rows if row["also_carries"]]:
        lines.append(f"Units that respond to several concepts ({len(several):,}): {some(several)}.")
    return lines


def concept_findings(content: Content) -> list[str]:
    by_status = content["summary"]["carried_by"]
    return [f"{_BY_STATUS[status]} ({len(names):,}): {some(names)}." for status, names in by_status.items() if names]


def terminal_summary(content: Content, where: str = "") -> str:
    """`where` says where the report was saved. A command to run next comes last."""
    lines = [f"{len(content['concepts']):,} units on {content['rows']:,} rows"]
    lines += map(wrapped, unit_findings(content))
    for row in best_first(content, "truth")[:_SHOWN]:
        measured = "" if row["auroc"] is None else f", AUROC {row['auroc']:.2f}"
        lines.append(wrapped(f"Unit {row['unit']}: {row['concept']} ({row['verdict']}{measured})", "  "))
    for row in best_first(content, "labeller")[:_SHOWN]:
        lines.append(wrapped(f"Unit {row['unit']}: {row['concept']} (suggested)", "  "))
    lines += map(wrapped, [*concept_findings(content), *content["findings"]])
    lines += [wrapped(each["in_words"].replace("\n ", "")) for each in content["readings"]]
    lines += [wrapped(f"Warning: {warning}") for warning in content["warnings"]]
    lines += [where] if where else []
    if content["next_command"]:
        lines += ["Next, judge a few images of the suggested names:", f"  {content['next_command']}"]
    elif content["summary"]["n_suggested"]:
        lines.append("Save this report. Its page has the command that reviews the suggested names.")
    return "\n".join(lines)
