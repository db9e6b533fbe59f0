"""Reading everything that the user gave, and joining it into one Evidence."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from cbm_audit.core.arrays import is_binary, unknown
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import Groups, group_numbers
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.data.samples import Samples
from cbm_audit.data.scores import Scores, Surrogate
from cbm_audit.evidence import sampling
from cbm_audit.evidence.consensus import of_raters
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.predictions import number_predictions, read_predictions
from cbm_audit.evidence.views import scores_of, with_truth, without_shared_groups
from cbm_audit.inputs import readers
from cbm_audit.inputs.joins import RowJoin, concept_list, select_concepts
from cbm_audit.inputs.names import partial_match_note, respelt
from cbm_audit.inputs.raters import as_ratings
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.importers import as_model

# What a fit learns from. With "truth" that may be the table `surrogate` too, which then loses no row to a sample.
Fitting = Literal["labeller", "truth"]


@dataclass(frozen=True)
class _Tables:
    """The inputs that have a column a concept."""

    scores: Labels | None
    surrogate: Labels | None
    ratings: dict[str, Labels]  # the truth, by rater
    auxiliary_labels: Labels | None
    class_concepts: Labels | None

    def given(self) -> list[Labels]:
        tables = [self.scores, self.surrogate, *self.ratings.values(), self.auxiliary_labels, self.class_concepts]
        return [labels for labels in tables if labels]


def _read(given: dict[str, Any], role: str, reader: Any, *arguments: Any, **options: Any) -> Any:
    return None if given.get(role) is None else reader(given[role], *arguments, **options)


class _Reader:
    """Reads the inputs that have a row a sample. The first that has ids shows which column holds them in the others."""

    def __init__(self, given: dict[str, Any], settings: TableSettings) -> None:
        self.given, self.settings = given, settings

    def read(self, role: str, reader: Any, *arguments: Any, **options: Any) -> Any:
        found = _read(self.given, role, reader, *arguments, settings=self.settings, **options)
        if found is not None:
            self.learn_rows(found)
        return found

    def learn_rows(self, found: Activations | Labels | Column) -> None:
        ids = self.settings.ids or found.ids
        self.settings = self.settings.for_rows(ids, self.settings.rows or found.values.shape[0])

    def take(self, role: str, reader: Any) -> Column | None:
        """The same for a column, which is then no concept."""
        if column := self.read(role, reader):
            self.settings = replace(self.settings, taken=(*self.settings.taken, column))
        return column


def _read_tables(reader: _Reader, auxiliary: _Reader, model: ConceptModel | None, classes: Column | None) -> _Tables:
    scores = reader.read("scores", readers.as_scores)
    names = model.concept_names if model else scores and scores.names
    ratings = _read(reader.given, "truth", as_ratings, names, reader.settings) or {}
    for truth in ratings.values():
        reader.learn_rows(truth)
        names = names or truth.names
    class_names = readers.class_codes(classes.values)[0] if classes else []
    for_classes = reader.settings.for_rows(class_names, len(class_names))
    return _Tables(
        scores,
        reader.read("surrogate", readers.as_labels, "surrogate", concepts=names),
        ratings,
        auxiliary.read("auxiliary_labels", readers.as_labels, "auxiliary_labels", binary=True),
        _read(reader.given, "class_concepts", readers.as_class_concepts, for_classes),
    )


def _spelt_alike(tables: _Tables, model: ConceptModel | None) -> tuple[_Tables, list[str]]:
    """The tables with their concepts spelt as the first input spells them, and notes on those that it lacks."""
    names, origin = (_model_names(model, tables.given()), model.origin) if model else (None, "")
    notes: list[str] = []

    def spelt(table: Labels) -> Labels:
        nonlocal names, origin
        if table.names and names:
            table = respelt(table, names)
            notes.extend(filter(None, [partial_match_note(table, names, origin)]))
        elif table.names:
            names, origin = table.names, table.origin
        return table

    scores, surrogate = (table and spelt(table) for table in (tables.scores, tables.surrogate))
    ratings = {rater: spelt(table) for rater, table in tables.ratings.items()}
    others = (table and spelt(table) for table in (tables.auxiliary_labels, tables.class_concepts))
    return _Tables(scores, surrogate, ratings, *others), notes


def _model_names(model: ConceptModel, others: list[Labels]) -> list[str] | None:
    """None if its names only count the concepts, as those of PCBM's CUB bank do, and no other input uses them."""
    names = model.concept_names
    counts = names in ([str(i) for i in range(len(names))], [f"concept_{i}" for i in range(len(names))])
    named = [labels.names for labels in others if labels.names]
    return None if counts and named and not any(set(names) & set(map(name_key, other)) for other in named) else names


def _all_concepts(model: ConceptModel | None, tables: list[Labels]) -> list[str]:
    sources = [(labels.origin, labels.names, labels.values.shape[1]) for labels in tables]
    if model:
        sources.insert(0, (model.origin, _model_names(model, tables), len(model.concept_names)))
    return concept_list(sources)


