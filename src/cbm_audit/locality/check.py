"""The hiding test within an audit: its columns, its warnings, and the requirement that it shows or refutes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cbm_audit.auditing.case import Case, Check, CheckResult
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import report_on
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.core.seeds import generator
from cbm_audit.data.verdict import Action, Requirement, Step, advise, because
from cbm_audit.evidence.held_out import held_out
from cbm_audit.evidence.sources import Sources
from cbm_audit.locality.areas import WIDE, Change, Geometry
from cbm_audit.locality.doubts import with_doubts
from cbm_audit.locality.gaps import Sides
from cbm_audit.locality.hiding import MIN_SHARE, Finding, Hidden, where_it_looks
from cbm_audit.locality.hiding_page import hiding_section
from cbm_audit.locality.patches import Patches
from cbm_audit.report import reasons, steps
from cbm_audit.stats.intervals import Estimate

NAME = "hiding"
_NOT_TESTED = (
    "Where the concepts look was not tested, since no image has a held-out true label. Give true labels for some test "
    "images."
)
_NO_REGIONS_TESTED = (
    "Where the concepts look was not tested, but for the corners and the border, since no image with regions has a "
    "held-out true label. Give regions for some test images."
)
_ON_BATCH = (
    "The scores of {} depend on the other images in their batch, so all that is reported of them depends on the order "
    "of the images."
)
HiddenScores = Callable[
    [Change], np.ndarray
]  # (n, U) the model's scores after a change, as `Geometry.by_change` has them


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

    def hidden(self, concept: int, rows: np.ndarray, geometry: Geometry, after: HiddenScores) -> Hidden:
        """Return one concept's scores and labels on the geometry's images, which are these `rows`."""
        labels = self.labels[rows, concept]
        sides = Sides(labels == 1, self.groups[rows], self.weights[rows, concept])
        return Hidden(
            geometry, self.scores[rows, concept], ~np.isnan(labels), sides, lambda change: after(change)[:, concept]
        )


@dataclass(frozen=True)
class Tested:
    """The hiding test of K concepts."""

    concepts: list[str]
    own: list[tuple[str, ...]]
    findings: list[Finding]
    hidden: list[Hidden]
    patches: Patches | None = None  # if the images are at hand

    @property
    def geometry(self) -> Geometry:
        return self.hidden[0].geometry

    @property
    def regions(self) -> list[str]:
        return [" + ".join(names) for names in self.own]


def judge_hiding(
    case: Case,
    own: list[tuple[str, ...]],
    judges: Judges,
    rows: np.ndarray,
    geometry: Geometry,
    after: HiddenScores,
    untested: Mapping[int, Finding] | None = None,
) -> Tested:
    """Test each concept on the images `rows`, but for those that have a finding in `untested` already."""
    hidden = [judges.hidden(concept, rows, geometry, after) for concept in range(len(case.concepts))]
    findings, least = [], max(int(case.rules.min_per_side), 2)
    for concept, name in enumerate(case.concepts):
        if untested and concept in untested:
            findings.append(untested[concept])
        else:
            area = geometry.position(own[concept]) if own[concept] else None
            findings.append(where_it_looks(hidden[concept], area, least, generator("controls", name, case.seed)))
    return Tested(case.concepts, own, with_doubts(findings, hidden), hidden)


@dataclass(frozen=True)
class Locality:
    region: str | None
    locality: str
    n_hidden: int
    share_lost: Estimate
    share_lost_swapped: Estimate
    share_lost_elsewhere: Estimate
    elsewhere: str | None  # the area that `share_lost_elsewhere` is of
    relies_on: str | None  # that area, if the concept clearly rests on it


def _row(region: str, found: Finding) -> Locality:
    return Locality(
        region=region or None,
        locality=found.outcome,
        n_hidden=found.images,
        share_lost=found.shares[0] if found.shares else Estimate(),
        share_lost_swapped=found.shares[1] if found.shares else Estimate(),
        share_lost_elsewhere=found.control.shares[0] if found.control else Estimate(),
        elsewhere=found.control.area.name if found.control else None,
        relies_on=found.relies_on.name if found.relies_on else None,
    )


def _setup_step(found: Finding) -> Step:
    if found.doubt:
        return found.doubt[1]
    return advise("score_alone" if found.reasons[0].kind == "depends_on_batch" else "crop_less")


def _placement(found: Finding, repair: Step) -> Requirement:
    """Only an area that clearly matters more than the concept's own region refutes it."""
    match found.obstacle:
        case "reads_elsewhere":
            step = repair if found.own is not None else advise("remove_mark")
            finding: Literal["refuted", "below"] = "refuted" if found.outcome == "elsewhere" else "below"
            return Requirement.of(finding, *found.reasons, cause="reads_elsewhere", step=step)
        case "hiding_setup":
            return Requirement.of("confounded", *found.reasons, cause="hiding_setup", step=_setup_step(found))
        case "undetermined":
            step = advise("give_region" if found.own is None else "look_at_hidden")
            return Requirement.of("imprecise", *found.reasons, cause="undetermined", step=step)
        case "few_labels":
            return Requirement.of("imprecise", *found.reasons, cause="few_labels", step=advise("hide_in_more"))
    return Requirement.of("shown", *(found.reasons if found.own is not None or found.relies_on else ()))


