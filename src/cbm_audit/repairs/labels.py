"""Repair with true labels: of the concepts' directions, or of their thresholds alone."""

from dataclasses import dataclass, replace

import numpy as np

from cbm_audit.auditing.checks.rivals import CLASS, TOP_SCORES
from cbm_audit.core.arrays import padded, unknown
from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.core.folds import FOLDS, Folds
from cbm_audit.core.groups import count_groups, groups_of, with_their_groups
from cbm_audit.core.names import name_key
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import REPAIR_PRECISION, precise_thresholds
from cbm_audit.data.fitted import FittedRows
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.ordering import arranged
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies import refit
from cbm_audit.remedies.base_scores import BaseScores, from_labeller, from_model, trusted_scores
from cbm_audit.repairs.evaluation import evaluate
from cbm_audit.repairs.new_head import with_new_head
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.classifiers import has_both_sides
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.precision import top_rows
from cbm_audit.stats.rivals import correlations

_MIN_PER_SIDE = 2
_FEW_LABELS = 50
_SURROGATE_ROWS = 50_000
_OWN_PULL = 0.05  # a row whose surrogate label moves its own score by more spreads than this counts as fitted


@dataclass(frozen=True)
class Options:
    concepts: tuple[str, ...] = ()  # only these are changed
    balance_within: str | None = None
    only_thresholds: bool = False
    all_labels: bool = False  # also those of test rows


def labels_to_fit(evidence: Evidence, options: Options) -> LabelSample:
    """A review asks only about test rows, so its answers count whatever the split."""
    truth = evidence.truth.with_groups(evidence.samples.groups)
    is_usable = evidence.samples.is_train[truth.rows] | options.all_labels | (not truth.is_uniform)
    return truth.among(is_usable[:, None] & truth.is_visible)


def repair_folds(truth: LabelSample, seed: int) -> Folds:
    if (count := count_groups(truth.groups, np.ones(len(truth), dtype=bool))) < 2 * FOLDS:
        unit = "rows" if truth.groups is None else "groups"
        raise InputError(
            f"A repair needs true labels for at least {2 * FOLDS} training {unit}, "
            f"and got {count}. Label more, or use those of the test rows too, with --all-labels (all_labels in Python)."
        )
    return Folds.random(len(truth), generator("repair folds", seed), truth.groups)


def _number_of(name: str, concepts: list[str], option: str) -> int:
    keys = [name_key(concept) for concept in concepts]
    if name_key(name) not in keys:
        raise InputError(f"{option}: there is no concept named {name!r}. {choices(name, concepts, 10)}")
    return keys.index(name_key(name))


def _to_change(evidence: Evidence, truth: LabelSample, options: Options) -> np.ndarray:
    """(K,) the concepts that were asked for and have enough labels."""
    named = [_number_of(name, evidence.concepts, "concepts") for name in options.concepts]
    is_wanted = np.isin(np.arange(len(evidence.concepts)), named) if named else True
    return has_both_sides(truth.labels, _MIN_PER_SIDE) & is_wanted


def _strata(evidence: Evidence, truth: LabelSample, concept: int, within: str) -> np.ndarray:
    """(n,) with -1 for unknown."""
    if within == CLASS:
        if not evidence.samples.class_names:
            raise InputError("Balancing within classes needs them. Give classes.")
        return evidence.samples.codes[truth.rows]
    if within == TOP_SCORES:
        if concept >= len(evidence.scores.names):
            raise InputError(f"Balancing among the top scores of {evidence.concepts[concept]!r} needs a model of it.")
        own = [concept]
        return (
            top_rows(evidence.scores.values[truth.rows][:, own], truth.labels[:, own], truth.weights[:, own])[:, 0] * 1
        )
    return np.nan_to_num(truth.labels[:, _number_of(within, evidence.concepts, "balance_within")], nan=-1).astype(int)


@dataclass(frozen=True)
class _Start:
    """The base scores, on the rows with true labels."""

    labeller: BaseScores | None
    model: BaseScores | None
    model_is_unseen: np.ndarray  # (K,) whether the model wasn't fitted on any of those rows
    labeller_rows: np.ndarray  # (N,) mask
    labeller_pull: np.ndarray  # (K,) by how many spreads a row's own label moves the labeller's projection of it


