"""Reading each of a call's sources by itself. `load` then joins them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.evidence import sampling
from cbm_audit.evidence.predictions import read_predictions
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs import readers
from cbm_audit.inputs.columns import COLUMN_READERS, as_groups, as_sites, class_codes, split_parts
from cbm_audit.inputs.joins import RowJoin
from cbm_audit.inputs.raters import as_labels_to_fit, as_ratings
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.importers import as_model
from cbm_audit.storage.review_file import is_export, is_review

_COLUMN_READERS = COLUMN_READERS | {"predictions": read_predictions, "by": as_sites}


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """The set that the concepts were learnt on, as it was read."""

    activations: Activations
    labels: Labels | None
    groups: Column | None


@dataclass(frozen=True, eq=False)
class ReadSources:
    """The sources as they were read, each with its own rows and concepts."""

    rows: Activations  # without activations, an array of no width with the rows and ids of the scores
    model: ConceptModel | None
    scores: Labels | None
    surrogate: Labels | None
    ratings: dict[str, Labels]  # the truth, by rater; empty if it is a review
    columns: dict[str, Column]  # by the name of the source: classes, groups, split, predictions and by
    class_concepts: Labels | None
    auxiliary: Auxiliary | None
    truth_is_review: bool
    truth_is_export: bool  # the truth is a table of a review's answers, which lacks their weights
    head: Any = None  # it is tried once there are scores
    types: Mapping[str, str] = field(default_factory=dict)

    def tables(self) -> list[Labels]:
        """Return the inputs that have a column for each concept."""
        auxiliary = self.auxiliary.labels if self.auxiliary else None
        tables = [self.scores, self.surrogate, *self.ratings.values(), auxiliary, self.class_concepts]
        return [table for table in tables if table]

    def label_tables(self, to_fit: bool) -> list[Labels]:
        """Return the tables of true labels. A fit that was given no truth has its labels as the surrogate."""
        if to_fit and self.surrogate and not self.ratings and not self.truth_is_review:
            return [self.surrogate]
        return list(self.ratings.values())

    def row_join(self) -> RowJoin:
        return RowJoin.of(self.rows, [self.scores, self.surrogate, *self.ratings.values(), *self.columns.values()])


def read_sources(sources: Sources, *, share_concepts: bool = True) -> ReadSources:
    """Read every source. The first that has ids shows which column holds them in the others.

    With `share_concepts`, the first that names its concepts likewise settles what the others leave in doubt.
    """
    options = replace(TableSettings.of(**sources.reading), unread_above=sampling.HELD_CELLS)
    if sources.scores is not None and sources.model is not None:
        raise InputError("Both scores and a model were given. Give one: an audit is of a single model.")
    model = None if sources.model is None else as_model(sources.model)
    rows, opened_scores = _read_rows(sources, options)
    if model:
        model.check_fits(rows)
    columns = _read_columns(sources.given(*_COLUMN_READERS), options.after(rows))
    settings = replace(options.after(rows, *columns.values()), taken=tuple(columns.values()))

    scores = None if opened_scores is None else readers.as_scores(opened_scores, settings=settings)
    names = None
    if share_concepts:
        names = model.concept_names if model else scores.names if scores else None
    has_table = sources.truth is not None and not is_review(sources.truth)
    ratings = as_ratings(sources.truth, names, settings.after(scores)) if has_table else {}
    if share_concepts and not names:
        names = next((table.names for table in ratings.values() if table.names), None)
    surrogate = None
    if sources.surrogate is not None:
        after_truth = settings.after(scores, *ratings.values())
        surrogate = readers.as_labels(sources.surrogate, "surrogate", concepts=names, settings=after_truth)
    if sources.labels is not None:
        ratings, surrogate = as_labels_to_fit(sources.labels, settings)
    if "split" in columns:
        columns["split"] = split_parts(columns["split"], options)

    own_classes = next(filter(None, (table.own_columns.get("classes") for table in ratings.values())), None)
    class_concepts = _read_class_concepts(sources.class_concepts, columns.get("classes", own_classes), options)
    auxiliary = _read_auxiliary(sources, options)
    read = ReadSources(
        rows,
        model,
        scores,
        surrogate,
        ratings,
        columns,
        class_concepts,
        auxiliary,
        is_review(sources.truth),
        is_export(sources.truth),
        sources.head,
        options.types,
    )
    others = [auxiliary.activations, auxiliary.groups] if auxiliary else []
    inputs = filter(None, [rows, *read.tables(), *columns.values(), *others])
    options.check_all_used(name for each in inputs for name in each.headings)
    return read


def _read_rows(sources: Sources, settings: TableSettings) -> tuple[Activations, Any]:
    """Return what says which rows there are, and the source of the scores, opened if it had to say so."""
    if sources.activations is not None:
        return readers.as_activations(sources.activations, settings=settings), sources.scores
    if sources.scores is None:
        raise InputError("Nothing says what the rows are. Give activations, or a model's concept scores as scores.")
    scores = readers.open_scores(sources.scores, settings)
    count = scores.values.shape[0] if isinstance(scores, Labels) else scores.rows
    no_features = np.empty((count, 0), dtype=np.float32)
    return Activations(no_features, scores.ids, origin=scores.origin, ids_are_index=scores.ids_are_index), scores


def _read_columns(given: Mapping[str, Any], settings: TableSettings) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for role, source in given.items():
        earlier = tuple(columns.values())
        columns[role] = _COLUMN_READERS[role](source, settings=replace(settings.after(*earlier), taken=earlier))
    return columns


def _read_class_concepts(source: Any, classes: Column | None, settings: TableSettings) -> Labels | None:
    if source is None:
        return None
    names = class_codes(classes.values)[0] if classes else []
    return readers.as_class_concepts(source, settings.for_rows(names, len(names)))


def _read_auxiliary(sources: Sources, settings: TableSettings) -> Auxiliary | None:
    if sources.auxiliary is None:
        for role, source in sources.given("auxiliary_labels", "auxiliary_groups").items():
            origin = readers.as_path(source) or role
            raise InputError(f"{origin} labels an auxiliary set, but none was given. Give its activations too.")
        return None
    activations = readers.as_activations(sources.auxiliary, "auxiliary", settings)
    groups = None
    labels = None
    if sources.auxiliary_groups is not None:
        groups = as_groups(sources.auxiliary_groups, "auxiliary_groups", settings.after(activations))
    if sources.auxiliary_labels is not None:
        for_labels = replace(settings.after(activations, groups), taken=(groups,) if groups else ())
        labels = readers.as_labels(sources.auxiliary_labels, "auxiliary_labels", binary=True, settings=for_labels)
    return Auxiliary(activations, labels, groups)
