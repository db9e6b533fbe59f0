"""Reading and joining the inputs. Unlike in an audit, units, true concepts and a labeller's words share no axis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import unnumbered
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.evidence.consensus import of_raters
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather
from cbm_audit.evidence.overlap import fitted_rows
from cbm_audit.evidence.reviewed import with_review
from cbm_audit.evidence.sampling import HELD_CELLS
from cbm_audit.evidence.views import subset, with_samples
from cbm_audit.inputs import readers
from cbm_audit.inputs.joins import RowJoin, concept_list
from cbm_audit.inputs.names import respelt
from cbm_audit.inputs.raters import as_ratings
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.models.concept_model import ProjectedRows
from cbm_audit.models.importers import as_model
from cbm_audit.naming.units import Units
from cbm_audit.storage.review_file import AnswerFile, is_review

_COLUMNS = {"classes": readers.as_classes, "groups": readers.as_groups, "split": readers.as_split_codes}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A labeller's scores for V words. A large array stays where it is."""

    table: Labels
    positions: np.ndarray  # (N,) each row's in the table; -1 if the labeller didn't score it

    @property
    def words(self) -> list[str]:
        return self.table.names or []

    def read(self, rows: np.ndarray) -> np.ndarray:
        return readers.read_rows(self.table, self.positions[rows], "labels").values


@dataclass(frozen=True, eq=False)
class Inputs:
    evidence: Evidence  # the rows and their true labels, without scores; `samples.positions` are rows of `units`
    units: Units
    vocabulary: Vocabulary | None


@dataclass(frozen=True)
class _Tables:
    units: Labels
    columns: dict[str, Column]
    ratings: dict[str, Labels]
    surrogate: Labels | None

    def labels(self) -> list[Labels]:
        return [table for table in (self.units, *self.ratings.values(), self.surrogate) if table]


def _read_tables(scores: Any, given: Mapping[str, Any], settings: TableSettings) -> _Tables:
    opened, settings = readers.open_scores(scores, settings)
    columns: dict[str, Column] = {}
    for role, reader in _COLUMNS.items():
        if given[role] is not None:
            columns[role] = reader(given[role], settings=settings)  # type: ignore[operator]
            settings = replace(settings, taken=tuple(columns.values()), ids=settings.ids or columns[role].ids)
    if "split" in columns:
        columns["split"] = readers.split_parts(columns["split"], settings)
    units, truth = readers.as_scores(opened, settings=settings), given["truth"]
    ratings = {} if truth is None or is_review(truth) else as_ratings(truth, None, settings)
    surrogate = None
    if given["surrogate"] is not None:
        surrogate = readers.as_labels(given["surrogate"], "surrogate", settings=settings)
        if surrogate.names is None:
            raise InputError(
                f"{surrogate.origin}: its columns have no names, so it can suggest none. Give a table with a heading "
                "for each word, or an .npz with the keys 'surrogate' and 'names'."
            )
    read = [units, *columns.values(), *ratings.values(), surrogate]
    settings.check_all_used(name for each in read if each for name in each.headings)
    return _Tables(units, columns, ratings, surrogate)


def _with_truth(evidence: Evidence, join: RowJoin, ratings: dict[str, Labels], truth: Any) -> Evidence:
    if is_review(truth):
        answers = AnswerFile(Path(truth))
        names = list(dict.fromkeys(unnumbered([concept.name for concept in answers.frame().concepts])))
        return with_review(Evidence.of(evidence.samples, names), answers)
    if not ratings:
        return evidence
    first = next(iter(ratings.values()))
    tables = {rater: respelt(table, first.names or []) for rater, table in ratings.items()}
    names = concept_list((table.origin, table.names, table.values.shape[1]) for table in tables.values())
    votes = {rater: join.labels(table, names) for rater, table in tables.items()}
    return Evidence.of(evidence.samples, names, truth=of_raters(votes))


def _vocabulary(table: Labels, join: RowJoin) -> Vocabulary:
    positions = join.positions(table)
    if not table.is_unread:
        positions = np.where(np.isnan(table.values).all(axis=1)[positions], -1, positions)
    return Vocabulary(table, positions)


def _in_standard_order(inputs: Inputs) -> Inputs:
    """By id or else by content, so that the order of a file doesn't decide which rows choose the names."""
    evidence, values = inputs.evidence, inputs.units.values
    if evidence.samples.activations.ids:
        order = np.argsort(evidence.samples.ids)
    else:
        sums = np.asarray(values.sum(axis=1, dtype=np.float64)).astype(np.float32)
        order = np.lexsort((evidence.samples.codes, known_mean(evidence.truth.table, axis=1), sums))
    vocabulary = inputs.vocabulary and replace(inputs.vocabulary, positions=inputs.vocabulary.positions[order])
    return Inputs(subset(evidence, order), inputs.units, vocabulary)


def read_inputs(scores: Any, given: Mapping[str, Any], reading: Mapping[str, Any]) -> Inputs:
    """`given` has the other keywords of `name_units` that are data. Each may be None."""
    settings = replace(TableSettings.of(**reading), unread_above=HELD_CELLS)
    model, features = None, None
    if given["model"] is not None:
        model, features = as_model(given["model"]), readers.as_activations(given["activations"], settings=settings)
        model.check_fits(features)
        codes: Any = ProjectedRows(model, features.values)
        scores = Labels(
            codes, features.ids, model.concept_names, features.origin, features.ids_are_index, is_unread=True
        )
    tables = _read_tables(scores, given, settings)
    no_features = np.empty((tables.units.values.shape[0], 0), dtype=np.float32)
    rows = Activations(no_features, tables.units.ids, None, tables.units.origin, tables.units.ids_are_index)
    join = RowJoin.of(rows, [*tables.labels(), *tables.columns.values()])
    joined = {role: replace(column, values=join.column(column), ids=None) for role, column in tables.columns.items()}
    plain = gather(replace(rows, ids=None), **joined)  # type: ignore[arg-type]
    evidence = _with_truth(
        with_samples(plain, activations=replace(rows, ids=join.ids)), join, tables.ratings, given["truth"]
    )
    vocabulary = _vocabulary(tables.surrogate, join) if tables.surrogate else None
    notes = [*join.notes, *plain.notes, *(note for table in tables.labels() for note in table.notes)]
    if tables.units.reading and (left_out := tables.units.reading.left_out):
        notes.append(f"These columns of {rows.origin} weren't taken as units: {some(left_out)}.")
    if model and features and model.fitted:
        was_seen = fitted_rows(model, replace(evidence.samples, activations=features))[0].any(axis=1)
        if lost := (was_seen & evidence.samples.is_test).sum():
            notes.append(
                f"The model was fitted on {lost} of the held-out rows or their groups, so those judge no name."
            )
        evidence = with_samples(evidence, is_test=evidence.samples.is_test & ~was_seen)
    readings = {
        id(table.reading): table.reading for table in tables.labels() if table.reading and table is not tables.units
    }
    evidence = replace(evidence, notes=tuple(dict.fromkeys(notes)), readings=tuple(readings.values()))
    return _in_standard_order(Inputs(evidence, Units.of(tables.units), vocabulary))