def _class_table(table: Labels, evidence: Evidence, notes: list[str]) -> np.ndarray:
    """The rows of the classes that occur, in their order, and then the others, which the oracle may also predict."""
    values = select_concepts(table, evidence.concepts)
    classes = evidence.samples.class_names[: evidence.population.codes.max() + 1]  # the others are only ever predicted
    names = table.ids or [str(row) for row in range(len(values))]
    if table.ids is None and not set(classes) <= set(names):
        own = evidence.model.class_names if evidence.model else None
        names = own if own and set(map(name_key, classes)) <= set(map(name_key, own)) else classes
        notes.append(f"{table.origin} names no classes: its rows were taken to be {some(names)}.")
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


def _activations(given: Activations | None, scores: Labels | None, model: ConceptModel | None) -> Activations:
    """Without any, an array of no width, whose rows and ids are those of the scores."""
    if scores and model:
        raise InputError("Both scores and a model were given. Give one: an audit is of a single model.")
    if given is not None:
        return given
    if scores is None:
        raise InputError("Nothing says what the rows are. Give activations, or a model's concept scores as scores.")
    no_features = np.empty((scores.values.shape[0], 0), dtype=np.float32)
    return Activations(no_features, scores.ids, origin=scores.origin, ids_are_index=scores.ids_are_index)


def _auxiliary_set(
    values: Activations | None,
    groups: Column | None,
    labels: Labels | None,
    task: Evidence,
    notes: list[str],
    *,
    to_fit: bool,
) -> Evidence | None:
    if values is None:
        if orphan := labels or groups:
            raise InputError(f"{orphan.origin} labels an auxiliary set, but none was given. Give its activations too.")
        return None
    if task.samples.width == 0:
        raise InputError(f"{values.origin} can only be compared with the task's activations. Give those too.")
    check_same_features(task.samples.activations, values)
    join = RowJoin.of(values, [labels, groups])
    samples = population = Samples.of("auxiliary", values, groups=_numbered(join, groups))
    if to_fit:
        labelled = _labelled_rows(join, [labels] if labels else [])
        samples, size_notes = sampling.holding_to_fit(population, len(task.concepts), labelled)
        join.notes += [f"{values.origin}: {note}" for note in size_notes]
    auxiliary = Evidence.of(samples, task.concepts, population=population)
    if labels:
        auxiliary = with_truth(auxiliary, _joined(samples, join, labels, "truth", task.concepts))
    notes += join.notes
    return auxiliary


def _numbered(join: RowJoin, groups: Any) -> Groups:
    if groups is None:
        return None
    names = join.column(groups)
    if missing := sum(name is None for name in names):
        join.notes.append(f"{missing} rows have no group in {groups.origin}; each was taken to be a group by itself.")
    return group_numbers(names)


def _labelled_rows(join: RowJoin, tables: Iterable[Labels]) -> np.ndarray:
    found = [np.empty(0, dtype=int)]
    for table in tables:
        is_labelled = np.append(readers.has_labels(table), False)
        found.append(np.flatnonzero(is_labelled[join.positions(table)]))
    return np.concatenate(found)


def _held_to_fit(
    population: Samples, concepts: int, join: RowJoin, tables: _Tables, fitting: Fitting, needed_ids: Collection[str]
) -> tuple[Samples, list[str]]:
    surrogates = [tables.surrogate] if tables.surrogate else []
    labelled = _labelled_rows(join, [*tables.ratings.values(), *(surrogates if fitting == "truth" else [])])
    scored = (_labelled_rows(join, [table]) for table in surrogates)
    return sampling.holding_to_fit(population, concepts, labelled, scored, needed_ids)


def _joined(samples: Samples, join: RowJoin, table: Labels, kind: str, concepts: list[str]) -> np.ndarray:
    """The table's values for those samples; no other row is read. No `concepts` means all its columns."""
    positions = join.positions(table)[samples.positions]
    part = readers.read_rows(table, positions[positions >= 0], kind)
    join.notes += part.notes
    found = select_concepts(part, concepts) if concepts else part.values
    if len(found) == len(positions):
        return found
    values = np.full((len(positions), found.shape[1]), np.nan, dtype=found.dtype)
    values[positions >= 0] = found
    return values


