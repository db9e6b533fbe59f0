"""`repair` and `repair_shift`, as users and the command call them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from cbm_audit.auditing.thresholds import with_thresholds
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.load import load
from cbm_audit.evidence.ordering import arranged
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.readers import as_activations
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies.refitter import labels_to_fit
from cbm_audit.repairs.evaluation import losses
from cbm_audit.repairs.labels import Options, repair_concepts
from cbm_audit.repairs.shift import repair_thresholds


def cautions(evidence: Evidence, options: Options) -> list[str]:
    """Return a warning for each thing that could make the repair look better than it is."""
    truth, found = labels_to_fit(evidence, all_labels=options.all_labels), list(evidence.notes)
    samples = evidence.samples
    can_tell = samples.has_split and samples.is_test[evidence.truth.rows].any() and not options.all_labels
    if evidence.model and not evidence.model.fitted and truth.is_uniform and not can_tell:
        found.append(
            "The model has no record of its training rows. If it learnt from these true labels, give a split with "
            "labelled test rows, or leave the model out, since its scores on those rows would mislead the repair."
        )
    return found


def repair(
    activations: Any,
    surrogate: Any = None,
    truth: Any = None,
    *,
    classes: Any = None,
    split: Any = None,
    seed: int = 0,
    groups: Any = None,
    model: Any = None,
    scores: Any = None,
    concepts: Sequence[str] = (),
    balance_within: str | None = None,
    only_thresholds: bool = False,
    all_labels: bool = False,
    best_remedies: bool = False,
    thresholds: Any = None,
    rules: Mapping[str, float] | None = None,
    label_error: float = 0,
    **reading: Any,
) -> ConceptModel:
    """Fit a linear projection on true labels, with the help of a labeller, a model, both or neither.

    A concept of the result is present where its score is above 0. It has a head if `classes` is given or the model has
    one. Its `.evaluation` compares it with the model, or else with a projection trained on the surrogate alone, on rows
    whose labels the repair never saw. Any loss is also a warning.

    Args:
        truth: true labels for some rows, by one rater or several, or a review's folder.
        split: only training rows are fitted on, unless `all_labels` is true.
        groups: each row's patient, scene or other cluster.
        scores: a model's concept scores, in the place of `model`. They serve only as the comparison.
        concepts: change only these.
        balance_within: "class", "top-scores" or a concept's name. Present and absent then weigh the same within each
            class, among the model's highest scores, or for each value of that concept.
        only_thresholds: keep the model's directions and logits.
        best_remedies: give each concept the remedy that an audit of the same inputs advises, and leave the others.
        thresholds: the model's, as for `audit`, which also describes `rules` and `reading`.
        label_error: the share of the true labels that are wrong, for the verdicts. Several raters show it themselves.
    """
    named = (concepts,) if isinstance(concepts, str) else tuple(concepts)
    limits = VerdictRules.of(rules, label_error=label_error)
    options = Options(named, balance_within, only_thresholds, all_labels, best_remedies, limits)
    sources = Sources(
        activations, scores, model, surrogate, truth, classes=classes, split=split, groups=groups, reading=reading
    )
    evidence = arranged(with_thresholds(load(sources.require("truth"), "labeller"), thresholds))
    repaired = repair_concepts(evidence, seed, options)
    assert repaired.evaluation is not None
    for warning in [*cautions(evidence, options), *losses(repaired.evaluation)]:
        warnings.warn(warning, stacklevel=2)
    return repaired


def repair_shift(
    model: Any,
    auxiliary: Any,
    target: Any,
    *,
    auxiliary_labels: Any = None,
    truth: Any = None,
    seed: int = 0,
    groups: Any = None,
    auxiliary_groups: Any = None,
    split: Any = None,
    **reading: Any,
) -> ConceptModel:
    """Move the thresholds of a model that was learnt on `auxiliary` to fit the unlabelled `target` activations.

    In the result a concept is present where its score is above 0, and the logits are as before.

    Args:
        truth: true labels for some target rows, or a review's folder. Only `.evaluation` uses them, and without them
            no gain can be shown.
        groups: each target row's patient or other cluster. `auxiliary_groups` is the same for the auxiliary set.
        split: the target's training rows are fitted on, and its test rows evaluate the repair.
        reading: how to read tables, as for `audit`.
    """
    sources = Sources(
        target if isinstance(target, str | os.PathLike) else as_activations(target, "target"),  # errors name it so
        model=model,
        truth=truth,
        split=split,
        groups=groups,
        auxiliary=auxiliary,
        auxiliary_labels=auxiliary_labels,
        auxiliary_groups=auxiliary_groups,
        reading=reading,
    )
    evidence = arranged(load(sources.require("model", "auxiliary"), "labeller"))
    for note in evidence.notes:
        warnings.warn(note, stacklevel=2)
    return repair_thresholds(evidence, seed)
