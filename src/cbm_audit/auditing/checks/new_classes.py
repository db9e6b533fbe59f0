"""Telling a concept from a class that fixes it: it carries over to classes that no fit saw, or reads its own region.

New classes must give the AUROC and average precision of a pass, and a lower limit above `bad_auroc` with classes as the
observations. A refit agrees with a score if their ranks within classes correlate at 0.3. A test class is new only if
the input seems to list every training class: it has 50 training rows of ten classes, at most 2% of them alone in
theirs, and 98% of the rows in the model's record.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import ACTIVATIONS, SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import cross_fitted_scores, probe_scores
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.arrays import known_mean, padded
from cbm_audit.core.groups import effective_groups, group_numbers, merge_groups
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.stats.agreement import auroc, auroc_with_interval, sides
from cbm_audit.stats.intervals import Estimate, estimates
from cbm_audit.stats.precision import average_precision
from cbm_audit.stats.single_index import share_off_projection

_MIN_AGREEMENT = 0.3  # the rank correlation within classes of a score and its refit
_OFF_PROJECTION = 0.02
_MOST_MISSING = 0.02  # the share of training rows, or of their classes, that the input may lack
_ROWS, _ROWS_PER_FEATURE = 3000, 2

Outcome = Literal[
    "",
    "test_classes",
    "refit",
    "region",
    "no_classes",
    "few_classes",
    "no_activations",
    "falls_short",
    "disagrees",
    "not_linear",
]


@dataclass(frozen=True)
class ProbeOnNewClasses:
    auroc_probe_new_classes: Estimate


@dataclass(frozen=True)
class NewClasses:
    outcome: Outcome = field(default="", metadata=INTERNAL)  # empty where it wasn't needed
    auroc: Estimate = field(default_factory=Estimate, metadata=INTERNAL)  # on the new classes

    @property
    def is_shown(self) -> bool:
        return self.outcome in ("test_classes", "refit", "region")


def _whole_classes(case: Case) -> np.ndarray:
    """Return (N,) groups that keep every class and every group whole."""
    return merge_groups(group_numbers(np.where(case.classes < 0, np.nan, case.classes)), case.samples.groups)


def _labels(case: Case) -> np.ndarray:
    """Return the (N, K) labels of rows with a class. Where labels are class-level, a few stand for a whole class."""
    labels = np.where(case.classes[:, None] >= 0, case.truth.table, np.nan)
    if case.class_weight < 1:
        return labels
    usual = pd.DataFrame(labels).groupby(case.classes).transform("mean").round().to_numpy(np.float32)
    return np.where(np.isnan(labels), usual, labels)


def _refits(case: Case) -> np.ndarray:
    """Return (N, K) scores of probes that never saw their row's class."""
    return cross_fitted_scores(case, case.once(_labels), case.once(_whole_classes))


def _training_rows(case: Case) -> np.ndarray | None:
    """Return the (N,) mask of the rows that trained the model, or None if the input seems to hold only some of them."""
    samples, model = case.samples, case.evidence.model
    seen = samples.is_train & samples.has_split
    if model and case.is_fitted is not None:
        recorded = max(record.for_concepts.any(axis=1).sum() for record in model.fitted)
        if case.is_fitted.sum() < (1 - _MOST_MISSING) * recorded:
            return None
        seen = seen | case.is_fitted
    sizes = np.unique(case.classes[seen], return_counts=True)[1]
    # The share of rows that are alone in their class estimates that of the classes not listed (Good, 1953).
    lists_all = seen.sum() >= case.rules.min_truth and (sizes == 1).sum() <= _MOST_MISSING * seen.sum()
    return seen if lists_all and len(sizes) >= 2 * case.rules.min_per_side else None


def _of_unseen_class(case: Case) -> np.ndarray:
    """Return the (N,) mask of the rows whose class is known to have had no part in the model's fit."""
    samples, model, seen = case.samples, case.evidence.model, _training_rows(case)
    is_partial = len(samples) < len(case.evidence.population)
    if seen is None or is_partial or case.classes_are_inferred or (samples.codes[seen] < 0).any():
        return np.zeros(len(samples), dtype=bool)
    of_head = set(map(name_key, model.class_names or ())) if model else set()
    known = [code for code, name in enumerate(samples.class_names) if name_key(name) in of_head]
    return ~np.isin(case.classes, [-1, *known, *np.unique(case.classes[seen])])


def _measured(case: Case, scores: np.ndarray) -> list[tuple[bool, bool, Estimate]]:
    """Return for (N, K) scores whether enough classes judge each, whether it tracks its name, and its AUROC."""
    rows, rules = np.flatnonzero(case.samples.is_test), case.rules
    classes = case.once(_whole_classes)[rows]
    labels = np.where(case.judges, case.once(_labels), np.nan)[rows]
    weights = np.ones(labels.shape)
    if case.class_weight < 1:
        weights[np.searchsorted(rows, case.held_out.truth.rows)] = case.held_out.truth.weights
    present, absent = sides(scores[rows], labels)
    areas = estimates(auroc_with_interval(scores[rows], labels, classes, weights))
    precisions = average_precision(scores[rows], labels, weights=weights)[0]
    found = []
    for concept, area in enumerate(areas):
        has_classes = (
            min(effective_groups(classes, side[:, concept]) for side in (present, absent)) >= rules.min_per_side
        )
        is_good = area.value >= rules.good_auroc and precisions[concept] >= rules.good_average_precision
        found.append((has_classes, bool(has_classes and is_good and area.low >= rules.bad_auroc), area))
    return found


