"""The first step of every public call: read its sources, and join them into one `Evidence`."""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from cbm_audit.core.arrays import is_binary, unknown
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import group_numbers
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Activations, Column, Labels, Reading
from cbm_audit.data.samples import Samples
from cbm_audit.data.scores import Scores, Surrogate
from cbm_audit.evidence import sampling
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.heads import with_head
from cbm_audit.evidence.own_columns import own_columns, reading_with_roles, with_rows_outside_split
from cbm_audit.evidence.predictions import with_predictions
from cbm_audit.evidence.read_sources import Auxiliary, ReadSources, read_sources
from cbm_audit.evidence.reviewed import with_review
from cbm_audit.evidence.sources import Sources
from cbm_audit.evidence.streaming import Scored
from cbm_audit.evidence.truth import declared_categorical, joined_truth
from cbm_audit.evidence.views import scores_of, with_truth, without_shared_groups
from cbm_audit.inputs import readers
from cbm_audit.inputs.columns import class_codes, site_names
from cbm_audit.inputs.joins import RowJoin, concept_list, select_concepts
from cbm_audit.inputs.names import partial_match_note, respelt
from cbm_audit.inputs.tables.words import GROUP_COLUMNS
from cbm_audit.storage.review_file import AnswerFile, is_review

# Which rows of a large input are held in memory: all, a sample to audit, or a sample to fit on. A fit to "truth" takes
# the table `surrogate` as true labels too, so that table loses no row.
Holding = Literal["all", "audit", "labeller", "truth", "all to fit"]
_FITS = ("labeller", "truth", "all to fit")


def load(sources: Sources, hold: Holding = "all", needed_ids: Collection[str] = ()) -> Evidence:
    """Read and join the sources. The truth may be a table, several raters' tables or a review's folder.

    A table of labels also gives the classes, split and groups that it holds, unless the sources name them.
    A sample of a large input always has the rows with true labels, and the `needed_ids`.
    """
    read = read_sources(sources)
    if not is_review(sources.truth):
        return join_sources(read, read.row_join(), hold, needed_ids)
    answers = AnswerFile(Path(sources.truth))
    frame = answers.frame()
    evidence = join_sources(read, read.row_join(), hold, {*needed_ids, *frame.ids})
    if not evidence.concepts:  # no other input names any
        names = [concept.name for concept in frame.concepts]
        evidence = Evidence.of(evidence.samples, names, population=evidence.population, notes=evidence.notes)
    return with_review(evidence, answers)


def load_tables(sources: Sources, hold: Holding = "all") -> Evidence:
    """Load for a call that takes no review and returns no report, so that the notes on its inputs become warnings."""
    if is_review(sources.truth):
        raise InputError(f"{sources.truth}: is a review, whose images were drawn by score. Give a table of labels.")
    evidence = load(sources, hold)
    for note in evidence.notes:
        warnings.warn(note, stacklevel=3)
    return evidence


def join_sources(read: ReadSources, join: RowJoin, hold: Holding = "all", needed_ids: Collection[str] = ()) -> Evidence:
    """Put the sources in one order of rows and of concepts, and hold the rows that `hold` asks for."""
    read, name_notes = _spelt_alike(read)
    inputs: list[Labels | Column] = [*read.tables(), *read.columns.values()]
    join.notes += [note for each in inputs for note in each.notes]
    concepts = _all_concepts(read)
    labels = read.label_tables(to_fit=hold in _FITS)
    fitted = _labelled_rows(join, labels) if hold in _FITS and any(table.own_columns for table in labels) else None
    own = own_columns(labels, read.columns, join, fitted)
    columns = own | {role: join.in_order(column) for role, column in read.columns.items()}
    rows = replace(read.rows, ids=join.ids) if read.scores and read.scores.ids else read.rows
    population = _population(rows, columns, join.notes)
    if "split" in own:
        population, split_notes = with_rows_outside_split(population, own["split"], fitted)
        join.notes += split_notes
    population, group_notes = without_shared_groups(population)
    samples, size_notes = _held(population, len(concepts), read, join, hold, needed_ids)
    categorical = declared_categorical(read.types, concepts)
    evidence = Evidence.of(samples, concepts, population=population, categorical=categorical)
    evidence = _with_concept_tables(evidence, read, join)
    if "classes" in columns and read.class_concepts:
        evidence = replace(evidence, class_table=_class_table(read.class_concepts, evidence, join.notes))
    if read.auxiliary:
        evidence = replace(evidence, auxiliary=_auxiliary_set(read.auxiliary, evidence, join.notes, hold))
    if read.head is not None:
        evidence = with_head(evidence, read.head, join.notes)
    notes = dict.fromkeys([*join.notes, *name_notes, *group_notes, *size_notes])
    evidence = replace(evidence, site_column=_site_column(read))
    return replace(evidence, readings=_readings(read.tables(), labels, own), notes=tuple(notes))


