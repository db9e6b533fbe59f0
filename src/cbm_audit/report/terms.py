"""Plain labels for an audit's cause codes and columns. The codes themselves never change."""

THE_CLASS = "(class)"  # in a table that has a row for each concept too
CAUSES = {
    "few_labels": "Too few true labels",
    "undetermined": "Cause unknown",
    "no_signal": "Unrelated to its name",
    "inverted": "Points the wrong way",
    "too_broad": "Broader than its name",
    "reads_class": "Reads the class",
    "reads_concept": "Reads another concept",
    "reads_elsewhere": "Looks elsewhere in the image",
    "hiding_setup": "Hiding test misled by its inputs",
    "fails_at_site": "Fails at a site",
    "inseparable": "Inseparable; no fault found",
    "noisy_labels": "Noisy true labels",
    "backbone": "Missing from the backbone",
    "projection": "Poorly fitted",
    "labels": "Learnt from wrong labels",
    "shift": "Learnt on different images",
    "threshold": "Wrong threshold",
}
# What a pass needs, with each one's heading and meaning.
REQUIREMENTS = {
    "held_out": (
        "Held out",
        "The judging rows are a random sample that the model wasn't fitted on, nor on their copies.",
    ),
    "tracks_name": ("Tracks its name", "The score tells images with the concept from those without, and precisely."),
    "separable": (
        "Separable",
        "It still does with the class or another concept held fixed, or on classes that no fit saw.",
    ),
    "right_place": ("In the right place", "Hiding parts of the image shows that no other area carries the score."),
}
# The columns that a page shows, with their heading and meaning. concepts.csv has the rest.
COLUMNS = {
    "n_model_truth": ("Rows", "Labelled rows on which the model was measured."),
    "auroc": (
        "AUROC",
        "The chance that an image with the concept scores higher than one without. 0.5 is chance. For grades and "
        "measurements it is the concordance: the chance that the higher of two images scores higher.",
    ),
    "average_precision": ("Average precision", "How often the concept is present among the top scores."),
    "precision": ("Precision", "How often the concept is present when the score fires."),
    "missed": ("Missed", "The share of the images with the concept on which the score doesn't fire."),
    "balanced_accuracy": ("Balanced accuracy", "The mean of sensitivity and specificity at the score's threshold."),
    "worst_site": ("Worst site", "The site or subgroup with the lowest AUROC, of those with enough labels."),
    "auroc_worst_site": ("AUROC there", "At the worst site. Since that was picked as the lowest, it errs low."),
    "calibration_error": (
        "Calibration error",
        "The mean gap between the probability that is given and the share that is present, over ten equal ranges.",
    ),
    "calibration_error_by_chance": ("By chance", "The calibration error of perfect probabilities, on as many rows."),
    "value_of": ("Value of", "The categorical concept that this is one value of."),
    "rival": ("Rival", "The class or other concept that best explains the score: its likeliest confounder."),
    "auroc_apart": ("Stratified AUROC", "AUROC with the rival held fixed. Near 0.5, the score reads the rival."),
    "inseparable_from": ("Inseparable from", "What these rows can't tell the concept from."),
    "auroc_auxiliary": ("Auxiliary AUROC", "AUROC on the set that the concept was learnt on."),
    "auroc_probe": ("Probe AUROC", "Of a linear probe that is trained on true labels, on held-out rows."),
    "auroc_probe_new_classes": ("Probe AUROC on new classes", "The same, on classes that the probe never saw."),
    "remedy": ("Remedy", "One that was tried on held-out rows, and helped."),
    "remedy_gain": ("Gain", "Of the best remedy that was tried. It counts if its interval is above 0."),
    "remedy_measure": ("Gain in", "The measure that the gain is in."),
    "n_raters": ("Raters", "How many raters labelled the concept."),
    "kappa": ("Kappa", "Fleiss' kappa between the raters: 0 is chance, and 1 full agreement."),
    "auroc_raters": ("Raters' AUROC", "What the raters reach against each other."),
    "region": ("Region", "The part of the image that the concept is about."),
    "share_lost": (
        "Share lost",
        "How much of the score's gap between present and absent is lost by hiding the region.",
    ),
    "share_lost_elsewhere": ("Share lost elsewhere", "The same for the costliest other area."),
    "relies_on": ("Relies on", "Another area that the score clearly rests on."),
    "cosine": ("Cosine", "To a direction that is fitted on true labels. Near 0 is no proof of unfaithfulness."),
    "score_correlation": ("Score correlation", "With the scores of a direction that is fitted on true labels."),
    "reliance": ("Reliance", "The concept's share of what the head, the classifier on top of the concepts, reads."),
    "harm": ("Harm", "Unfaithfulness times the head's reliance on the concept."),
    "classes_affected": ("Classes affected", "Those that rely on the concept most."),
    "duplicate_of": ("Near duplicate of", "A concept with nearly the same score."),
    "mirrors_class": ("Mirrors class", "The score is high for this class and little else."),
    "dead": ("Dead", "The score never changes, or never crosses its threshold."),
    "n_label_truth": ("Labels checked", "Rows with both a labeller's label and a true one."),
    "agreement": ("Label agreement", "The labeller's balanced accuracy, or the AUROC of its scores. 0.5 is chance."),
    "projection_auroc": ("Projection AUROC", "Of a projection that is trained on the labeller's labels."),
    "miss_rate": ("Misses", "The share of true positives that the labeller misses."),
    "false_alarm_rate": ("False alarms", "The share of true negatives that the labeller reports."),
    "effect": ("Effect", "How strongly the label errors correlate with the activations, corrected for chance."),
    "systematic": ("Systematic", "The label errors depend on the activations, by a Holm-corrected permutation test."),
    "follows_class": ("Follows class", "The labels follow the class and not the image."),
    "divergence": ("Divergence", "Of the auxiliary set from the task along this concept's score, from 0 to 2."),
    "shift_risk": ("Shift risk", "How far the scores moved from the auxiliary set's. It needs no task labels."),
    "ctl": ("CTL", "Concepts-task leakage: what the score says about the class beyond its concept."),
    "icl": ("ICL", "Interconcept leakage: what it says about other concepts beyond its own."),
}
# The words for the codes that some columns hold.
VALUES = {
    "remedy": {
        "threshold": "a new threshold",
        "refit": "a refit on true labels",
        "labeller": "a refit on the labeller's and true labels",
        "new_site": "a refit on these images",
        "balance": "a balanced refit",
        "parts": "a refit on its region",
    },
    "remedy_measure": {name: heading for name, (heading, _) in COLUMNS.items()},
}


def cause_label(code: str | None) -> str:
    if not code:
        return ""
    return CAUSES.get(code, code.replace("_", " ").capitalize())