def _agreement(case: Case, concept: int) -> float:
    rows = case.held_out.truth.rows
    pair = pd.DataFrame({"own": case.held_out.scores[:, concept], "refit": case.once(_refits)[rows, concept]})
    pair = pair[pair.notna().all(axis=1)]
    by_class = pair.groupby(case.classes[rows][pair.index])
    centred = by_class.rank() - (by_class.transform("count") + 1) / 2
    return float(np.nan_to_num(centred.corr().iloc[0, 1]))


def _are_projections(case: Case, concepts: list[int]) -> np.ndarray:
    """A linear refit is the model's own method only if its scores are projections of the activations."""
    model = case.evidence.model
    if not concepts or (model.directions is not None if model else case.is_cross_validated):
        return np.ones(len(concepts), dtype=bool)
    usable = np.flatnonzero((case.classes >= 0) & case.evidence.scores.is_known)
    rows = at_most(usable, max(_ROWS, _ROWS_PER_FEATURE * case.samples.width), generator("projections", case.seed))
    values = case.samples.read(rows)
    scores = model.project(values) if model else case.evidence.scores.values[rows]
    return share_off_projection(values, scores[:, concepts], case.classes[rows]) <= _OFF_PROJECTION


def _by_refit(case: Case, concepts: list[int]) -> dict[int, NewClasses]:
    """The refit must track the concept on classes that it never saw, and be the same kind of score as the model's."""
    measured = _measured(case, case.once(_refits))
    tracking = [concept for concept in concepts if measured[concept][1]]
    outcomes: dict[int, Outcome] = dict.fromkeys(concepts, "falls_short")
    for concept, is_projection in zip(tracking, _are_projections(case, tracking), strict=True):
        agrees = is_projection and _agreement(case, concept) >= _MIN_AGREEMENT
        outcomes[concept] = "refit" if agrees else "disagrees" if is_projection else "not_linear"
    return {concept: NewClasses(outcome, measured[concept][2]) for concept, outcome in outcomes.items()}


def _run(case: Case) -> CheckResult[NewClasses]:
    pairs = zip(case.result(MODEL_CONCEPTS).rows, case.result(RIVALS).rows, strict=True)
    needed = [
        k for k, (own, rival) in enumerate(pairs) if rival.is_class_open and own.auroc.value >= case.rules.good_auroc
    ]
    rows = [NewClasses()] * len(case.concepts)
    if not needed:
        return CheckResult(rows)
    scores, to_refit = padded(case.evidence.scores.values, len(case.concepts)), []
    on_all = _measured(case, scores)
    on_unseen = _measured(case, np.where(_of_unseen_class(case)[:, None], scores, np.nan))
    for concept in needed:
        if concept in case.read_their_region:
            rows[concept] = NewClasses("region")
        elif case.classes_are_predicted:
            rows[concept] = NewClasses("no_classes")
        elif on_unseen[concept][1]:
            rows[concept] = NewClasses("test_classes", on_unseen[concept][2])
        elif not on_all[concept][0]:
            rows[concept] = NewClasses("few_classes")
        elif not case.has(ACTIVATIONS):
            rows[concept] = NewClasses("no_activations")
        else:
            to_refit.append(concept)
    refitted = _by_refit(case, to_refit) if to_refit else {}
    return CheckResult([refitted.get(concept, row) for concept, row in enumerate(rows)])


def _probe(case: Case) -> CheckResult[ProbeOnNewClasses]:
    """Report the refit's AUROC where labels are those of classes, since a probe can then earn its own by the class."""
    if case.clusters is case.samples.groups or not case.has(ACTIVATIONS):
        return CheckResult()
    truth = case.truth
    classes = case.once(_whole_classes)[truth.rows]
    on_new = auroc_with_interval(case.once(_refits)[truth.rows], truth.labels, classes, truth.weights)
    on_known = auroc(case.once(probe_scores)[truth.rows], truth.labels, truth.weights)
    sentence = (
        f"A probe on the true labels has a mean AUROC of {known_mean(on_known):.2f} on the classes that it was "
        f"trained on, and of {known_mean(on_new[0]):.2f} on classes held out of its training."
    )
    return CheckResult(list(map(ProbeOnNewClasses, estimates(on_new))), sentences=[sentence])


NEW_CLASSES = Check("new_classes", (SCORES, TRUTH), _run)
PROBE_ON_NEW_CLASSES = Check("probe_on_new_classes", (), _probe)
