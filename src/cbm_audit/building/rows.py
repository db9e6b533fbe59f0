"""Which rows `build` may choose by, and which it keeps to report on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.given import Activations
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.ordering import arranged

_SET_ASIDE = 4  # one part in so many


def require_labels_and_classes(evidence: Evidence) -> None:
    samples, needed = evidence.samples, int(VerdictRules().min_truth)
    if not evidence.truth.is_uniform:
        raise InputError("truth: is a review, whose images were drawn by a model's score. Give a table of labels.")
    if (count := int((evidence.truth.is_labelled & samples.is_train).sum())) < needed:
        raise InputError(
            f"truth: labels {count} training rows, and no concept can pass on fewer than {needed}. Label more, with "
            "`cbm-audit sheet --for-repair`."
        )
    if len(set(samples.codes[samples.is_train]) - {-1}) < 2:
        raise InputError(
            "classes: the training rows hold fewer than two classes, so there is nothing to predict. Give classes, or "
            "a column `class` in the table of labels."
        )


def with_test_rows(evidence: Evidence, seed: int) -> Evidence:
    """Arrange the rows, and set training groups aside unless enough test rows have labels and classes."""
    evidence = arranged(evidence)
    samples, is_labelled = evidence.samples, evidence.truth.is_labelled
    is_test = samples.is_test & samples.has_split
    if min((is_test & is_labelled).sum(), (is_test & (samples.codes >= 0)).sum()) >= VerdictRules().min_truth:
        return evidence
    strata = is_labelled * 1  # and not the classes, whose shares in training would then be known to hold in testing
    is_aside = samples.is_train & (fold_numbers(strata, _SET_ASIDE, generator("set aside", seed), samples.groups) == 0)
    samples = replace(samples, is_train=samples.is_train & ~is_aside, is_test=is_test | is_aside, has_split=True)
    order = np.argsort(samples.positions)
    population = replace(
        evidence.population, is_train=samples.is_train[order], is_test=samples.is_test[order], has_split=True
    )
    note = f"{is_aside.sum():,} rows were set aside to report on, for want of test rows with labels and classes."
    return replace(evidence, samples=samples, population=population, notes=(*evidence.notes, note))


def in_the_order_of(first: Activations, other: Activations) -> Activations:
    """Return the other activations with the rows of the first: by their ids, or else as they are."""
    count = first.values.shape[0]
    if first.ids and other.ids and first.ids != other.ids:
        rows = pd.Index(other.ids).get_indexer(pd.Index(first.ids))
        if (rows < 0).any():
            missing = first.ids[int(np.argmin(rows))]
            raise InputError(f"{other.origin}: lacks {missing!r}, which {first.origin} has. Give the same images.")
        return replace(other, values=take_rows(other.values, rows), ids=first.ids)
    if other.values.shape[0] != count:
        raise InputError(
            f"{other.origin}: has {other.values.shape[0]} rows, and {first.origin} has {count}. Give the same images."
        )
    return replace(other, ids=first.ids)