def _warnings(tested: Tested) -> list[str]:
    at_edge, doubts, on_batch = defaultdict(list), defaultdict(list), []
    for concept, found in zip(tested.concepts, tested.findings, strict=True):
        if found.outcome == "not tested" and found.relies_on and found.relies_on.is_edge:
            at_edge[found.relies_on.name].append(concept)
        elif found.doubt:
            is_disc = found.doubt[0].way == WIDE
            cause = "A point's disc seems too small for its part." if is_disc else reasons.said(found.reasons[-1:])
            doubts[f"{cause} {steps.in_words(found.doubt[1])}"].append(concept)
        elif found.reasons[0].kind == "depends_on_batch":
            on_batch.append(concept)
    warnings = [
        f"Hiding {area} takes away much of the gap of {some(concepts)}. Look for a mark, a frame or a caption there."
        for area, concepts in at_edge.items()
    ]
    warnings += [f"Where {some(concepts, 3)} look was left open. {said}" for said, concepts in doubts.items()]
    if on_batch:
        warnings.append(f"{_ON_BATCH.format(some(on_batch, 3))} {steps.in_words(advise('score_alone'))}")
    if any(tested.own) and not tested.geometry.hides_regions.any():
        warnings.append(_NO_REGIONS_TESTED)
    return warnings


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
        sections=[hiding_section(tested.concepts, tested.regions, tested.findings, tested.hidden, tested.patches)],
    )


def _repair_step(case: Case, action: Action | None) -> Step:
    if case.evidence.model and case.evidence.model.parts:
        return advise("earlier_layer")
    return advise("reads_elsewhere", *([] if action else ["needs_for_parts"]), action=action, remedy="parts")


def _read_only_their_part(tested: Tested) -> list[int]:
    """Return the concepts whose part carries the score while nothing else does, which tells them from the class.

    A region that several concepts share, with no other beside it, is the whole object, which shows the class too.
    """
    names = {area.name for area in tested.geometry.areas if area.kind == "region"}
    return [
        concept
        for concept, (found, own) in enumerate(zip(tested.findings, tested.own, strict=True))
        if found.outcome == "local"
        and found.little_elsewhere
        and all(share.value >= MIN_SHARE for share in found.shares)
        and (tested.own.count(own) == 1 or not names.isdisjoint(found.by_area))
    ]


def with_hiding(case: Case, tested: Tested | None, repair: Action | None = None) -> Case:
    """Make where each concept looks a requirement of the case. `tested` is None if no image could judge."""
    findings = tested.findings if tested else [Finding("not tested", (because("few_hidden"),), "few_labels")]
    placements = [_placement(found, _repair_step(case, repair)) for found in findings]
    if tested is None:
        return replace(case, placements=placements * len(case.concepts))
    return replace(case, placements=placements, read_their_region=_read_only_their_part(tested))


def audit_with_hiding(
    case: Case,
    tested: Tested | None,
    checks: Sequence[Check[Any]],
    sources: Sources | None = None,
    repair: Action | None = None,
) -> AuditReport:
    """Audit the case with that requirement, and report the test beside the other checks."""
    untested = CheckResult[Locality](lacking="needs true labels for held-out images", warnings=[_NOT_TESTED])
    found = _found(tested) if tested else untested
    return report_on(with_hiding(case, tested, repair), [*checks, Check(NAME, (), lambda _: found)], sources)
