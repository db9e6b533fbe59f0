"""Loading for `name_units`. Unlike in an audit, units, true concepts and a labeller's words share no axis."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import unnumbered
from cbm_audit.data.given import Labels
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.load import join_sources
from cbm_audit.evidence.read_sources import ReadSources, read_sources
from cbm_audit.evidence.reviewed import with_review
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs import readers
from cbm_audit.inputs.joins import RowJoin
from cbm_audit.models.concept_model import ConceptModel, ProjectedRows
from cbm_audit.naming.units import Units
from cbm_audit.storage.review_file import AnswerFile


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A labeller's scores for V words. A large array stays where it is."""

    table: Labels
    positions: np.ndarray  # (N,) the row of the table for each row of the evidence; -1 if the labeller didn't score it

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


def _units(read: ReadSources) -> Labels:
    """Return the scores, or else a model's, which are computed on demand."""
    if read.model is None:
        assert read.scores is not None
        return read.scores
    values: Any = ProjectedRows(read.model, read.rows.values)
    return Labels(values, names=read.model.concept_names, origin=read.rows.origin, is_unread=True)


def _require_test_rows(evidence: Evidence) -> None:
    """Refuse a table whose own split leaves no row to judge a name, and name the option that switches it off."""
    for reading in evidence.readings:
        if (column := reading.layout.roles.get("split")) and not evidence.samples.is_test.any():
            raise InputError(
                f"{reading.origin}: its split has no test row, so no name could be judged. Label some, or if the units "
                f"weren't trained on these labels, give --ignore {shlex.quote(column)}."
            )


def _with_answers(evidence: Evidence, answers: AnswerFile) -> Evidence:
    names = list(dict.fromkeys(unnumbered([concept.name for concept in answers.frame().concepts])))
    return with_review(Evidence.of(evidence.samples, names, notes=evidence.notes), answers)


def _vocabulary(table: Labels, join: RowJoin) -> Vocabulary:
    if table.names is None:
        raise InputError(
            f"{table.origin}: its columns have no names, so it can suggest none. Give a table with a heading for each "
            "word, or an .npz with the keys 'surrogate' and 'names'."
        )
    positions = join.positions(table)
    if not table.is_unread:
        positions = np.where(np.isnan(table.values).all(axis=1)[positions], -1, positions)
    return Vocabulary(table, positions)


def _fitted_as_a_whole(model: ConceptModel) -> ConceptModel:
    """Count a row that trained any unit as fitted for all, since any unit may get any name."""
    records = (
        replace(each, for_concepts=each.for_concepts.max(axis=1, keepdims=True), scores=None) for each in model.fitted
    )
    return replace(model, fitted=tuple(records))


def read_inputs(scores: Any, given: Mapping[str, Any], reading: Mapping[str, Any]) -> Inputs:
    """Load the sources of `name_units`. `given` has its other keywords that are data, each of which may be None."""
    read = read_sources(Sources(scores=scores, reading=reading, **given), share_concepts=False)
    join = read.row_join()
    units = _units(read)
    vocabulary = _vocabulary(read.surrogate, join) if read.surrogate else None
    of_truth = replace(read, rows=replace(read.rows, ids=join.ids), model=None, scores=None, surrogate=None)
    evidence = join_sources(of_truth, join)
    _require_test_rows(evidence)
    if read.truth_is_review:
        evidence = _with_answers(evidence, AnswerFile(Path(given["truth"])))
    surrogates = [read.surrogate] if read.surrogate else []
    notes = [*evidence.notes, *(note for table in (units, *surrogates) for note in table.notes)]
    if units.reading and units.reading.left_out:
        notes.append(f"These columns of {units.origin} weren't taken as units: {some(units.reading.left_out)}.")
    readings = (*evidence.readings, *(table.reading for table in surrogates if table.reading))
    evidence = replace(
        evidence, model=read.model and _fitted_as_a_whole(read.model), notes=tuple(notes), readings=readings
    )
    return Inputs(evidence, Units.of(units), vocabulary)
