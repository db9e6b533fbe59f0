"""Next steps, in words."""

from cbm_audit.core.errors import some
from cbm_audit.data.verdict import Step

_NO_EXPLANATION = "Don't offer it as an explanation"
STEPS = {
    # For each cause, where no remedy was shown to help
    "": "Nothing is needed for images like these.",
    "few_labels": "Label more held-out images, with and without the concept.",
    "undetermined": "Give activations and true labels for a few hundred images, so that remedies can be tried.",
    "no_signal": f"{_NO_EXPLANATION}. With activations, an audit can try to fit it again.",
    "inverted": "Check that 1 means present in every table; if it does, negate the score or rename the concept.",
    "too_broad": "Look at its top images and give it a broader name. No other remedy has been shown to help.",
    "reads_class": f"{_NO_EXPLANATION}. No remedy has been shown to help on these labels.",
    "reads_concept": "Rename it after its rival. No other remedy has been shown to help on these labels.",
    "reads_elsewhere": f"{_NO_EXPLANATION} of that region. Learn it again from features that are pooled there.",
    "fails_at_site": (
        f"{_NO_EXPLANATION} at {{sites}}. Check the labels and images from there, and then fit it again with more "
        "training images from there."
    ),
    "inseparable": "Label images in which the concept differs within a class.",
    "noisy_labels": (
        "Have another rater judge the images that are labelled present or disputed, without seeing the scores. The "
        "least sure are {images}."
    ),
    "backbone": "Try another backbone or layer, or drop the concept, since a repair can't add what the features lack.",
    "projection": "Label more images to fit it on, since the activations hold more than the score uses.",
    "labels": "Correct the labeller or its prompt. No repair has been shown to help on these true labels.",
    "shift": "Label more images of the task, so that a new threshold or a refit can be shown to help.",
    "threshold": "Label more images. Its threshold is off, but no new one has been shown to be better.",
    # Remedies that were shown to help
    "remedy_threshold": "Set its threshold again on your true labels.",
    "remedy_refit": "Fit it again on your true labels.",
    "remedy_labeller": "Repair it with the labeller and your true labels.",
    "remedy_new_site": "Fit it again on the true labels of these images.",
    "remedy_balance": "Fit it again, with present and absent balanced within what it is confused with.",
    "check_coding": "First check that 1 means present in every table.",
    "spends_all_rows": "Without a split, this learns from every label, so a later audit needs new ones.",
    "label_training_rows": "Label some training rows, so that a repair can be tried without spending the test rows.",
    "set_rows_aside": (
        "Give a split that sets some labelled rows aside to train on, so that a repair can be tried and still tested."
    ),
    # Held-out rows
    "draw_at_random": "Label a random sample, and give it in the place of these labels. A review also serves.",
    "score_every_row": "Give its score for every labelled row.",
    "label_every_row": "Give the labeller's labels for every row that has a true label.",
    "give_split": (
        "Audit it on images that it wasn't fitted on, with a split that marks them as test rows. If it saw none of "
        "these, mark them all so."
    ),
    "use_new_images": "Check the split, and audit it on images that it can't have been fitted on.",
    # Separability
    "give_classes": "Its scores come in a few patterns, as a classifier's would. Audit it again with the classes.",
    "give_activations": (
        "Audit it again with the backbone's activations (--activations), so that it can be refitted with whole classes "
        "held out. The backbone itself must not have been trained on these concepts."
    ),
    "hold_out_classes": (
        "Or fit your model again without a dozen or more classes that have the concept, and as many that lack it. "
        "Audit it on all rows with their classes, and a split whose test rows are those classes."
    ),
    "give_model": "If it is a linear projection of the activations, give its unrounded logits, or the model itself.",
    "try_other_features": "Or try a backbone or layer on which the concept carries over to new classes.",
    "part_twins": "Label images in which it differs from those concepts, or merge them into one.",
    # More labels
    "label_more": "Label more images, which narrows the intervals that leave its cause open.",
    "more_classes": "Label images of more classes. True labels are alike within a class, so more of these add little.",
    "fill_blanks": "Every held-out row is in your table already, so fill in its blanks, on rows picked at random.",
    "no_training_rows": "No training row is left to label, so that takes new images, marked as training rows.",
    "new_images": "Every held-out row has labels already, so that takes new images.",
    "give_scores": "Give a model's score or a labeller's labels for it.",
    "label_a_sheet": "Label a random sample, with `cbm-audit sheet`.",
    "judge_exceptions": (
        "Have two more raters judge the images whose label is unusual for their class or for the concept in `rival`, "
        "without seeing the scores."
    ),
    "judge_disagreements": (
        "Judge again the {count:,} images on which label and score disagree, such as {images}. Mix them with as many "
        "others, hide the scores and the first labels, and correct the table. If next to none changes, say so with "
        "the rule `label_error=0.001`."
    ),
    # Reviews
    "start_review": "Judge a few of its images in a review, or give true labels.",
    "go_on": "Go on with the review.",
    "too_close": "If it asks no more, the concept is too close to the bar for a few answers.",
    "judge_both": "If it asks no more, judge both concepts on images in which they differ.",
    "another_rater": (
        "If it asks no more, have another rater open it with `--rater` and their name, and judge this concept's grids "
        "again."
    ),
    "ask_someone": "Ask someone who can judge it, or drop it if it can't be seen in these images.",
    "remove_concept": "Remove it from the concept list, or replace it with something that can be seen.",
    # Where it looks
    "needs_for_parts": (
        "`cbm-audit repair-parts` does so, given a torch backbone and regions for about 50 training images. "
        "`cbm-audit review --part NAME --for-repair` lets you click them."
    ),
    "earlier_layer": f"{_NO_EXPLANATION} of that region. Try `part_layer` with an earlier layer.",
    "hide_in_more": "Give true labels and regions for more held-out images, and raise --max-images to use them.",
    "look_at_hidden": (
        "Look at its hidden images in the report. If the part reaches past its region, draw the region larger. "
        "Otherwise only real images that differ in that region alone can settle it."
    ),
    "give_region": "If the concept really lies there, say so with a region. Otherwise look for a frame or a tint.",
    "crop_less": "Give the model whole images, or drop the concept, since the model never sees its region.",
    "score_alone": (
        "Make each score depend on its own image alone: call .eval() on a torch module, and don't standardise scores "
        "within a batch."
    ),
    "give_region_units": (
        "Give the regions' unit with --region-units: percent, or the size of the images that were marked, such as "
        "512x512."
    ),
    "turn_regions": (
        "Correct the regions: x runs to the right and y down, from the top left of the image as a viewer shows it."
    ),
    "widen_disc": "Give a box or mask for the part, or run it again with --point-radius {radius:g}.",
    "remove_mark": f"{_NO_EXPLANATION}. Look for a mark, a frame or a caption there, and fit it again without that.",
    # Concepts that `build` left out
    "passes_with": "It passes on the features '{features}', but those keep fewer concepts or rank them less well.",
    "label_exceptions": "Label more training images in which it differs from its class, and from concepts like it.",
    "label_to_be_sure": "Label more training images, with and without it, since these are too few to be sure.",
    "label_to_learn": "Label more training images, since its score is still improving with them.",
    "other_backbone": "Try a stronger backbone, or check its labels, since more of them have stopped helping.",
    # Names of units
    "drop_name": "Don't present the unit under this name. Its top images may show a better one.",
    "narrow_name": "Look at its top images, and give it a narrower name.",
}


def in_words(step: Step) -> str:
    values = {**step.values, "images": some(step.values.get("images", ()))}
    return " ".join(STEPS[kind].format_map(values) for kind in step.kinds)