def _start(evidence: Evidence, truth: LabelSample, seed: int) -> _Start:
    samples, count, surrogate = evidence.samples, len(evidence.concepts), evidence.surrogate
    has_labels = ~np.isnan(surrogate.scores).all(axis=1) if surrogate else True
    others = at_most(np.flatnonzero(samples.is_train & has_labels), _SURROGATE_ROWS, generator("repair rows", seed))
    used = np.union1d(others, truth.rows) if surrogate or evidence.model else truth.rows
    values, places = samples.read(used), np.searchsorted(used, truth.rows)
    start = _Start(None, None, np.zeros(count, dtype=bool), np.isin(np.arange(len(samples)), used), np.zeros(count))
    if surrogate:
        labeller = from_labeller(values, surrogate.scores[used], groups_of(samples.groups, used), seed)
        pull = np.abs(labeller.layer(values) - labeller.scores).mean(axis=0)
        links = np.abs(np.diag(correlations(surrogate.scores[truth.rows], truth.labels)))
        beyond_chance = np.maximum(links - 2 / np.sqrt(np.maximum(truth.counts, 1)), 0)
        pull *= np.where(truth.counts >= _FEW_LABELS, beyond_chance, 1)  # it leaks the truth as far as it knows it
        start = replace(start, labeller=labeller.on(places), labeller_pull=pull)
    if evidence.model:
        trusted, seen = trusted_scores(evidence.model, evidence)
        is_unseen = padded(seen[truth.rows].any(axis=0).astype(float), count) == 0
        model = from_model(evidence.model, values, padded(trusted[used], count))
        start = replace(start, model=model.on(places), model_is_unseen=is_unseen)
    return start


def _with_kept(found: refit.Refit, start: _Start, is_changed: np.ndarray) -> refit.Refit:
    """A concept that isn't changed keeps the model's score, or else the labeller's projection."""
    weights, bias = found.layer.weights * is_changed[:, None], found.layer.bias * is_changed
    out_of_fold, share = found.out_of_fold * is_changed, found.labeller_share * is_changed
    for base in filter(None, (start.labeller, start.model)):
        kept = np.flatnonzero(~is_changed & base.layer.weights.any(axis=1))
        weights[kept], bias[kept] = base.layer.weights[kept], (base.layer.bias - base.cuts)[kept]
        out_of_fold[:, kept] = (base.scores - base.cuts)[:, kept]
        share[kept, kept] = base is start.labeller
    return refit.Refit(Linear(weights, bias), out_of_fold, share)


def _records(
    evidence: Evidence, truth: LabelSample, changed: np.ndarray, out_of_fold: np.ndarray, folds: Folds
) -> list[FittedRows]:
    """Of the labelled rows and the rest of their groups. A review has other rows for each concept."""
    samples = evidence.samples
    is_labelled = truth.is_labelled[:, None] if truth.is_uniform else ~np.isnan(truth.table)
    used = with_their_groups(samples.groups, is_labelled & changed)
    scores, numbers = np.full((len(samples), len(changed)), np.nan, dtype=np.float32), np.full(len(samples), -1)
    scores[truth.rows], numbers[truth.rows] = out_of_fold, folds.numbers
    rows = used.any(axis=1)
    record = replace(FittedRows.of(samples.activations, used), scores=scores[rows], folds=numbers[rows])
    return [record, *_rest_of_their_groups(evidence, np.flatnonzero(rows))]


def _rest_of_their_groups(evidence: Evidence, rows: np.ndarray) -> list[FittedRows]:
    """A record of those that aren't in memory, if there are any. They count for every concept, which keeps it small."""
    population, positions = evidence.population, evidence.samples.positions
    if population.groups is None or len(positions) == len(population):
        return []
    others = np.isin(population.groups, population.groups[positions[rows]])
    others[positions] = False
    return [FittedRows.of(population.activations, others)] if others.any() else []


def _inherited(evidence: Evidence, count: int) -> list[FittedRows]:
    return [record.inherited(count) for record in evidence.model.fitted] if evidence.model else []


