"""Why an audit should fail a build, from the content of its report.json and that of an earlier one."""

from collections import Counter
from pathlib import Path

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.report.outputs import earlier_audit
from cbm_audit.report.terms import COLUMNS
from cbm_audit.report.wording import Content
from cbm_audit.stats.intervals import Estimate, difference

_MEASURES = ("auroc", "average_precision", "balanced_accuracy", "auroc_apart", "agreement")


def _is_measured(row: Content) -> bool:
    """A concept can be at risk on indirect evidence alone."""
    return row["verdict"] != "not measurable" and any(row.get(name) is not None for name in _MEASURES)


def unfaithful_or_unmeasured(content: Content) -> list[str]:
    rows = content["concepts"]
    if names := [row["concept"] for row in rows if row["verdict"] == "unfaithful"]:
        return [f"These concepts are unfaithful: {some(names, 20)}."]
    return [] if any(map(_is_measured, rows)) else ["No concept could be measured."]


def read_baseline(path: Path, out: Path) -> Content:
    file, content = earlier_audit(path, "--baseline")
    if file.resolve() == (out / "report.json").resolve():
        raise InputError(f"{file}: is the baseline, and this audit would replace it. Give --out another folder.")
    if not any(map(_is_measured, content["concepts"])):
        raise InputError(f"{file}: has no measured concept, so it is no baseline. Give an audit with true labels.")
    return content


def _by_name(content: Content) -> dict[tuple[str, int], Content]:
    """Concepts that share a name are told apart by their order."""
    seen: Counter[str] = Counter()
    rows = {}
    for row in content["concepts"]:
        seen[key := name_key(row["concept"])] += 1
        rows[key, seen[key]] = row
    return rows


def _estimate(row: Content, measure: str) -> Estimate | None:
    parts = [row.get(measure + end) for end in ("", "_low", "_high")]
    return None if None in parts else Estimate(*parts)  # type: ignore[arg-type]


def _comparable(old: Content, new: Content) -> list[tuple[str, Estimate, Estimate]]:
    measures = [name for name in _MEASURES if name != "auroc_apart" or old.get("rival") == new.get("rival")]
    found = [(name, _estimate(old, name), _estimate(new, name)) for name in measures]
    return [(name, before, after) for name, before, after in found if before and after]


def worse_than(content: Content, baseline: Content) -> list[str]:
    """Say which concepts got worse: they lost their pass to a refutation, fell by more than chance, or went missing.

    A report has no rows, so a fall is judged as if the two audits had different images, with Bonferroni's correction.
    """
    now = _by_name(content)
    pairs = [(old, now.get(key)) for key, old in _by_name(baseline).items() if _is_measured(old)]
    tests = sum(len(_comparable(old, new)) for old, new in pairs if new)
    failures = []
    for old, new in pairs:
        if new is None or not _is_measured(new):
            failures.append(f"'{old['concept']}' was measured in the baseline, and no longer is.")
        elif falls := [each for each in _comparable(old, new) if difference(each[2], each[1]).among(tests).high < 0]:
            measure, before, after = falls[0]
            failures.append(f"'{old['concept']}' got worse. {COLUMNS[measure][0]} fell from {before} to {after}.")
        elif (old["verdict"], new["verdict"]) == ("faithful", "unfaithful"):
            failures.append(f"'{old['concept']}' was faithful, and is now unfaithful.")
    return failures
