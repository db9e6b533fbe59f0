"""Each concept's requirements. Every check that decides a verdict is asked for here, so no caller can skip one."""

from dataclasses import dataclass, replace

import numpy as np

from cbm_audit.auditing.case import MODEL, SCORES, SURROGATE, Case
from cbm_audit.auditing.checks.answers import ANSWERS
from cbm_audit.auditing.checks.auxiliary_accuracy import AUXILIARY_ACCURACY
from cbm_audit.auditing.checks.confusions import CONFUSIONS, Confused
from cbm_audit.auditing.checks.divergence import DIVERGENCE
from cbm_audit.auditing.checks.divergence_by_concept import DIVERGENCE_BY_CONCEPT
from cbm_audit.auditing.checks.follows_class import FOLLOWS_CLASS
from cbm_audit.auditing.checks.label_agreement import LABEL_AGREEMENT
from cbm_audit.auditing.checks.label_noise import LABEL_NOISE, Noise
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION, projection_case
from cbm_audit.auditing.checks.label_selection import LABEL_SELECTION, Selection
from cbm_audit.auditing.checks.memorised import MEMORISED, Memorised
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.new_classes import NEW_CLASSES, NewClasses
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.checks.sites import SITES
from cbm_audit.auditing.checks.surrogate_errors import SURROGATE_ERRORS
from cbm_audit.auditing.verdicts import requirements
from cbm_audit.auditing.verdicts.facts import LabelFacts, ScoreFacts, ShiftFacts
from cbm_audit.data.verdict import Requirement, Requirements, Step, advise, because

_UNMEASURED = Requirement.of("unmeasured")


@dataclass(frozen=True)
class Assessment:
    requirements: Requirements
    noise: Noise
    score: ScoreFacts | None  # of the model, or of the labeller's projection
    labels: LabelFacts | None  # where the labeller is judged in the place of a model


def _is_repaired(case: Case) -> bool:
    return case.has(MODEL) and case.get(MODEL).is_repaired


def _follows_class(case: Case, concept: int) -> bool:
    row = None if _is_repaired(case) else case.row(FOLLOWS_CLASS, concept)
    return bool(row and row.follows_class)


def label_facts(case: Case, concept: int) -> LabelFacts | None:
    """Return what is known of the labeller's labels. A repaired model no longer rests on them, so it has none."""
    found = None if _is_repaired(case) else case.row(LABEL_AGREEMENT, concept)
    if found is None or found.n_label_truth == 0:
        return None
    return LabelFacts(
        name=case.concepts[concept],
        rules=case.rules,
        found=found,
        link=case.row(SURROGATE_ERRORS, concept),
        confused=case.row(CONFUSIONS, concept) or Confused(),
        follows_class=_follows_class(case, concept),
        projection=case.row(LABEL_PROJECTION, concept),
    )


def shift_facts(case: Case, concept: int) -> ShiftFacts | None:
    if (along := case.row(DIVERGENCE_BY_CONCEPT, concept)) is None:
        return None
    sets_differ = case.result(DIVERGENCE).summary["divergence"]["low"] > 0
    return ShiftFacts(case.rules, sets_differ, along, case.row(AUXILIARY_ACCURACY, concept))


def score_facts(case: Case, concept: int) -> ScoreFacts | None:
    metrics = case.row(MODEL_CONCEPTS, concept)
    if metrics is None or metrics.n_model_truth == 0:
        return None
    return ScoreFacts(case.rules, metrics, case.result(RIVALS).rows[concept])


def _of_score(case: Case, concept: int, score: ScoreFacts, noise: Noise) -> tuple[Requirement, Requirement]:
    """Return whether the score tracks its name, and whether it is separable."""
    new_classes = case.row(NEW_CLASSES, concept) or NewClasses()
    separable = requirements.separable(score, noise, new_classes, case.row(ANSWERS, concept))
    tracks, sites = requirements.tracks_name(score, noise), case.row(SITES, concept)
    return requirements.at_every_site(tracks, sites, noise) if sites else tracks, separable


