"""Everything that the user gave, read and joined."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.types import Activations, Labels, name_key
from cbm_audit.importers import as_model
from cbm_audit.io import inputs
from cbm_audit.io.joins import RowJoin, concept_list, select_concepts
from cbm_audit.methods.concept_model import ConceptModel


@dataclass
class Evidence:
    """Label arrays are (N, K), in the order of the activations and of `concepts`. What wasn't given is None."""

    activations: Activations
    ids: list[str] | None
    concepts: list[str]
    surrogate: np.ndarray | None = None
    truth: np.ndarray | None = None
    codes: np.ndarray | None = None  # each row's class; -1 is unknown
    class_names: list[str] = field(default_factory=list)
    class_table: np.ndarray | None = None  # (C, K)
    split: np.ndarray | None = None
    model: ConceptModel | None = None  # its concepts come first in `concepts`
    auxiliary: Activations | None = None
    auxiliary_labels: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)

    def rows_in(self, part: str) -> np.ndarray:
        """A mask of the "train" or "test" rows. Without a split, all rows."""
        return np.ones(self.activations.values.shape[0], dtype=bool) if self.split is None else self.split == part

    def widen(self, of_model: np.ndarray) -> np.ndarray:
        """From the model's concepts (the last axis) to all concepts, with NaN for those it lacks."""
        wide = np.full((*of_model.shape[:-1], len(self.concepts)), np.nan)
        wide[..., : of_model.shape[-1]] = of_model
        return wide


def _model_names(model: ConceptModel, others: list[Labels]) -> list[str] | None:
    """None if its names only count the concepts, as those of PCBM's CUB bank do, and no other input uses them."""
    names = model.concept_names
    counts = names in ([str(i) for i in range(len(names))], [f"concept_{i}" for i in range(len(names))])
    if len(set(map(name_key, names))) < len(names):
        repeated = [name for i, name in enumerate(names) if name_key(name) in map(name_key, names[:i])]
        raise InputError(f"{model.origin}: the concept {some(repeated)} is listed twice. Give each its own name.")
    named = [labels.names for labels in others if labels.names]
    return None if counts and named and not any(set(names) & set(map(name_key, other)) for other in named) else names


def _class_table(table: Labels, evidence: Evidence) -> np.ndarray:
    """The rows of the classes that occur, in their order, and then the others, which the oracle may also predict."""
    values, classes = select_concepts(table, evidence.concepts), evidence.class_names
    names = table.ids or [str(row) for row in range(len(values))]
    if table.ids is None and not set(classes) <= set(names):
        own = evidence.model.class_names if evidence.model else None
        names = own if own and set(map(name_key, classes)) <= set(map(name_key, own)) else classes
        evidence.notes.append(f"{table.origin} names no classes: its rows were taken to be {some(names)}.")
    row_of = {name_key(name): row for row, name in enumerate(names)}
    missing = [name for name in classes if name_key(name) not in row_of]
    if missing or len(names) != len(values):
        cause = f"no row for the class {some(missing)}" if missing else f"{len(values)} rows for {len(names)} classes"
        raise InputError(f"{table.origin}: has {cause}. Name each row in a 'class' column.")
    first = [row_of.pop(name_key(name)) for name in classes]
    return values[first + list(row_of.values())]


def check_same_features(first: Activations, second: Activations) -> None:
    if first.features and second.features and first.features != second.features:
        raise InputError(
            f"{first.origin} and {second.origin} name or order their columns differently. Make them the same."
        )
    widths = first.values.shape[1], second.values.shape[1]
    if widths[0] != widths[1] or (first.space and second.space and first.space != second.space):
        raise InputError(
            f"{first.origin} ({widths[0]} features) and {second.origin} ({widths[1]}) come from different backbones, "
            "layers or poolings. Extract both the same way."
        )


def _match_categories(surrogate: Labels, truth: Labels, notes: list[str]) -> None:
    """A value that one table never uses is absent there, unless each has values of its own: that may be spelling."""
    for column in surrogate.categorical.keys() & truth.categorical.keys():
        ours, theirs = (
            {key for key in map(name_key, t.names or []) if key.startswith(f"{column}=")} for t in (surrogate, truth)
        )
        if ours - theirs and theirs - ours:
            notes.append(
                f"{surrogate.origin} has {some(sorted(ours - theirs))} and {truth.origin} has "
                f"{some(sorted(theirs - ours))}. "
                "These weren't compared; if they mean the same, spell them alike."
            )
            del surrogate.categorical[column], truth.categorical[column]


def gather(activations: Any, **given: Any) -> Evidence:
    """Takes the keywords of `audit` that are data; each may be None."""

    def read(role: str, reader: Any, *arguments: Any, **options: Any) -> Any:
        return None if given.get(role) is None else reader(given[role], *arguments, **options)

    values, model = inputs.as_activations(activations), read("model", as_model)
    auxiliary = read("auxiliary", inputs.as_activations, "auxiliary")
    truth = read("truth", inputs.as_labels, "truth", binary=True)
    names = model.concept_names if model else truth.names if truth else None
    surrogate = read("surrogate", inputs.as_labels, "surrogate", concepts=names)
    auxiliary_labels = read("auxiliary_labels", inputs.as_labels, "auxiliary_labels", binary=True)
    classes = read("classes", inputs.as_classes)
    split = read("split", inputs.as_split)
    table = read("class_concepts", inputs.as_class_concepts)
    if auxiliary_labels and not auxiliary:
        raise InputError(
            f"{auxiliary_labels.origin} labels an auxiliary set, but none was given. Give its activations too."
        )
    if model:
        model.check_fits(values)
    if auxiliary:
        check_same_features(values, auxiliary)

    tables = [labels for labels in (surrogate, truth, auxiliary_labels, table) if labels]
    sources = [(labels.origin, labels.names, labels.values.shape[1]) for labels in tables]
    model_names = _model_names(model, tables) if model else None
    if model:
        sources.insert(0, (model.origin, model_names, len(model.concept_names)))
    concepts = concept_list(sources)

    join = RowJoin.of(values, [surrogate, truth, classes, split])
    evidence = Evidence(values, join.ids, concepts, model=model, auxiliary=auxiliary, notes=join.notes)
    evidence.notes += [note for labels in tables for note in labels.notes]
    if surrogate and truth:
        _match_categories(surrogate, truth, evidence.notes)
    evidence.surrogate = join.labels(surrogate, concepts) if surrogate else None
    evidence.truth = join.labels(truth, concepts) if truth else None
    if classes:
        evidence.class_names, evidence.codes = inputs.class_codes(join.column(classes))
        evidence.class_table = _class_table(table, evidence) if table else None
    if split:
        evidence.split = join.column(split)
    if auxiliary and auxiliary_labels:
        auxiliary_join = RowJoin.of(auxiliary, [auxiliary_labels])
        evidence.auxiliary_labels = auxiliary_join.labels(auxiliary_labels, concepts)
        evidence.notes += auxiliary_join.notes
    return evidence


def gather_required(activations: Any, required: dict[str, Any], **optional: Any) -> Evidence:
    """For calls that return no report to hold the notes on how rows were joined: those become warnings."""
    for name in (name for name, value in required.items() if value is None):
        raise InputError(f"{name} is needed, and is None.")
    evidence = gather(activations, **required, **optional)
    for note in evidence.notes:
        warnings.warn(note, stacklevel=3)
    return evidence
