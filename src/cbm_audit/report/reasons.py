"""The reasons for a verdict, in words."""

from collections.abc import Sequence

import numpy as np

from cbm_audit.data.verdict import Reason, Verdict
from cbm_audit.stats.intervals import Estimate

_THRESHOLD = "{subject} ranks images well (AUROC {auroc:.2f}), but its threshold is off"
_PROBE = "A probe trained on true labels reaches AUROC {probe:.2f}"
_LABELS = "{labels.measure} {labels.agreement}"
_NOISY = "The true labels are too noisy to decide"
_CONFUSED = "Where '{name}' is truly {where}, it"
_NOT_HIDDEN = "Where it looks was not tested: "
_NO_FAULT = "No fault was found, but these rows can't tell the concept from"

REASONS = {
    # Held out
    "picked_rows": (
        "Its labelled rows aren't a random sample of its scores, so the measured numbers don't hold for other images."
    ),
    "missing_scores": (
        "Its scores are missing for rows that aren't a random sample, so the measured numbers don't hold for all."
    ),
    "missing_labels": (
        "The rows that the labeller labelled aren't a random sample, so its agreement may not hold for the others."
    ),
    "looks_fitted": (
        "The scores look fitted on these rows: this one has AUROC {auroc:.2f} on them, where a cross-validated probe "
        "on the same activations has {probe:.2f}."
    ),
    # Nothing to measure
    "not_visible": "It was marked as not visible in images, so whatever its score reads is something else.",
    "no_labels": "It has no true labels.",
    "all_unsure": 'All {count} answers of its review were "can\'t tell".',
    "no_held_out_labels": "None of its true labels is for a row that the model can be judged on.",
    "review_of_labeller": "A review's images are drawn by a model's score, so they can't judge a labeller.",
    "no_scores": "No row has both a true label and a score or label to compare.",
    "few_rows": "Only {rows} rows could be compared with a true label; {needed:.0f} are needed.",
    "few_on_a_side": (
        "The true labels hold {present} positives and {absent} negatives; {needed:.0f} of each are needed."
    ),
    "few_clusters": (
        "Its true positives come from {present} groups or classes, and its negatives from {absent}; {needed:.0f} of "
        "each are needed."
    ),
    "unanswered_range": "Its review has no answer for a large range of the score.",
    "same_answers": "All {count} answers of its review are the same.",
    "model_unmeasured": "The model's own score couldn't be measured on enough rows.",
    "unfinished": "Its review isn't finished, so this verdict may change.",
    # Tracks its name
    "tracks": "{subject} follows the true label: AUROC {auroc}.",
    "seems_to_track": (
        "{subject} seems to follow the true label: AUROC {auroc}, and average precision {average_precision}."
    ),
    "inverted": "{subject} is higher when the concept is absent: AUROC {auroc}.",
    "poor": "{subject} tells present from absent poorly: AUROC {auroc}.",
    "loose": "{subject} follows the true label only loosely: AUROC {auroc}.",
    "never_present": "The concept is in none of the {count} images judged, even the highest scoring.",
    "false_alarms": (
        "{subject} is often high without the concept: average precision {average_precision}, at an AUROC of "
        "{auroc:.2f}."
    ),
    "threshold_accuracy": _THRESHOLD + ": balanced accuracy is {found}.",
    "threshold_precision": _THRESHOLD + ": its precision there is {found}.",
    "many_unsure": '{count} answers were "can\'t tell", which is too many for a pass.',
    "precise_but_misses": "It is right when it fires: precision {precision}. It misses {missed}.",
    "covers_a_part": "It covers only a part of the concept: its precision is {precision}, but it misses {missed}.",
    "fails_at_site": "But at '{site}' it has AUROC {auroc}, and average precision {precision}.",
    "unknown_at_sites": "At {sites} it is unknown, for lack of labels.",
    # Separable
    "keeps_within_class": "Within a class, it keeps {stratified.value:.2f}.",
    "keeps_within_concept": "Among images that agree on '{rival}', it keeps {stratified.value:.2f}.",
    "loses_within_class": "Within a class, it has {stratified}.",
    "loses_within_concept": "Among images that agree on '{rival}', it has {stratified}.",
    "imprecise_within_class": "But it may read the class: too few labelled images differ within a class to tell.",
    "imprecise_within_concept": "But too few labelled images part it from '{rival}' to tell which of the two it reads.",
    "untried_rival": (
        "But it follows '{rival}' closely too, and too few images were judged for both to say which of them it reads."
    ),
    "fixed_by_class": _NO_FAULT + " the class: a score that only recognises the class would do as well.",
    "has_twins": _NO_FAULT + " {twins}, which nearly always comes with it or never does.",
    "also_has_twins": "Nor can they tell it from {twins}.",
    "holds_by_region": "It reads its own region and little else, which tells it from the class.",
    "holds_by_test_classes": "On the test classes that have no training row, it has AUROC {auroc:.2f}.",
    "holds_by_refit": "It agrees with a refit that has AUROC {auroc:.2f} on classes held out of its training.",
    "refit_falls_short": "A refit with whole classes held out doesn't settle it: on those it has AUROC {auroc}.",
    "refit_disagrees": "A refit with whole classes held out doesn't settle it, since the two scores disagree.",
    "not_linear": "A linear refit can't settle it, since the score isn't shown to be a projection of the activations.",
    # In the right place
    "hiding_costs": "Hiding {area} takes away {lost}.",
    "rests_on": "So it rests on {area}.",
    "own_too_cheap": "A pass needs {needed:.0%}.",
    "own_imprecise": "That leaves open whether it reaches the {needed:.0%} that a pass needs.",
    "fills_disagree": "A pass needs {needed:.0%} both ways, and the two disagree.",
    "other_too_costly": "A pass needs clearly less than {limit:.0%} there.",
    "no_region": "It has no region.",
    "few_hidden": _NOT_HIDDEN + "too few held-out images, with and without it, have a label and a score.",
    "few_regions": _NOT_HIDDEN + "too few labelled images, with and without it, have the region {area}.",
    "no_gap": _NOT_HIDDEN + "in the images that were hidden in, its score isn't clearly higher where it is present.",
    "not_worth_hiding": _NOT_HIDDEN + "it wasn't shown to track its name on the training rows.",
    "cropped_out": _NOT_HIDDEN + "the model crops {area} out of too many images.",
    "depends_on_batch": _NOT_HIDDEN + "its score changes with the other images in its batch.",
    "regions_misplaced": (
        "But the regions seem to be in the wrong place: when {area} is {move}, hiding it takes away {share:.0%} of the "
        "gap of concepts that ignore it as given."
    ),
    "disc_too_small": "But the disc seems too small for the part, since a wider one takes away {lost}.",
    # A labeller's labels
    "labels_constant": "The labeller gives every image the same answer.",
    "labels_inverted": f"The labels mostly say the opposite of the truth: {_LABELS}.",
    "labels_at_chance": f"The labels are little better than chance: {_LABELS}.",
    "labels_systematic": f"The labels' errors are large and systematic, so a model will learn them: {_LABELS}.",
    "labels_imprecise": f"The labels can't be shown to be much better than chance: {_LABELS}.",
    "labels_slightly_systematic": f"The labels' errors are systematic, though not large: {_LABELS}.",
    "labels_follow_class": "The labels follow the class and not the image.",
    "labels_few": f"The labels have errors, and too few rows are known to show what those do: {_LABELS}.",
    "labels_agree": f"The labels themselves have {_LABELS}.",
    "no_projection": f"No projection could be fitted on the labels: {_LABELS}.",
    "confused_labels": _CONFUSED + " is reported {size:.0f} points {way} often when {when}.",
    "confused_scores": _CONFUSED + " scores {size:.2g} {way} when {when}.",
    # Causes
    "shifted": "Along this concept the auxiliary set differs from the task: divergence {divergence:.2f} of 2.",
    "lost_to_shift": (
        "On the auxiliary set it has AUROC {there:.2f}, so it was lost in the move to the task's images."
    ),
    "moved_by_shift": "On the auxiliary set it is {there:.2f}, so the scores moved between the two sets.",
    "reads_class": "Most of its AUROC comes from telling the classes apart.",
    "reads_concept": "Another concept explains the score better than its name does: this reads {better}.",
    "follows_concept": (
        "It reads {better}, which explains {explained:.0%} of its variance, where its name explains {by_name:.0%}."
    ),
    "too_broad": (
        "It finds the concept, but is right only {precision:.0%} of the times that it fires, as a score of something "
        "broader would be."
    ),
    "learnt_from": f"The labels that it learns from have {_LABELS}.",
    "learnt_errors": "Its score follows their errors.",
    "probe_reaches": _PROBE + ".",
    "projection": f"The activations hold more than this score uses. {_PROBE}.",
    "could_pass": "More true labels could still make it pass.",
    "backbone": (
        f"{_PROBE}, which rules out a useful gain, and more labels don't improve it. So for a linear projection the "
        "backbone is the limit."
    ),
    "undetermined": "These labels can't show what the cause is.",
    "noisy_labels": (
        _NOISY + ": a perfect score would have an AUROC of about {ceiling:.2f} against them, and this one might pass "
        "on clean labels."
    ),
    "noisy_exceptions": (
        _NOISY + ". About {count:.0f} of them are probably wrong, and those could be the images on which it seems to "
        "read the class or another concept."
    ),
    "suspected_errors": (
        "But the true labels come from one rater, and slips in {rate:.0%} of that rater's labels would explain it: a "
        "perfect score would then have an AUROC of about {ceiling:.2f}."
    ),
    # Remedies
    "remedy_gains": "On rows that it didn't see, {remedy} raises {measure} by {gain}.",
    "remedy_costs": "It lowers the overall AUROC by {lost:.2f}.",
    "no_gain": "No net gain could be shown from {remedy}: the best changed {measure} by {gain}.",
    "trial_cost": "It cost {lost:.2f} of the overall AUROC.",
}
_REMEDIES = {
    "threshold": "a new threshold",
    "refit": "a refit on your true labels",
    "labeller": "a repair with the labeller and your true labels",
    "new_site": "a refit on these images' true labels",
    "balance": "a balanced refit",
}
_MEASURES = {"auroc": "AUROC", "auroc_apart": "stratified AUROC"}


