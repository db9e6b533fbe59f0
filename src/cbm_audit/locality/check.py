"""The hiding test within an audit: its columns, its warnings, and what it does to verdicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cbm_audit.auditing.case import Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import audit_evidence
from cbm_audit.auditing.verdicts.outcomes import Verdict, sentences
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import clusters_of, held_out
from cbm_audit.evidence.overlap import without_fitted_rows
from cbm_audit.evidence.sources import Sources
from cbm_audit.locality import hiding, page
from cbm_audit.locality.areas import Geometry
from cbm_audit.locality.gaps import Sides
from cbm_audit.locality.hiding import Finding, Hidden
from cbm_audit.stats.intervals import Estimate

NAME = "hiding"
REMEDY = "parts"
_REPAIR = "Don't offer it as an explanation of that region. Learn it again from features that are pooled there"
_WHAT_IT_TAKES = "`cbm-audit repair-parts` does so, given a torch backbone and regions for about 50 training images."
_ALREADY_REPAIRED = "Don't offer it as an explanation of that region. Try `part_layer` with an earlier layer."
_MORE_IMAGES = "Give regions and true labels for more held-out images, and raise `max_images` to use them."


@dataclass(frozen=True)
class Judges:
    """The true labels that may judge the model, and its scores, by image. N images, K concepts."""

    labels: np.ndarray  # (N, K), NaN where an image can't judge
    weights: np.ndarray  # (N, K)
    groups: np.ndarray  # (N,)
    scores: np.ndarray  # (N, K), NaN where unknown

    @classmethod
    def of(cls, evidence: Evidence, image_of_row: np.ndarray, images: int) -> "Judges":
        """Rows that only a cross-validated score could judge are left out: it is the saved model that sees images."""
        judged, shape = held_out(without_fitted_rows(evidence), clusters_of(evidence)), (images, len(evidence.concepts))
        truth, rows = judged.truth, image_of_row[judged.truth.rows]
        labels, weights, scores = np.full(shape, np.nan), np.ones(shape), np.full(shape, np.nan)
        labels[rows], weights[rows] = np.where(np.isnan(judged.scores), np.nan, truth.labels), truth.weights
        scores[image_of_row] = padded(evidence.scores.values, shape[1])
        groups = np.arange(images)
        if truth.groups is not None:
            groups[rows] = truth.groups
        return cls(labels, weights, groups, scores)

    def hidden(self, concept: int, rows: np.ndarray, changed: np.ndarray) -> Hidden:
        """From the concept's (n, A) scores on those n images after each change."""
        labelled = np.flatnonzero(~np.isnan(self.labels[rows, concept]))
        images = rows[labelled]
        sides = Sides(self.labels[images, concept] == 1, self.groups[images], self.weights[images, concept])
        scores = self.scores[images, concept]
        return Hidden(labelled, scores, scores[:, None] - changed[labelled], sides)


@dataclass(frozen=True)
class Tested:
    """The hiding test of K concepts."""

    concepts: list[str]
    own: list[tuple[str, ...]]
    findings: list[Finding]
    images: int

    @property
    def regions(self) -> list[str]:
        return [" + ".join(names) for names in self.own]


def judge_hiding(
    concepts: list[str],
    own: list[tuple[str, ...]],
    judges: Judges,
    rows: np.ndarray,
    geometry: Geometry,
    hidden_scores: np.ndarray,
    rules: VerdictRules,
    seed: int,
) -> Tested:
    """`hidden_scores` is (n, A, U): the model's scores for the images `rows`, with each of the areas hidden."""
    findings, least = [], max(int(rules.min_per_side), 2)
    for concept, name in enumerate(concepts):
        if concept >= hidden_scores.shape[2]:
            findings.append(Finding("not tested", "The model has no score for it."))
            continue
        hidden, rng = judges.hidden(concept, rows, hidden_scores[:, :, concept]), generator("controls", name, seed)
        if own[concept]:
            findings.append(hiding.with_region(hidden, geometry, geometry.position(own[concept]), least, rng))
        else:
            findings.append(hiding.without_region(hidden, geometry, least, rng))
    return Tested(concepts, own, findings, len(rows))


