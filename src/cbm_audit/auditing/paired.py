"""Differences between methods, of one run or several. They are paired where all had mostly the same images."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import CLASSES, SCORES, Case, Skipped
from cbm_audit.auditing.checks.class_accuracy import decisions
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.prepare import with_unfitted_scores
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import groups_of
from cbm_audit.core.names import name_key
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import HeldOut
from cbm_audit.stats.agreement import MIN_PER_SIDE, auroc, mean_auroc, mean_auroc_gain
from cbm_audit.stats.intervals import (
    Estimate,
    Z,
    design_effect,
    difference,
    mean_of_dependent,
    mean_of_independent,
    over_runs,
)
from cbm_audit.stats.raters import dissent


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    case: Case

    @property
    def evidence(self) -> Evidence:
        return self.case.evidence

    @cached_property
    def _as_a_model(self) -> Case:
        """A labeller's scores stand in the place of a model's."""
        if self.evidence.surrogate is None or self.evidence.scores.is_known.any():
            return self.case
        return with_unfitted_scores(self.case, self.evidence.surrogate.scores)

    @property
    def judged(self) -> HeldOut:
        return self._as_a_model.held_out

    @cached_property
    def undisputed(self) -> np.ndarray:
        """The (n, K) judging labels on which the raters agree. How the others are settled depends on the model."""
        truth = self.judged.truth
        if not truth.raters:
            return truth.graded
        return np.where(dissent(np.array(list(truth.raters.values()))) == 1, np.nan, truth.graded)

    @cached_property
    def areas(self) -> list[Estimate]:
        return [row.auroc for row in self._as_a_model.result_if_possible(MODEL_CONCEPTS).rows]

    @cached_property
    def columns(self) -> dict[str, int]:
        """The positions of the measured concepts, by name. A repeated name has its first."""
        measured = [concept for concept, area in enumerate(self.areas) if not np.isnan(area.value)]
        if not measured:
            raise InputError(f"compare: no concept of {self.name!r} was measured. Audit it with true labels.")
        return {name_key(self.evidence.concepts[concept]): concept for concept in reversed(measured)}

    def positions(self, keys: list[str]) -> np.ndarray:
        return np.array([self.columns[key] for key in keys])

    @property
    def has_names(self) -> bool:
        """Whether its rows have ids, other than their numbers."""
        activations = self.evidence.samples.activations
        return activations.ids is not None and not all(map(str.isdecimal, activations.ids))


@dataclass(frozen=True)
class Difference:
    """How one method differs from the first."""

    areas: np.ndarray  # (runs, concepts) its own AUROC
    gains: list[Estimate]
    mean_gain: Estimate


@dataclass(frozen=True)
class Differences:
    keys: list[str]  # the shared concepts
    by_method: list[Difference]
    shared_rows: list[np.ndarray] | None  # each run's positions of the rows that judge all; None if unpaired


def _are_sites(subjects: list[Subject], keys: list[str], places: list[np.ndarray]) -> bool:
    """Whether the shared rows would miss the difference: they are a minority, or one model scored them in all."""
    shared, counts = len(places[0]), [len(subject.judged.truth) for subject in subjects]
    if shared < min(counts) / 2:
        return True
    scores = [s.judged.scores[np.ix_(own, s.positions(keys))] for s, own in zip(subjects, places, strict=True)]
    return shared < max(counts) and all(np.allclose(own, scores[0], atol=0, equal_nan=True) for own in scores)


def _same_labels(subjects: list[Subject], keys: list[str]) -> list[np.ndarray] | None:
    """For each subject, where its judged rows are those of all; None if the audits were judged on other images."""
    if all(subject.evidence.samples.activations.ids for subject in subjects):
        names = [np.array(subject.evidence.samples.ids)[subject.judged.truth.rows] for subject in subjects]
    elif len({len(subject.evidence.population) for subject in subjects}) == 1:
        names = [subject.evidence.samples.positions[subject.judged.truth.rows] for subject in subjects]
    else:
        return None
    shared = pd.concat([pd.Series(np.arange(len(own)), own) for own in names], axis=1, join="inner").sort_index()
    places = list(shared.to_numpy().T)
    if _are_sites(subjects, keys, places):
        return None
    truths = [s.undisputed[np.ix_(own, s.positions(keys))] for s, own in zip(subjects, places, strict=True)]
    if not all(subject.judged.truth.is_uniform for subject in subjects):  # weights hold only for a whole review
        is_whole = all(len(shared) == len(own) for own in names)
        return places if is_whole and all(np.array_equal(each, truths[0], equal_nan=True) for each in truths) else None
    if not (np.fmax.reduce(truths) > np.fmin.reduce(truths)).any():
        return places
    if all(subject.has_names for subject in subjects):
        raise InputError(
            "compare: the audits have different true labels for the same rows. Give all the same ones or, if these are "
            "other images, other ids."
        )
    return None  # rows that only share their numbers


def _paired(methods: list[list[Subject]], keys: list[str], places: list[np.ndarray]) -> list[Difference]:
    subjects = list(chain(*methods))
    cells = [np.ix_(own, subject.positions(keys)) for subject, own in zip(subjects, places, strict=True)]
    scores = np.array([subject.judged.scores[own] for subject, own in zip(subjects, cells, strict=True)])
    truths = np.array([subject.judged.truth.graded[own] for subject, own in zip(subjects, cells, strict=True)])
    truth = np.where(np.isnan(scores + truths).any(axis=0), np.nan, truths[0])
    weights = subjects[0].judged.truth.weights[cells[0]]
    own_clusters = (groups_of(s.judged.truth.groups, own) for s, own in zip(subjects, places, strict=True))
    groups = next((found for found in own_clusters if found is not None), None)
    by_method = np.split(scores, np.cumsum(list(map(len, methods)))[:-1])

    def gain(runs: np.ndarray, concepts: list[int]) -> Estimate:
        """The difference of two means over runs is the mean over pairs of runs, if each run is in equally many."""
        turns = np.arange(np.lcm(len(by_method[0]), len(runs)))
        before, after = (
            np.hstack([own[turn % len(own)][:, concepts] for turn in turns]) for own in (by_method[0], runs)
        )
        labels, masses = (np.tile(own[:, concepts], len(turns)) for own in (truth, weights))
        return mean_auroc_gain(before, after, labels, groups, masses)

    every = list(range(len(keys)))
    return [
        Difference(
            np.array([auroc(run, truth, weights) for run in runs]), [gain(runs, [k]) for k in every], gain(runs, every)
        )
        for runs in by_method
    ]


def _mean_area(subject: Subject, keys: list[str]) -> Estimate:
    if not subject.judged.truth.is_uniform:  # each concept has answers of its own
        return mean_of_independent([subject.areas[concept] for concept in subject.positions(keys)])
    truth = subject.judged.truth.of_concepts(subject.positions(keys))
    return mean_auroc(subject.judged.scores[:, subject.positions(keys)], truth.graded, truth.groups, truth.weights)


def _unpaired(methods: list[list[Subject]], keys: list[str]) -> list[Difference]:
    areas = [[[run.areas[concept] for concept in run.positions(keys)] for run in runs] for runs in methods]
    by_concept = [[mean_of_dependent(list(own)) for own in zip(*runs, strict=True)] for runs in areas]
    means = [mean_of_dependent([_mean_area(run, keys) for run in runs]) for runs in methods]
    return [
        Difference(
            np.array(runs)[:, :, 0],
            [difference(new, old) for old, new in zip(by_concept[0], own, strict=True)],
            difference(mean, means[0]),
        )
        for runs, own, mean in zip(areas, by_concept, means, strict=True)
    ]


def _with_seeds(found: Difference, first: np.ndarray) -> Difference:
    gains = [over_runs(*parts) for parts in zip(found.gains, first.T, found.areas.T, strict=True)]
    return Difference(found.areas, gains, over_runs(found.mean_gain, first.mean(axis=1), found.areas.mean(axis=1)))


def _have_enough(subjects: list[Subject], keys: list[str]) -> np.ndarray:
    """(keys,) whether each table of labels has the five rows a side that the mean's interval needs."""
    enough = np.ones(len(keys), dtype=bool)
    for subject in (subject for subject in subjects if subject.judged.truth.is_uniform):
        labels = subject.judged.truth.labels[:, subject.positions(keys)]
        enough &= np.minimum((labels == 0).sum(axis=0), (labels == 1).sum(axis=0)) >= MIN_PER_SIDE
    return enough