def _with_concept_tables(evidence: Evidence, join: RowJoin, tables: _Tables, model: ConceptModel | None) -> Evidence:
    samples, concepts = evidence.samples, evidence.concepts
    if tables.surrogate:
        for truth in tables.ratings.values():
            _match_categories(tables.surrogate, truth, join.notes)
    if tables.ratings:
        by_rater = {rater: _joined(samples, join, own, "truth", concepts) for rater, own in tables.ratings.items()}
        evidence = replace(evidence, truth=of_raters(by_rater))
    if tables.surrogate:
        labels = _joined(samples, join, tables.surrogate, "labels", concepts)
        evidence = replace(evidence, surrogate=Surrogate.of("surrogate", labels, unknown(len(concepts)), "none"))
    if tables.scores:
        # Its units come first among the concepts. They are taken by position, since two of them may share a name.
        values = _joined(samples, join, tables.scores, "scores", [])
        thresholds = np.where(is_binary(values), 0.5, np.nan)
        evidence = replace(
            evidence, scores=Scores(tables.scores.values, values, concepts[: len(thresholds)], thresholds)
        )
    if model:
        scores = replace(scores_of(model, evidence), names=concepts[: len(model.concept_names)])
        evidence = replace(evidence, model=model, scores=scores)
    return evidence


def _with_columns(
    samples: Samples, join: RowJoin, classes: Column | None, predictions: Column | None, parts: Column | None
) -> Samples:
    if classes:
        class_names, codes = readers.class_codes(join.column(classes))
        samples = replace(samples, class_names=class_names, codes=codes)
    if predictions:
        predicted, class_names, note = number_predictions(join.column(predictions), samples.class_names, predictions)
        samples = replace(samples, predictions=predicted, class_names=class_names)
        join.notes += [note] if note else []
    if parts:
        part = join.column(parts)
        samples = replace(samples, is_train=part == "train", is_test=part == "test", has_split=True)
    return samples


def gather(
    activations: Any,
    *,
    may_sample: bool = False,
    fitting: Fitting | None = None,
    needed_ids: Collection[str] = (),
    reading: Mapping[str, Any] | None = None,
    **given: Any,
) -> Evidence:
    """Takes the keywords of `audit` that are data; each may be None. `reading` has those on how to read tables.

    With `may_sample`, large inputs are cut down to the rows with true labels, the `needed_ids` and a sample. With
    `fitting` they are too, and the sample is one to fit on.
    """
    settings = TableSettings.of(**(reading or {}))
    settings = replace(settings, unread_above=sampling.HELD_CELLS)
    reader, other = _Reader(given | {"activations": activations}, settings), _Reader(given, settings)
    model = _read(given, "model", as_model)
    features = reader.read("activations", readers.as_activations)
    if features is None and given.get("scores") is not None:
        reader.given["scores"], reader.settings = readers.open_scores(given["scores"], settings)
    classes, groups = reader.take("classes", readers.as_classes), reader.take("groups", readers.as_groups)
    split, predictions = reader.take("split", readers.as_split_codes), reader.take("predictions", read_predictions)
    auxiliary_values = other.read("auxiliary", readers.as_activations, "auxiliary")
    auxiliary_groups = other.take("auxiliary_groups", partial(readers.as_groups, role="auxiliary_groups"))
    tables, name_notes = _spelt_alike(_read_tables(reader, other, model, classes), model)
    read = [features, classes, groups, split, predictions, auxiliary_values, auxiliary_groups, *tables.given()]
    settings.check_all_used(name for each in read if each for name in each.headings)
    values = _activations(features, tables.scores, model)
    if model:
        model.check_fits(values)

    join = RowJoin.of(
        values, [tables.scores, tables.surrogate, *tables.ratings.values(), classes, split, groups, predictions]
    )
    notes = join.notes
    notes += [note for table in (*tables.given(), classes, split, groups) if table for note in table.notes]
    if tables.scores and tables.scores.ids:  # bare activations take the ids of the scores
        values = replace(values, ids=join.ids)
    concepts, parts = _all_concepts(model, tables.given()), split and readers.split_parts(split, settings)
    population = _with_columns(Samples.of("task", values), join, classes, predictions, parts)
    population, group_notes = without_shared_groups(replace(population, groups=_numbered(join, groups)))
    if fitting:
        samples, size_notes = _held_to_fit(population, len(concepts), join, tables, fitting, needed_ids)
    else:
        held = np.arange(len(population))
        if may_sample:
            labelled = _labelled_rows(join, tables.ratings.values())
            held = sampling.rows_to_hold(population, len(concepts), labelled, needed_ids)
        samples, size_notes = sampling.holding(population, held, len(concepts))
    evidence = _with_concept_tables(Evidence.of(samples, concepts, population=population), join, tables, model)
    if classes and tables.class_concepts:
        evidence = replace(evidence, class_table=_class_table(tables.class_concepts, evidence, notes))
    auxiliary = _auxiliary_set(
        auxiliary_values, auxiliary_groups, tables.auxiliary_labels, evidence, notes, to_fit=bool(fitting)
    )
    all_notes = dict.fromkeys([*notes, *name_notes, *group_notes, *size_notes])
    readings = tuple({id(table.reading): table.reading for table in tables.given() if table.reading}.values())
    return replace(evidence, auxiliary=auxiliary, readings=readings, notes=tuple(all_notes))