@dataclass(frozen=True)
class Locality:
    region: str | None
    locality: str
    n_hidden: int
    share_lost: Estimate
    share_lost_elsewhere: Estimate
    elsewhere: str | None  # the area that `share_lost_elsewhere` is of
    relies_on: str | None  # that area, if the concept clearly rests on it
    finding: Finding = field(metadata=INTERNAL)


def _row(region: str, found: Finding) -> Locality:
    return Locality(
        region=region or None,
        locality=found.outcome,
        n_hidden=found.images,
        share_lost=found.share,
        share_lost_elsewhere=found.control.share if found.control else Estimate(),
        elsewhere=found.control.area.name if found.control else None,
        relies_on=found.relies_on.name if found.relies_on else None,
        finding=found,
    )


def _amend(mend: Verdict, verdict: Verdict, row: Locality) -> Verdict:
    """`mend` holds the next step and the remedy. Only an area that clearly matters more makes a concept unfaithful."""
    outcome, said = row.finding.outcome, row.finding.reason
    if outcome == "elsewhere":
        return replace(mend, grade="unfaithful", reason=sentences(said, verdict.reason))
    if verdict.grade == "faithful" and outcome == "not local":
        return replace(mend, grade="at risk", reason=sentences(said, verdict.reason))
    if verdict.grade == "faithful" and outcome == "unclear":
        return Verdict("at risk", "few_labels", sentences(said, verdict.reason), _MORE_IMAGES)
    if outcome == "not tested":
        said = f"Where it looks was not tested. {said}" if row.region or row.relies_on else ""
    return replace(verdict, reason=sentences(verdict.reason, said))


def _warnings(tested: Tested) -> list[str]:
    at_edge: dict[str, list[str]] = {}
    for concept, found in zip(tested.concepts, tested.findings, strict=True):
        if found.outcome == "not tested" and found.relies_on and found.relies_on.kind in ("corner", "border"):
            at_edge.setdefault(found.relies_on.name, []).append(concept)
    return [
        f"Hiding {area} takes away much of the gap of {some(concepts)}. Look for a mark, a frame or a caption there."
        for area, concepts in at_edge.items()
    ]


def _found(tested: Tested) -> CheckResult[Locality]:
    counts, said = Counter(found.outcome for found in tested.findings), []
    if any(tested.own):
        said.append(
            f"Concepts by where they look: {counts['local']} at their own region, {counts['elsewhere']} at another "
            f"area, {counts['not local']} too little at their region, {counts['unclear']} unclear, and "
            f"{counts['not tested']} not tested."
        )
    by_area = {name: found.by_area for name, found in zip(tested.concepts, tested.findings, strict=True)}
    return CheckResult(
        [_row(region, found) for region, found in zip(tested.regions, tested.findings, strict=True)],
        summary={"share_lost_by_area": {name: shares for name, shares in by_area.items() if shares}},
        sentences=said,
        warnings=_warnings(tested),
        sections=[page.hiding_section(tested.concepts, tested.regions, tested.findings, tested.images)],
    )


def _mend(evidence: Evidence, command: str) -> Verdict:
    if evidence.model and evidence.model.parts:
        return Verdict("at risk", "reads_elsewhere", "", _ALREADY_REPAIRED)
    step = f"{_REPAIR}. Run `{command}`" if command else f"{_REPAIR}. {_WHAT_IT_TAKES}"
    return Verdict("at risk", "reads_elsewhere", "", step, remedy=REMEDY)


def audit_with_hiding(
    evidence: Evidence,
    tested: Tested | None,
    rules: VerdictRules,
    seed: int,
    checks: Sequence[Check[Any]],
    sources: Sources | None = None,
    repair_command: str = "",
) -> AuditReport:
    """`tested` is None if no image could judge the model."""
    found = _found(tested) if tested else CheckResult(lacking="needs true labels for held-out images, with any regions")
    check: Check[Locality] = Check(NAME, (), lambda case: found, partial(_amend, _mend(evidence, repair_command)))
    report = audit_evidence(evidence, rules, seed, [*checks, check], sources)
    table = report.concepts
    # The gains are those of remedies that were tried on the arrays, which this one overrules.
    table.loc[table["cause"] == "reads_elsewhere", table.filter(regex="^remedy_").columns] = np.nan
    return report