def differences(methods: list[list[Subject]]) -> Differences:
    """Each method against the first, which has no gain over itself. Every mean is over the same concepts."""
    subjects = list(chain(*methods))
    first = subjects[0].columns
    keys = [key for key in sorted(first, key=first.__getitem__) if all(key in subject.columns for subject in subjects)]
    places = _same_labels(subjects, keys) if keys else None
    found = None
    if places:
        trial = _paired(methods, keys, places)
        is_defined = ~np.isnan(np.sum([[gain.value for gain in own.gains] for own in trial], axis=0))
        if is_defined.all():
            found = trial
        elif subjects[0].judged.truth.is_uniform:
            keys = list(compress(keys, is_defined))
        else:  # too few answers a side for a paired interval, though each has one of its own
            places = None
    elif keys:
        keys = list(compress(keys, _have_enough(subjects, keys)))
    if not keys:
        raise InputError(
            f"compare: {some(runs[0].name for runs in methods)} share no measured concept. Name their concepts alike, "
            "and give each at least five true labels on either side."
        )
    found = found or (_paired(methods, keys, places) if places else _unpaired(methods, keys))
    found = [
        Difference(found[0].areas, [Estimate()] * len(keys), Estimate()),
        *(_with_seeds(own, found[0].areas) for own in found[1:]),
    ]
    rows = places and [subject.judged.truth.rows[own] for subject, own in zip(subjects, places, strict=True)]
    return Differences(keys, found, rows)


