"""The field's terms. Each page defines those that it uses, and docs/glossary.md has them all."""

import re

GLOSSARY = {
    "Activations": "The backbone's outputs for an image, also called features.",
    "AUROC": "The chance that an image with the concept scores higher than one without. 0.5 is chance.",
    "Auxiliary set": "Images that concepts were learnt on, if those aren't the task's own.",
    "Average precision": "How often the concept is present among the top scores.",
    "Backbone": "The frozen vision network that is explained.",
    "Balanced accuracy": "The mean of sensitivity and specificity. 0.5 is chance.",
    "Bottleneck": "A concept bottleneck model (CBM) turns activations into concept scores, and classifies from those.",
    "Divergence": "How well a linear classifier tells two sets of images apart, from 0 (not at all) to 2 (perfectly).",
    "Head": "The classifier on top of the concept scores.",
    "Inseparable": "These images can't tell the concept from the class or from another concept. It need not be faulty.",
    "Interval": "A 95% interval holds the true value in 95 of 100 samples of this size.",
    "Intervention": "Replacing a predicted concept by its true value, to see what the head then does.",
    "Judging rows": "The labelled images that a verdict rests on. The model must not have been fitted on them.",
    "Labeller": "A model that guesses concept labels. Its output is also called surrogate labels.",
    "LF-CBM": "Label-free CBM. A concept's score is fitted to follow a labeller's scores.",
    "Logit": "A class's score before the softmax turns it into a probability.",
    "Oracle head": "A head that takes each concept at its name: it adds up the scores of those that a class has.",
    "PCBM": "Post-hoc CBM. A concept is a direction that separates examples with it from those without, or its name's "
    "text embedding.",
    "Precision": "How often the concept is present when its score is above the threshold.",
    "Probe": "A linear model that is trained on true labels, to show what the activations hold.",
    "Random directions": "Scores without any meaning. Enough of them classify as well as real concepts do.",
    "Reliance": "A concept's share of what the head reads.",
    "Repair": "Fitting a concept or its threshold again, with true labels.",
    "Rival": "The class or other concept that best explains a score: its likeliest confounder.",
    "Sensitivity": "The share of the images with a concept or class that are found.",
    "Specificity": "The share of the images without a concept or class that are rejected.",
    "Threshold": "The score above which a concept counts as present.",
    "True label": "Whether an image really has a concept, as a person judged it.",
    "Unit": "One output of a network or a sparse autoencoder, which has no name of its own.",
    "VLG-CBM": "Vision-language-guided CBM. A concept's score is fitted to a labeller's yes or no.",
}


def _used_in(text: str) -> set[str]:
    lower = text.lower()
    return {term for term in GLOSSARY if re.search(rf"\b{re.escape(term.lower())}s?\b", lower)}


def undefined_on(page: str) -> dict[str, str]:
    """Return the terms that the HTML uses and doesn't define, and those that their definitions use."""
    needed = _used_in(re.sub(r"<[^>]*>", " ", page))
    while more := _used_in(" ".join(GLOSSARY[term] for term in needed)) - needed:
        needed |= more
    return {term: meaning for term, meaning in GLOSSARY.items() if term in needed and f"<dt>{term}:" not in page}
