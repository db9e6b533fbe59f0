"""Whether the rows that judge a concept are a random sample. Rows that were picked by score can make anything pass."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import SCORES, SURROGATE, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.auditing.verdicts.outcomes import Action, Verdict, sentences
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.core.groups import groups_of
from cbm_audit.evidence.held_out import can_judge
from cbm_audit.stats.selection import has_sharp_gap, picking

_ALARM_RATE = 0.01  # of audits whose rows are random, over all concepts and both tests
_NARROW = 0.6  # rows with less than this share of the ranks' variance make a good score look bad
_FEW_BLANKS = 0.05


@dataclass(frozen=True)
class Selection:
    fault: str = field(default="", metadata=INTERNAL)
    next_step: str = field(default="", metadata=INTERNAL)
    action: Action | None = field(default=None, metadata=INTERNAL)
    may_understate: bool = field(default=False, metadata=INTERNAL)


_PICKED = "Its labelled rows aren't a random sample of its scores, so the measured numbers don't hold for other images."
_BLANKED = "Its scores are missing for rows that aren't a random sample, so the measured numbers don't hold for all."
_LEFT_OUT = "The rows that the labeller labelled aren't a random sample, so its agreement may not hold for the others."
_ROWS_AT_FAULT = {
    _PICKED: "The labelled rows",
    _BLANKED: "The rows that have a score",
    _LEFT_OUT: "The labeller's rows",
}
_DRAW_AT_RANDOM = "Label a random sample, and give it in the place of these labels. A review also serves."
_NEW_SHEET = Action("sheet", {"budget": 200, "truth": None})


def _selection(case: Case, concept: int, scores: np.ndarray, usable: np.ndarray, level: float) -> Selection:
    """`scores` are (N,), and `usable` marks the rows that could judge them."""
    labels, groups = case.truth.table[:, concept], case.samples.groups
    is_scored, is_labelled = usable & ~np.isnan(scores), usable & ~np.isnan(labels)
    if case.truth.is_uniform:  # otherwise the weights allow for it
        found = picking(scores[is_scored], case.truth.was_judged(concept)[is_scored], groups_of(groups, is_scored))
        if found.p_value < level or case.truth.lacks_weights:
            return Selection(_PICKED, _DRAW_AT_RANDOM, _NEW_SHEET, found.spread < _NARROW)
    if (is_labelled & ~is_scored).sum() > _FEW_BLANKS * is_labelled.sum() and is_scored.any():
        by_label = picking(labels[is_labelled], is_scored[is_labelled], groups_of(groups, is_labelled))
        if by_label.p_value < level or has_sharp_gap(scores[is_scored]):
            if case.has(SCORES):
                return Selection(_BLANKED, "Give its score for every labelled row.")
            return Selection(_LEFT_OUT, "Give the labeller's labels for every row that has a true label.")
    return Selection()


def _run(case: Case) -> CheckResult[Selection]:
    count = len(case.concepts)
    if not case.has(TRUTH):
        return CheckResult()
    if case.has(SCORES):
        scores, usable = padded(case.get(SCORES).values, count), can_judge(case.evidence)
    elif case.has(SURROGATE):
        scores, usable = case.get(SURROGATE).scores, np.ones((len(case.samples), 1), dtype=bool)
    else:
        return CheckResult()
    usable, level = (
        np.broadcast_to(usable, scores.shape),
        _ALARM_RATE / 2 / max(int(np.count_nonzero(case.truth.counts)), 1),
    )
    rows = [
        _selection(case, concept, scores[:, concept], usable[:, concept], level) if labelled else Selection()
        for concept, labelled in enumerate(case.truth.counts)
    ]
    warnings = []
    for fault, what in _ROWS_AT_FAULT.items():
        if names := [name for name, row in zip(case.concepts, rows, strict=True) if row.fault == fault]:
            warnings.append(
                f"{what} aren't a random sample for {some(sorted(names), 3)}, as when rows are picked by score or by "
                "class. Such rows can make a weak concept look good, so they give no pass."
            )
    return CheckResult(rows, warnings=warnings)


def _amend(verdict: Verdict, row: Selection) -> Verdict:
    if not row.fault:
        return verdict
    if verdict.grade == "faithful" or verdict.cause == "few_labels" or row.may_understate:
        return Verdict("not measurable", "few_labels", row.fault, row.next_step, row.action)
    return Verdict(verdict.grade, verdict.cause, sentences(verdict.reason, row.fault), row.next_step, row.action)


LABEL_SELECTION = Check("label_selection", (), _run, _amend)