def _right_answers(case: Case) -> pd.DataFrame | None:
    """Return whether each test row was classified rightly, and its group, by its id."""
    try:
        case.require(SCORES, CLASSES)
        found, population = case.once(decisions), case.evidence.population
    except Skipped:
        return None
    groups = np.arange(len(found.rows)) if found.groups is None else found.groups
    columns = {"is_right": (found.predicted == found.codes) * 1.0, "group": groups}
    return pd.DataFrame(columns, np.array(population.ids)[found.rows])


def accuracy_gain(first: list[Case], own: list[Case], *, same_images: bool) -> Estimate:
    """Return the difference in mean class accuracy. It is paired if every run classified the same images."""
    tables = [table for case in (*first, *own) if (table := _right_answers(case)) is not None]
    if len(tables) < len(first) + len(own):
        return Estimate()
    by_run = [[case.once(decisions).accuracy for case in cases] for cases in (first, own)]
    found = difference(mean_of_dependent(by_run[1]), mean_of_dependent(by_run[0]))
    hits = pd.concat([table["is_right"] for table in tables], axis=1).to_numpy()
    changes = hits[:, len(first) :].mean(axis=1) - hits[:, : len(first)].mean(axis=1)
    if same_images and not np.isnan(hits).any() and changes.any():
        margin = Z * changes.std(ddof=1) * np.sqrt(design_effect(changes, tables[0]["group"].to_numpy()) / len(changes))
        found = Estimate(found.value, found.value - margin, found.value + margin)
    return over_runs(found, *(np.array(runs)[:, 0] for runs in by_run))
