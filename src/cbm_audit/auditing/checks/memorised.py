"""Whether scores that come with no record of their training rows look fitted on the rows that judge them.

They do if a probe stays below `good_auroc` and far below them: by more than `useful_gain`, on `min_rows_for_probe` rows
or at chance, or by any clear amount where their AUROC is 0.99. If a quarter of the concepts that track their names look
so, all are taken to. A split is doubted only if a model's probe is at chance.
"""

from dataclasses import dataclass, field

from cbm_audit.auditing.case import Case, Check, CheckResult
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import PROBE, Probe
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.data.verdict import Requirement, advise, because

_PERFECT = 0.99
_SHARE_OF_CONCEPTS = 0.25  # if so many of those that track their names look fitted, the whole model is taken to be


@dataclass(frozen=True)
class Memorised:
    held_out: Requirement | None = field(default=None, metadata=INTERNAL)  # None if nothing speaks against it


def _is_too_perfect(case: Case, area: float, probe: Probe) -> bool:
    return area >= _PERFECT and probe.auroc_probe.value < case.rules.good_auroc


def _outdoes_probe(case: Case, area: float, probe: Probe, count: int) -> bool:
    """Tell whether a score does far better than a cross-validated probe could on these activations.

    A model that learnt from many other rows can beat a probe on few. So the probe must have had enough rows, or be at
    chance, or the score be perfect. A split is believed unless the model reads activations that hold nothing.
    """
    rules = case.rules
    found, gain = probe.auroc_probe.value, probe.probe_gain
    is_at_chance, is_conclusive = found < rules.chance_agreement, probe.is_conclusive(rules)
    is_far_below = found < rules.good_auroc and gain.among(count).high < -rules.useful_gain
    if case.samples.has_split:
        return is_far_below and is_at_chance and is_conclusive
    return (_is_too_perfect(case, area, probe) and gain.high < 0) or (is_far_below and (is_conclusive or is_at_chance))


def _run(case: Case) -> CheckResult[Memorised]:
    model = case.evidence.model
    is_vouched_for = case.is_cross_validated or case.is_fitted is not None or case.samples.has_split
    if model.records_every_fit if model else is_vouched_for:
        return CheckResult()
    areas = [row.auroc.value for row in case.result_if_possible(MODEL_CONCEPTS).rows]
    tracking = [concept for concept, area in enumerate(areas) if area >= case.rules.good_auroc]
    if not (tracking and (probes := case.result_if_possible(PROBE).rows)):
        return CheckResult()
    suspects = [k for k in tracking if _outdoes_probe(case, areas[k], probes[k], len(tracking))]
    hints = [
        k
        for k in tracking
        if k in suspects or (not case.samples.has_split and _is_too_perfect(case, areas[k], probes[k]))
    ]
    if len(hints) >= max(_SHARE_OF_CONCEPTS * len(tracking), 2):
        suspects = tracking
    if not suspects:
        return CheckResult()
    step = advise("use_new_images" if case.samples.has_split else "give_split")
    rows = [Memorised()] * len(areas)
    for concept in suspects:
        reason = because("looks_fitted", auroc=areas[concept], probe=probes[concept].auroc_probe.value)
        rows[concept] = Memorised(Requirement.of("unmeasured", reason, cause="few_labels", step=step))
    warning = (
        f"The scores look fitted on these rows: {len(hints)} of the {len(tracking)} that track their names do far "
        "better than a cross-validated probe on the same activations."
    )
    return CheckResult(rows, warnings=[warning])


MEMORISED = Check("memorised", (), _run)
