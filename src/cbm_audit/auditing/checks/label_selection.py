"""Whether the rows that judge a concept are a random sample. Rows that were picked by score can make anything pass."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import SCORES, SURROGATE, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.core.groups import groups_of
from cbm_audit.data.verdict import Action, Requirement, Step, advise, because
from cbm_audit.stats.selection import has_sharp_gap, picking

_ALARM_RATE = 0.01  # of audits whose rows are random, over all concepts and both tests
_NARROW = 0.6  # rows with less than this share of the ranks' variance make a good score look bad
_FEW_BLANKS = 0.05


@dataclass(frozen=True)
class Selection:
    held_out: Requirement | None = field(default=None, metadata=INTERNAL)  # None if the rows look random
    may_understate: bool = field(default=False, metadata=INTERNAL)


_ROWS_AT_FAULT = {
    "picked_rows": "The labelled rows",
    "missing_scores": "The rows that have a score",
    "missing_labels": "The labeller's rows",
}


def _not_random(fault: str, step: Step, *, may_understate: bool = False) -> Selection:
    return Selection(Requirement.of("unmeasured", because(fault), cause="few_labels", step=step), may_understate)


def _selection(case: Case, concept: int, scores: np.ndarray, usable: np.ndarray, level: float) -> Selection:
    """Test whether a concept's labels and (N,) scores are known at random among the `usable` rows."""
    labels, groups = case.truth.table[:, concept], case.samples.groups
    is_scored, is_labelled = usable & ~np.isnan(scores), usable & ~np.isnan(labels)
    if case.truth.is_uniform:  # otherwise the weights allow for it
        found = picking(scores[is_scored], case.truth.was_judged(concept)[is_scored], groups_of(groups, is_scored))
        if found.p_value < level or case.truth.lacks_weights:
            step = advise("draw_at_random", action=Action("sheet", {"budget": 200, "truth": None}))
            return _not_random("picked_rows", step, may_understate=found.spread < _NARROW)
    if (is_labelled & ~is_scored).sum() > _FEW_BLANKS * is_labelled.sum() and is_scored.any():
        by_label = picking(labels[is_labelled], is_scored[is_labelled], groups_of(groups, is_labelled))
        if by_label.p_value < level or has_sharp_gap(scores[is_scored]):
            if case.has(SCORES):
                return _not_random("missing_scores", advise("score_every_row"))
            return _not_random("missing_labels", advise("label_every_row"))
    return Selection()


def _run(case: Case) -> CheckResult[Selection]:
    count = len(case.concepts)
    if not case.has(TRUTH):
        return CheckResult()
    if case.has(SCORES):
        scores, usable = padded(case.get(SCORES).values, count), case.judges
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
    faults = [row.held_out and row.held_out.reasons[0].kind for row in rows]
    for fault, what in _ROWS_AT_FAULT.items():
        if names := [name for name, own in zip(case.concepts, faults, strict=True) if own == fault]:
            warnings.append(
                f"{what} aren't a random sample for {some(sorted(names), 3)}, as when rows are picked by score or by "
                "class. Such rows can make a weak concept look good, so they give no pass."
            )
    return CheckResult(rows, warnings=warnings)


LABEL_SELECTION = Check("label_selection", (), _run)
