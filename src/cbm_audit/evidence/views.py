"""The same evidence, seen through other concepts, a model or a labeller, or on fewer rows."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import with_their_groups
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.thresholds import ThresholdRule
from cbm_audit.data.given import Activations, Labels
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.data.scores import EveryRow, Scores, Surrogate
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.inputs.joins import select_concepts
from cbm_audit.models.concept_model import ConceptModel, ProjectedRows


def aligned(values: np.ndarray, names: list[str], wanted: list[str]) -> np.ndarray:
    """An array whose last axis follows `names`, rearranged to follow `wanted`, with NaN for those that it lacks."""
    selected = select_concepts(Labels(np.atleast_2d(values), names=names), wanted)
    return selected.reshape((*values.shape[:-1], len(wanted)))


def truth_of(evidence: Evidence, concepts: list[str]) -> np.ndarray:
    """Return the true labels of the given concepts, a column each."""
    return aligned(evidence.truth.table, evidence.concepts, concepts)


def with_truth(evidence: Evidence, table: np.ndarray) -> Evidence:
    """With these (N, K) labels as its truth."""
    return replace(evidence, truth=LabelSample.of_table(table))


def for_concepts(evidence: Evidence, concepts: list[str]) -> Evidence:
    """The same rows, seen through these concepts, and without any model. The truth must be a table."""
    surrogate, names = evidence.surrogate, evidence.concepts
    if surrogate:
        scores, thresholds = (aligned(part, names, concepts) for part in (surrogate.scores, surrogate.thresholds))
        surrogate = replace(
            surrogate, scores=scores, thresholds=thresholds, source=surrogate.source if concepts == names else None
        )
    truth = LabelSample.of_table(truth_of(evidence, concepts))
    if evidence.truth.grades is not None:
        grades = np.where(evidence.truth.is_graded, evidence.truth.graded_table, np.nan)
        truth = replace(truth, grades=aligned(grades[truth.rows], names, concepts))
    return Evidence.of(
        evidence.samples,
        concepts,
        population=evidence.population,
        truth=truth,
        categorical=evidence.categorical,
        class_table=aligned(evidence.class_table, names, concepts),
        surrogate=surrogate,
        auxiliary=evidence.auxiliary and for_concepts(evidence.auxiliary, concepts),
        has_copies_grouped=evidence.has_copies_grouped,
        notes=evidence.notes,
    )


def scores_of(model: ConceptModel, evidence: Evidence) -> Scores:
    source = ProjectedRows(model, evidence.population.activations.values)
    return Scores(source, model.concept_scores(evidence.samples.activations), model.concept_names, model.thresholds)


def with_model(evidence: Evidence, model: ConceptModel) -> Evidence:
    """Seen through the model's concepts, with its scores."""
    return replace(for_concepts(evidence, model.concept_names), model=model, scores=scores_of(model, evidence))


def thresholds_by(rule: ThresholdRule, scores: np.ndarray, evidence: Evidence) -> np.ndarray:
    """For (N, J) scores of the first J concepts. They are set on the training rows if any has a score."""
    is_train = evidence.samples.is_train
    rows = is_train if not np.isnan(scores[is_train]).all() else slice(None)
    return rule.thresholds(scores[rows], evidence.truth.table[rows, : scores.shape[1]])


def with_labeller(
    evidence: Evidence, name: str, scores: Labels, rule: ThresholdRule, source: EveryRow | None = None
) -> Evidence:
    """Seen through the labeller's concepts, with its (N, K) scores."""
    seen = for_concepts(evidence, scores.names or [])
    thresholds = thresholds_by(rule, scores.values, seen)
    return replace(seen, surrogate=Surrogate.of(name, scores.values, thresholds, str(rule), source))


def labeller_of(evidence: Evidence) -> Surrogate:
    if evidence.surrogate is None:
        raise InputError(
            f"There are no surrogate labels for {evidence.samples.name!r}. Give a labeller's labels or scores."
        )
    return evidence.surrogate


def subset(evidence: Evidence, rows: np.ndarray) -> Evidence:
    """Return the evidence with only the given rows in memory, in their order."""
    surrogate = evidence.surrogate
    return replace(
        evidence,
        samples=evidence.samples.subset(rows),
        truth=evidence.truth.subset(rows),
        scores=evidence.scores.subset(rows),
        surrogate=surrogate and replace(surrogate, scores=surrogate.scores[rows]),
    )


def with_samples(evidence: Evidence, **changes: object) -> Evidence:
    """With other fields of its samples, such as another split."""
    return replace(evidence, samples=replace(evidence.samples, **changes))  # type: ignore[arg-type]


def with_activations(evidence: Evidence, activations: Activations) -> Evidence:
    """Return the evidence with other activations, whose rows are those of its population."""
    samples = evidence.samples
    held = replace(activations, values=take_rows(activations.values, samples.positions), ids=samples.activations.ids)
    population = replace(evidence.population, activations=activations)
    return replace(evidence, samples=replace(samples, activations=held), population=population)


def training_rows(evidence: Evidence) -> Evidence:
    """Return the training rows alone, as a set without a split."""
    part = subset(evidence, np.flatnonzero(evidence.samples.is_train))
    names = part.samples.class_names if len(part.samples.class_names) > 1 else []
    samples = Samples.of(
        part.samples.name,
        part.samples.activations,
        codes=part.samples.codes,
        class_names=names,
        groups=part.samples.groups,
    )
    surrogate = part.surrogate and replace(part.surrogate, source=None)  # its rows are those of the old population
    return replace(part, samples=samples, population=samples, surrogate=surrogate)


def without_shared_groups(samples: Samples) -> tuple[Samples, list[str]]:
    """A test row isn't held out if its group also has a training row, so it stops being a test row, with a note."""
    shared = samples.is_test & with_their_groups(samples.groups, samples.is_train)
    if not samples.has_split or not shared.any():
        return samples, []
    note = (
        f"{shared.sum()} of the {samples.is_test.sum()} test rows share a group with training rows, so they were left "
        "out of every held-out measurement. Split by group to use them."
    )
    return replace(samples, is_test=samples.is_test & ~shared), [note]