def _site_column(read: ReadSources) -> str | None:
    name = read.columns["by"].name if "by" in read.columns else None
    is_in_truth = any(table.reading and name in table.reading.left_out for table in read.ratings.values())
    return name if is_in_truth and name_key(name) not in GROUP_COLUMNS else None


def _readings(tables: list[Labels], labels: list[Labels], used: Collection[str]) -> tuple[Reading, ...]:
    """Return each table's reading once. The votes behind a table of shares have one between them."""
    readings = {id(table.reading): table.reading for table in tables}
    readings |= {id(table.reading): reading_with_roles(table, used) for table in labels}
    return tuple(filter(None, readings.values()))


def _spelt_alike(read: ReadSources) -> tuple[ReadSources, list[str]]:
    """Spell every table's concepts as the first input spells them, and note those that it lacks."""
    names, origin = (_model_names(read), read.model.origin) if read.model else (None, "")
    notes: list[str] = []

    def spelt(table: Labels) -> Labels:
        nonlocal names, origin
        if table.names and names:
            table = respelt(table, names)
            notes.extend(filter(None, [partial_match_note(table, names, origin)]))
        elif table.names:
            names, origin = table.names, table.origin
        return table

    auxiliary = read.auxiliary
    alike = replace(
        read,
        scores=read.scores and spelt(read.scores),
        surrogate=read.surrogate and spelt(read.surrogate),
        ratings={rater: spelt(table) for rater, table in read.ratings.items()},
        auxiliary=auxiliary and replace(auxiliary, labels=auxiliary.labels and spelt(auxiliary.labels)),
        class_concepts=read.class_concepts and spelt(read.class_concepts),
    )
    return alike, notes


def _model_names(read: ReadSources) -> list[str] | None:
    """Return the model's names, or None if they only count the concepts and no other input uses them."""
    names = read.model.concept_names if read.model else []
    counts = names in ([str(i) for i in range(len(names))], [f"concept_{i}" for i in range(len(names))])
    named = [table.names for table in read.tables() if table.names]
    return None if counts and named and not any(set(names) & set(map(name_key, other)) for other in named) else names


def _all_concepts(read: ReadSources) -> list[str]:
    sources = [(table.origin, table.names, table.values.shape[1]) for table in read.tables()]
    if read.model:
        sources.insert(0, (read.model.origin, _model_names(read), len(read.model.concept_names)))
    return concept_list(sources)


def _population(rows: Activations, columns: dict[str, Column], notes: list[str]) -> Samples:
    """Return every row, with its class, prediction, side of the split and group. The `columns` are in its order."""
    samples = Samples.of("task", rows)
    if classes := columns.get("classes"):
        class_names, codes = class_codes(classes.values)
        samples = replace(samples, class_names=class_names, codes=codes)
    if predictions := columns.get("predictions"):
        samples, assumed = with_predictions(samples, predictions)
        notes += assumed
    if sites := columns.get("by"):
        samples = replace(samples, sites=site_names(sites))
    if split := columns.get("split"):
        samples = replace(samples, is_train=split.values == "train", is_test=split.values == "test", has_split=True)
    if groups := columns.get("groups"):
        if missing := sum(name is None for name in groups.values):
            notes.append(f"{missing} rows have no group in {groups.origin}; each was taken to be a group by itself.")
        samples = replace(samples, groups=group_numbers(groups.values))
    return samples