def _share_lost(shares: Sequence[Estimate]) -> str:
    """Word the shares of a gap that were lost under a plain fill and, if there is a second, after a swap."""
    plain, *swapped = (
        "an unknown share" if np.isnan(share.value) else "{:z.0%} (95% interval {:z.0%} to {:z.0%})".format(*share)
        for share in shares
    )
    return f"{plain} of its gap" + "".join(f", or {share} if it is swapped for another image's" for share in swapped)


def _phrases(reason: Reason) -> dict[str, str]:
    """Return the parts of a sentence that depend on the reason's values."""
    values, phrases = reason.values, {}
    if reason.kind in ("hiding_costs", "disc_too_small"):
        phrases["lost"] = _share_lost(values["lost"])
    if "twins" in values:
        phrases["twins"] = " or ".join(f"'{twin}'" for twin in values["twins"])
    if "is_opposed" in values:
        phrases["better"] = f"{'the absence of ' * values['is_opposed']}'{values['rival']}'"
    if "remedies" in values:
        phrases["remedy"] = " and ".join(_REMEDIES[name] for name in values["remedies"])
        phrases["measure"] = _MEASURES.get(values["measure"], values["measure"].replace("_", " "))
    if "other" in values:
        ways = ("less", "more") if reason.kind == "confused_labels" else ("lower", "higher")
        phrases["way"] = ways[bool(values["is_raised"])]
        phrases["when"] = ("the class is '{}'" if values["is_class"] else "'{}' is present").format(values["other"])
    return phrases


def said(reasons: Sequence[Reason], subject: str = "Its score") -> str:
    return " ".join(
        REASONS[reason.kind].format_map({"subject": subject, **reason.values, **_phrases(reason)}) for reason in reasons
    )


def in_words(verdict: Verdict) -> str:
    if verdict.is_of_projection:
        return said(verdict.reasons, "The score of a projection trained on these labels")
    return said(verdict.reasons)
