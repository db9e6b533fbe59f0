"""The hiding test within an audit: its columns, its warnings, and the requirement that it shows or refutes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cbm_audit.auditing.case import Case, Check, CheckResult
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import report_on
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.verdict import Action, Requirement, Step, advise, because
from cbm_audit.evidence.held_out import held_out
from cbm_audit.evidence.sources import Sources
from cbm_audit.locality import hiding, page
from cbm_audit.locality.areas import Geometry
from cbm_audit.locality.gaps import Sides
from cbm_audit.locality.hiding import Finding, Hidden
from cbm_audit.stats.intervals import Estimate

NAME = "hiding"
_NOT_TESTED = (
    "Where the concepts look was not tested, since no image with regions has a held-out true label. Give regions and "
    "true labels for some test images."
)
_EDGES = ("corner", "border")


@dataclass(frozen=True)
class Judges:
    """The true labels that may judge the model, and its scores, by image. N images, K concepts."""

    labels: np.ndarray  # (N, K), NaN where an image can't judge
    weights: np.ndarray  # (N, K)
    groups: np.ndarray  # (N,)
    scores: np.ndarray  # (N, K), NaN where unknown

    @classmethod
    def of(cls, case: Case, image_of_row: np.ndarray, images: int) -> "Judges":
        """Take the case's judging labels, but for those of out-of-fold rows: it is the saved model that sees images."""
        evidence, shape = case.evidence, (images, len(case.concepts))
        judged = held_out(evidence, case.clusters, case.judges & ~case.is_out_of_fold)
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


def _row(region: str, found: Finding) -> Locality:
    return Locality(
        region=region or None,
        locality=found.outcome,
        n_hidden=found.images,
        share_lost=found.share,
        share_lost_elsewhere=found.control.share if found.control else Estimate(),
        elsewhere=found.control.area.name if found.control else None,
        relies_on=found.relies_on.name if found.relies_on else None,
    )


def _placement(found: Finding, has_region: bool, repair: Step) -> Requirement:
    """Only an area that clearly matters more than the concept's own region refutes it."""
    said = because("hiding", said=found.reason)
    if found.outcome in ("elsewhere", "not local"):
        finding: Literal["refuted", "below"] = "refuted" if found.outcome == "elsewhere" else "below"
        return Requirement.of(finding, said, cause="reads_elsewhere", step=repair)
    if found.relies_on and found.relies_on.kind in _EDGES:
        return Requirement.of("below", said, cause="reads_elsewhere", step=advise("remove_mark"))
    if found.outcome == "local" or (found.control and not has_region):
        return Requirement.of("shown", *([said] if has_region or found.relies_on else []))
    reasons = [because("not_hidden"), said] if found.outcome == "not tested" else [said]
    return Requirement.of("imprecise", *reasons, cause="few_labels", step=advise("hide_in_more"))


def _warnings(tested: Tested) -> list[str]:
    at_edge: dict[str, list[str]] = {}
    for concept, found in zip(tested.concepts, tested.findings, strict=True):
        if found.outcome == "not tested" and found.relies_on and found.relies_on.kind in _EDGES:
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


def _repair_step(case: Case, action: Action | None) -> Step:
    if case.evidence.model and case.evidence.model.parts:
        return advise("earlier_layer")
    return advise("reads_elsewhere", *([] if action else ["needs_for_parts"]), action=action, remedy="parts")


def audit_with_hiding(
    case: Case,
    tested: Tested | None,
    checks: Sequence[Check[Any]],
    sources: Sources | None = None,
    repair: Action | None = None,
) -> AuditReport:
    """Audit the case, with where each concept looks as a requirement. `tested` is None if no image could judge."""
    if tested:
        found, step = _found(tested), _repair_step(case, repair)
        placements = [_placement(*pair, step) for pair in zip(tested.findings, map(bool, tested.own), strict=True)]
    else:
        found = CheckResult(lacking="needs true labels for held-out images, with any regions", warnings=[_NOT_TESTED])
        untested = Requirement.of("imprecise", because("not_hidden"), cause="few_labels", step=advise("hide_in_more"))
        placements = [untested] * len(case.concepts)
    exclusive = [concept for concept, finding in enumerate(tested.findings if tested else ()) if finding.is_exclusive]
    return report_on(
        replace(case, placements=placements, read_their_region=exclusive),
        [*checks, Check(NAME, (), lambda _: found)],
        sources,
    )