def _labelled_rows(join: RowJoin, tables: Iterable[Labels]) -> np.ndarray:
    found = [np.empty(0, dtype=int)]
    for table in tables:
        is_labelled = np.append(readers.has_labels(table), False)
        found.append(np.flatnonzero(is_labelled[join.positions(table)]))
    return np.concatenate(found)


def _held(
    population: Samples, concepts: int, read: ReadSources, join: RowJoin, hold: Holding, needed_ids: Collection[str]
) -> tuple[Samples, list[str]]:
    """Return the rows to hold in memory, and a note if they are a sample."""
    if hold in ("all", "all to fit"):
        return sampling.holding(population, np.arange(len(population)), concepts)
    surrogates = [read.surrogate] if read.surrogate else []
    labelled = _labelled_rows(join, [*read.ratings.values(), *(surrogates if hold == "truth" else [])])
    if hold == "audit":
        return sampling.holding(population, sampling.rows_to_hold(population, concepts, labelled, needed_ids), concepts)
    scored = (_labelled_rows(join, [table]) for table in surrogates)
    return sampling.holding_to_fit(population, concepts, labelled, scored, needed_ids)


def _with_concept_tables(evidence: Evidence, read: ReadSources, join: RowJoin) -> Evidence:
    held = evidence.samples.positions
    concepts = evidence.concepts
    if read.surrogate:
        for truth in read.ratings.values():
            _match_categories(read.surrogate, truth, join.notes)
    if read.ratings:
        truth_sample = joined_truth(read.ratings, join, concepts, held)
        evidence = replace(evidence, truth=replace(truth_sample, lacks_weights=read.truth_is_export))
    if read.truth_is_export:
        join.notes.append(
            f"{next(iter(read.ratings.values())).origin} has a review's answers without their weights. To judge a "
            "model, give the review's folder instead."
        )
    if read.surrogate:
        labels = join.labels(read.surrogate, "labels", concepts, held)
        source = Scored(read.surrogate, join.positions(read.surrogate), concepts)
        evidence = replace(
            evidence, surrogate=Surrogate.of("surrogate", labels, unknown(len(concepts)), "none", source)
        )
    if read.scores:
        # Its units come first among the concepts. They are taken by position, since two of them may share a name.
        values = join.labels(read.scores, "scores", [], held)
        thresholds = np.where(is_binary(values), 0.5, np.nan)
        scores = Scores(read.scores.values, values, concepts[: len(thresholds)], thresholds, origin=read.scores.origin)
        evidence = replace(evidence, scores=scores)
    if read.model:
        scores = replace(scores_of(read.model, evidence), names=concepts[: len(read.model.concept_names)])
        evidence = replace(evidence, model=read.model, scores=scores)
    return evidence


def _match_categories(surrogate: Labels, truth: Labels, notes: list[str]) -> None:
    """Stop reading a value that one table lacks as absent where each has values of its own: that may be spelling."""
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


def _class_table(table: Labels, evidence: Evidence, notes: list[str]) -> np.ndarray:
    """Return the rows of the classes that occur, in their order, and then the others, which the oracle may predict."""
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


def _auxiliary_set(read: Auxiliary, task: Evidence, notes: list[str], hold: Holding) -> Evidence:
    values = read.activations
    if task.samples.width == 0:
        raise InputError(f"{values.origin} can only be compared with the task's activations. Give those too.")
    check_same_features(task.samples.activations, values)
    join = RowJoin.of(values, [read.labels, read.groups])
    columns = {"groups": replace(read.groups, values=join.column(read.groups))} if read.groups else {}
    samples = population = replace(_population(values, columns, join.notes), name="auxiliary")
    if hold in _FITS:
        labelled = _labelled_rows(join, [read.labels] if read.labels else [])
        samples, size_notes = sampling.holding_to_fit(population, len(task.concepts), labelled)
        join.notes += [f"{values.origin}: {note}" for note in size_notes]
    auxiliary = Evidence.of(samples, task.concepts, population=population)
    if read.labels:
        auxiliary = with_truth(auxiliary, join.labels(read.labels, "truth", task.concepts, samples.positions))
    notes += join.notes
    return auxiliary
