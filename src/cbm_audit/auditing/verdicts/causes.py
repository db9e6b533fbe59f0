"""Why a score falls short. A cause explains a verdict, and never changes it (docs/verdicts.md).

A score reads its rival if its stratified AUROC < min(good_auroc_apart, max(chance_agreement, (AUROC + 1/2) / 2)), and
either its AUROC is at least `bad_auroc` and above that one's upper limit, or the rival explains a quarter of the
variance, and twice what the concept does. Below `bad_auroc`, it also reads a concept that explains a quarter of its
variance, and five times what its own does.

A score is too broad if its precision is significantly low, and its AUROC among its top rows is significantly lower and
below 1/2 + 0.4 (AUROC - 1/2). It also is if its AUROC is good and its average precision is significantly below
`bad_average_precision`.

The backbone is blamed only if all of these hold:
- The probe had `min_rows_for_probe` rows, a tenth of that on the rarer side, and no refit helped.
- The upper limit of its gain is below `useful_gain`, or that of its AUROC below `chance_agreement`.
- Doubling its labels added under 0.01 to its AUROC, with an upper limit under 0.03, or the rarer side has 20 rows for
  each feature.
"""

from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.data.verdict import Cause, Reason, because

Diagnosis = tuple[Cause, list[Reason]]


def _blames_labels(score: ScoreFacts) -> Diagnosis:
    reasons = [because("learnt_from", labels=score.labels)]
    if score.has_learnt_label_errors:
        reasons.append(because("learnt_errors"))
    if score.probe_is_better:
        reasons.append(because("probe_reaches", probe=score.probe_auroc))
    return "labels", reasons


def diagnose(score: ScoreFacts) -> Diagnosis:
    """Return the most specific cause that the data show, and the reasons for it."""
    rival, there = score.rival, score.on_auxiliary
    better_name = {"rival": rival.rival, "is_opposed": rival.is_opposed}
    if score.ranking_was_lost_to_shift:
        return "shift", [because("lost_to_shift", there=there.auroc_auxiliary.value)]
    if score.threshold_was_moved_by_shift:
        return "shift", [because("moved_by_shift", there=there.balanced_accuracy_auxiliary)]
    if score.reads_its_rival and rival.is_class:
        return "reads_class", [because("reads_class")]
    if score.reads_its_rival:
        return "reads_concept", [because("reads_concept", **better_name)]
    if score.follows_another_concept and not score.has_learnt_label_errors:
        shares = {"explained": rival.explained, "by_name": rival.explained_by_name}
        return "reads_concept", [because("follows_concept", **better_name, **shares)]
    if score.auroc.high < 0.5:
        return "inverted", []
    if score.is_too_broad:
        return "too_broad", [because("too_broad", precision=score.metrics.precision.value)]
    if score.shift and score.shift_is_the_only_lead:
        return "shift", [score.shift.reason]
    if score.has_learnt_label_errors:
        return _blames_labels(score)
    if score.threshold_is_shown_off or score.new_threshold_helps:
        return "threshold", []
    if score.labels_are_to_blame:
        return _blames_labels(score)
    if score.probe_is_better:
        return "projection", [because("projection", probe=score.probe_auroc)]
    if score.could_still_pass:
        return "few_labels", [because("could_pass")]
    if score.backbone_is_the_limit:
        return "backbone", [because("backbone", probe=score.probe_auroc)]
    if score.probe is None and score.auroc.high < score.rules.chance_agreement:
        return "no_signal", []
    return "undetermined", [because("undetermined")]
