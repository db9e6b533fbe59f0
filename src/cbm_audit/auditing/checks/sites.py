"""Each concept, and the class, at each site or in each subgroup."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import CLASSES, SCORES, TRUTH, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.checks.class_accuracy import decisions
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.errors import some
from cbm_audit.core.groups import groups_of
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.verdict import Finding
from cbm_audit.report.terms import THE_CLASS
from cbm_audit.stats.agreement import auroc_with_interval, sides, with_interval
from cbm_audit.stats.intervals import Estimate, estimates
from cbm_audit.stats.precision import average_precision


@dataclass(frozen=True)
class AtSite:
    site: str
    rows: int
    positives: int
    auroc: Estimate
    average_precision: Estimate

    def finding(self, rules: VerdictRules, sites: int) -> Finding:
        """Judge by the bars of `tracks_name`. What counts against a concept must hold for whichever site is picked."""
        lowest_auroc, lowest_precision = rules.floors(of_review=False)
        auroc, precision = self.auroc.among(sites), self.average_precision.among(sites)
        if min(self.positives, self.rows - self.positives) < rules.min_per_side:
            return "unmeasured"
        if auroc.high < rules.bad_auroc or precision.high < rules.bad_average_precision:
            return "refuted"
        if auroc.high < lowest_auroc:
            return "below"
        if self.rows < rules.min_truth:
            return "unmeasured"
        is_good = auroc.value >= rules.good_auroc and precision.value >= rules.good_average_precision
        is_sure = self.auroc.low >= lowest_auroc and self.average_precision.low >= lowest_precision
        return "shown" if is_good and is_sure else "imprecise"


@dataclass(frozen=True)
class AtSites:
    worst_site: str | None
    auroc_worst_site: Estimate
    by_finding: dict[Finding, list[AtSite]] = field(metadata=INTERNAL)  # each from the lowest AUROC up


def _at(case: Case, site: str, rows: np.ndarray) -> list[AtSite]:
    """Measure every concept on a mask over the judging rows."""
    truth, scores = case.held_out.truth, case.held_out.scores[rows]
    labels, design = truth.labels[rows], (groups_of(truth.groups, rows), truth.weights[rows])
    present, absent = (side.sum(axis=0).tolist() for side in sides(scores, labels))
    areas = estimates(auroc_with_interval(scores, truth.graded[rows], *design))
    precisions = estimates(average_precision(scores, labels, *design))
    return [AtSite(site, p + a, p, *found) for p, a, *found in zip(present, absent, areas, precisions, strict=True)]


def _over_sites(found: tuple[AtSite, ...], rules: VerdictRules) -> AtSites:
    by_finding: dict[Finding, list[AtSite]] = {}
    for each in sorted(found, key=lambda each: np.nan_to_num(each.auroc.value)):
        by_finding.setdefault(each.finding(rules, len(found)), []).append(each)
    measured = [each for finding, own in by_finding.items() if finding != "unmeasured" for each in own]
    worst = min(measured, key=lambda each: each.auroc.value, default=None)
    return AtSites(worst.site if worst else None, worst.auroc if worst else Estimate(), by_finding)


def _concept_rows(concept: str, found: AtSites) -> list[dict[str, Any]]:
    return [
        {"site": each.site, "concept": concept, "n": each.rows, "n_positives": each.positives}
        | {"tracks_name": finding if finding in ("shown", "refuted") else "unknown"}
        | with_interval("auroc", each.auroc)
        | with_interval("average_precision", each.average_precision)
        for finding, own in found.by_finding.items()
        for each in own
    ]


def _class_rows(case: Case, sites: np.ndarray) -> list[dict[str, Any]]:
    case.require(CLASSES)
    found = case.once(decisions)
    parts = {site: found.among(sites[found.rows] == site) for site in sorted(set(sites[found.rows]))}
    return [
        {"site": site, "concept": THE_CLASS, "n": len(part.rows)}
        | with_interval("auroc", part.auroc)
        | with_interval("accuracy", part.accuracy)
        for site, part in parts.items()
    ]


def _in_words(names: list[str], rows: list[AtSites], classes: list[dict[str, Any]]) -> list[str]:
    said = [f"Each concept was also tested at each of {len(names)} sites or subgroups."]
    too_few = [{each.site for each in row.by_finding.get("unmeasured", ())} for row in rows]
    if rows and (unknown := [name for name in names if all(name in own for own in too_few)]):
        said.append(f"At {some(unknown)} every concept is unknown, for lack of labels.")
    if classes:
        low, high = (pick(classes, key=lambda row: row["accuracy"]) for pick in (min, max))
        said.append(
            f"Class accuracy runs from {low['accuracy']:.3f} at '{low['site']}' (n = {low['n']:,}) to "
            f"{high['accuracy']:.3f} at '{high['site']}' (n = {high['n']:,})."
        )
    return [" ".join(said)]


def _run(case: Case) -> CheckResult[AtSites]:
    everyone, held = case.evidence.population.sites, case.samples.sites
    if everyone is None or held is None:
        return CheckResult()
    case.require(SCORES)
    names, rows, classes = sorted(set(everyone)), [], []
    if case.has(TRUTH):
        by_site = [_at(case, name, held[case.held_out.truth.rows] == name) for name in names]
        rows = [_over_sites(found, case.rules) for found in zip(*by_site, strict=True)]
    with suppress(Skipped):
        classes = _class_rows(case, everyone)
    records = [each for name, row in zip(case.concepts, rows, strict=False) for each in _concept_rows(name, row)]
    if not records + classes:
        raise Skipped("needs true labels or classes")
    table = pd.DataFrame(records + classes).sort_values("site", kind="stable", ignore_index=True)
    return CheckResult(rows, sentences=_in_words(names, rows, classes), tables={"sites": table})


SITES = Check("sites", (), _run)