def _new_directions(evidence: Evidence, truth: LabelSample, options: Options, seed: int) -> ConceptModel:
    samples, count = evidence.samples, len(evidence.concepts)
    folds, changed, values = repair_folds(truth, seed), _to_change(evidence, truth, options), samples.read(truth.rows)
    start = _start(evidence, truth, seed)
    if within := options.balance_within:
        strata = {concept: _strata(evidence, truth, concept, within) for concept in np.flatnonzero(changed).tolist()}
        found = refit.balanced_within(values, truth, folds, strata)
        changed = changed & found.layer.weights.any(axis=1)  # labels that never vary within a stratum can't be balanced
    if not within or not (changed.all() or start.model or start.labeller):
        plain = refit.combined(values, truth, folds, start.labeller, start.model, start.model_is_unseen)
        found = _merged(found, plain, changed) if within else plain
    if not (start.model or start.labeller):  # there is nothing to keep
        changed = has_both_sides(truth.labels, _MIN_PER_SIDE)
    found = _with_kept(found, start, changed)
    if not found.layer.weights.any():
        raise InputError(
            f"Neither the surrogate nor the true labels of {some(evidence.concepts)} vary. Label more rows."
        )

    records = [*_inherited(evidence, count), *_records(evidence, truth, changed, found.out_of_fold, folds)]
    if start.labeller:
        is_pulled = np.abs(start.labeller_pull @ found.labeller_share) > _OWN_PULL * spread_of(
            np.nan_to_num(found.out_of_fold)
        )
        records.append(FittedRows.of(samples.activations, start.labeller_rows[:, None] & is_pulled, from_labeller=True))
    had_none = np.isnan(padded(evidence.scores.thresholds, count)) & (
        evidence.surrogate is None or evidence.model is not None
    )
    model = ConceptModel(
        evidence.concepts,
        (found.layer,),
        np.where(had_none & ~changed, np.nan, 0.0),
        space=samples.activations.space,
        fitted=tuple(records),
        has_unrecorded_fit=bool(evidence.model and not evidence.model.records_every_fit),
        repairs=(*(evidence.model.repairs if evidence.model else ()), "labels"),
    )
    before = _scores_before(evidence, truth, start)
    table = evaluate(model, evidence, before, truth.rows, found.out_of_fold, seed)
    return with_new_head(replace(model, evaluation=table.assign(repaired=changed)), evidence, seed)


def _merged(first: refit.Refit, second: refit.Refit, is_first: np.ndarray) -> refit.Refit:
    weights = np.where(is_first[:, None], first.layer.weights, second.layer.weights)
    layer = Linear(weights, np.where(is_first, first.layer.bias, second.layer.bias))
    return refit.Refit(
        layer, np.where(is_first, first.out_of_fold, second.out_of_fold), second.labeller_share * ~is_first
    )


def _scores_before(evidence: Evidence, truth: LabelSample, start: _Start) -> tuple[np.ndarray, np.ndarray]:
    """(N, K) scores that haven't seen their row's true label, and their thresholds: the model's, or the labeller's."""
    count = len(evidence.concepts)
    if evidence.model:
        return padded(trusted_scores(evidence.model, evidence)[0], count), padded(evidence.scores.thresholds, count)
    if evidence.scores.names:
        return padded(evidence.scores.values, count), padded(evidence.scores.thresholds, count)
    if start.labeller is None or evidence.surrogate is None:
        return unknown(len(evidence.samples), count), unknown(count)
    scores = map_rows(start.labeller.layer, evidence.samples.activations.values)
    scores[truth.rows] = start.labeller.scores
    return np.where(np.isnan(evidence.surrogate.scores).all(axis=0), np.nan, scores), start.labeller.cuts


def _new_thresholds(evidence: Evidence, truth: LabelSample, options: Options, seed: int) -> ConceptModel:
    if (model := evidence.model) is None:
        raise InputError("Setting only the thresholds needs a model. Give one.")
    units, count, folds = len(model.concept_names), len(evidence.concepts), repair_folds(truth, seed)
    before, old = padded(trusted_scores(model, evidence)[0], count), padded(model.thresholds, count)
    scores, is_wanted = before[truth.rows], _to_change(evidence, truth, options)

    def cuts_from(used: np.ndarray | slice) -> np.ndarray:
        return precise_thresholds(scores[used], truth.labels[used], truth.weights[used], REPAIR_PRECISION)

    best = cuts_from(slice(None))
    changed = is_wanted & ~np.isnan(best)
    cuts = np.where(changed, best, old)

    def recentred(fold: np.ndarray) -> np.ndarray:
        own = cuts_from(~fold)
        return scores[fold] - np.nan_to_num(np.where(changed & ~np.isnan(own), own, cuts))

    out_of_fold = folds.out_of_fold(recentred)
    records = _records(evidence, truth.of_concepts(np.arange(units)), changed[:units], out_of_fold[:, :units], folds)
    fitted = (*_inherited(evidence, units), *records)
    moved = replace(
        model.recentred(cuts[:units]),
        fitted=fitted,
        has_unrecorded_fit=not model.records_every_fit,
        repairs=(*model.repairs, "thresholds"),
    )
    table = evaluate(moved, evidence, (before, old), truth.rows, out_of_fold, seed)
    return replace(moved, evaluation=table.assign(repaired=changed[:units]))


def repair_concepts(evidence: Evidence, seed: int, options: Options | None = None) -> ConceptModel:
    if not evidence.samples.width:
        raise InputError("A repair needs the backbone's activations. Give them.")
    evidence, options = arranged(evidence), options or Options()
    if options.only_thresholds and options.balance_within:
        raise InputError("only_thresholds changes no direction, so it can't be balanced. Give one of the two options.")
    how = _new_thresholds if options.only_thresholds else _new_directions
    return how(evidence, labels_to_fit(evidence, options), options, seed)