def _of_labeller(
    case: Case, concept: int, labels: LabelFacts, noise: Noise
) -> tuple[ScoreFacts | None, Requirement, Requirement]:
    """Judge a labeller by its labels, and then by their projection, like a model. That never passes a model."""
    score, tracks, separable = None, requirements.label_fault(labels, noise), _UNMEASURED
    if tracks is None and (score := score_facts(case.once(projection_case), concept)):
        tracks, separable = _of_score(case.once(projection_case), concept, score, noise)
        if tracks.finding == "shown":
            tracks = requirements.labels_track(labels, tracks)
    tracks = tracks or Requirement.of("unmeasured", because("no_projection", labels=labels), cause="few_labels")
    if case.has(SCORES):
        tracks = replace(tracks, reasons=(*tracks.reasons, because("model_unmeasured")))
        if tracks.finding == "shown":
            tracks = replace(tracks, finding="unmeasured", cause="few_labels")
        if separable.finding == "shown":
            separable = _UNMEASURED
    return score, tracks, separable


def _nothing_to_measure(case: Case, concept: int) -> Requirement:
    is_scored = not np.isnan(case.evidence.scores.values[:, concept : concept + 1]).all()
    if not case.truth.is_visible[concept]:
        return Requirement.of("unmeasured", because("not_visible"), cause="no_signal", step=advise("remove_concept"))
    step: Step | None
    if unsure := case.truth.unsure[concept] * (not case.truth.counts[concept]):
        reason, step = because("all_unsure", count=unsure), advise("ask_someone")
    elif not case.truth.counts[concept]:
        reason, step = because("no_labels"), advise("start_review") if is_scored else None
    elif is_scored:
        reason, step = because("no_held_out_labels"), None
    elif case.has(SURROGATE) and not case.truth.is_uniform:
        reason, step = because("review_of_labeller"), advise("label_a_sheet")
    else:
        reason, step = because("no_scores"), advise("give_scores")
    return Requirement.of("unmeasured", reason, cause="few_labels", step=step)


def _with_indirect_evidence(
    case: Case, concept: int, tracks: Requirement, separable: Requirement
) -> tuple[Requirement, Requirement]:
    """Without a measured model, a large shift or labels that follow the class still put a concept at risk."""
    if tracks.finding == "unmeasured" and _follows_class(case, concept):
        separable = Requirement.of("below", because("labels_follow_class"), cause="reads_class")
    if (shift := shift_facts(case, concept)) and shift.is_large and tracks.finding != "refuted":
        tracks = Requirement.of("below", *tracks.reasons, shift.reason, cause="shift")
    return tracks, separable


def _on_doubtful_rows(requirement: Requirement, *, may_understate: bool) -> Requirement:
    """Rows that aren't known to be held out show nothing. They still count against a concept if they only flatter."""
    return _UNMEASURED if may_understate or requirement.finding not in ("refuted", "below") else requirement


def assess(case: Case, concept: int) -> Assessment:
    """Find the concept's requirements. A measured model decides them, and only without one does its labeller."""
    noise = case.row(LABEL_NOISE, concept) or Noise()
    is_visible = case.truth.is_visible[concept]
    score = score_facts(case, concept) if is_visible else None
    is_measured = bool(score and not score.too_few)
    labels = None if is_measured else label_facts(case, concept)
    if labels and not (labels.too_few and score):
        score, tracks, separable = _of_labeller(case, concept, labels, noise)
    elif score:
        labels = None
        tracks, separable = _of_score(case, concept, score, noise)
    else:
        tracks, separable = _nothing_to_measure(case, concept), _UNMEASURED
    if is_visible and not is_measured:
        tracks, separable = _with_indirect_evidence(case, concept, tracks, separable)

    selection = case.row(LABEL_SELECTION, concept) or Selection()
    held_out = Requirement.of("shown") if score or labels else _UNMEASURED
    if doubt := selection.held_out or (case.row(MEMORISED, concept) or Memorised()).held_out:
        held_out = doubt
        tracks = _on_doubtful_rows(tracks, may_understate=selection.may_understate)
        separable = _on_doubtful_rows(separable, may_understate=selection.may_understate)
    found = {"tracks_name": tracks, "separable": separable, "held_out": held_out}
    if case.placements:
        place = {"right_place": case.placements[concept]}
        found = place | found if case.placements[concept].finding == "refuted" else found | place
    return Assessment(found, noise, score, labels)
