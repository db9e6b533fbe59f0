"""The one estimator for each remedy. An audit's trial and the repair both call it, so they agree."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cbm_audit.core.arrays import padded, unknown
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.folds import FOLDS, Folds
from cbm_audit.core.groups import count_groups, groups_of, with_their_groups
from cbm_audit.core.names import name_key
from cbm_audit.core.parallel import map_rows, parallel_map
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import REPAIR_PRECISION, precise_thresholds
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.streaming import blocks_of, rows_to_stream
from cbm_audit.evidence.views import labeller_of
from cbm_audit.remedies import refit
from cbm_audit.remedies.base_scores import ROWS_PER_FEATURE, BaseScores, from_labeller, from_model, trusted_scores
from cbm_audit.remedies.refit import Refit
from cbm_audit.solvers import balanced
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats import raters
from cbm_audit.stats.precision import top_rows

CLASS, TOP_SCORES = "class", "top-scores"  # what a refit can be balanced within, besides a concept
MIN_GROUPS = 2 * FOLDS
_SURROGATE_ROWS = 50_000

Scored = tuple[np.ndarray, np.ndarray]  # scores (N, K), and thresholds (K,)
Block = tuple[int, int]  # a range of features


@dataclass(frozen=True)
class Fix:
    """What is done to one concept."""

    kind: Literal["refit", "balance", "threshold"] = "refit"
    within: str = ""  # what a balanced refit holds fixed: CLASS, TOP_SCORES or a concept


def labels_to_fit(evidence: Evidence, *, all_labels: bool = False) -> LabelSample:
    """Return the training rows' labels, by the raters' majority. A review's answers count whatever the split."""
    truth = evidence.truth.with_groups(evidence.samples.groups)
    if truth.raters and truth.is_uniform:  # an audit leaves disputed labels out, by a rule that depends on the model
        truth = replace(truth, labels=raters.majority(np.array(list(truth.raters.values()))).labels)
    is_usable = evidence.samples.is_train[truth.rows] | all_labels | (not truth.is_uniform)
    return truth.among(is_usable[:, None] & truth.is_visible)


def number_of(name: str, concepts: list[str], option: str) -> int:
    keys = [name_key(concept) for concept in concepts]
    if name_key(name) not in keys:
        raise InputError(f"{option}: there is no concept named {name!r}. {choices(name, concepts, 10)}")
    return keys.index(name_key(name))


def strata_within(within: str, concept: int, evidence: Evidence, classes: np.ndarray, truth: LabelSample) -> np.ndarray:
    """Return the (n,) stratum of each of the sample's rows, with -1 for unknown."""
    if within == CLASS:
        if (classes < 0).all():
            raise InputError("Balancing within classes needs them. Give classes.")
        return classes[truth.rows]
    if within != TOP_SCORES:
        return np.nan_to_num(truth.labels[:, number_of(within, evidence.concepts, "balance_within")], nan=-1).astype(
            int
        )
    if concept >= len(evidence.scores.names):
        raise InputError(f"Balancing among the top scores of {evidence.concepts[concept]!r} needs a model of it.")
    own = [concept]
    return top_rows(evidence.scores.values[truth.rows][:, own], truth.labels[:, own], truth.weights[:, own])[:, 0] * 1


def _blocks_of(evidence: Evidence) -> list[Block] | None:
    """Return the features that each concept of a part-pooled model reads: its part's, or else the usual ones."""
    model = evidence.model
    if model is None or model.parts is None or model.directions is None:
        return None
    blocks = model.parts.blocks(evidence.samples.width)
    read = [max(blocks, key=lambda block: np.abs(row[slice(*block)]).sum()) for row in model.directions]
    return read + blocks[:1] * (len(evidence.concepts) - len(read))


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits concepts on the n rows of `truth`. Whatever several concepts share is computed once."""

    evidence: Evidence
    truth: LabelSample
    seed: int
    classes: np.ndarray  # (N,) to balance within
    blocks: list[Block] | None  # the features that each concept may read, if not all

    @classmethod
    def of(cls, evidence: Evidence, truth: LabelSample, seed: int, classes: np.ndarray | None = None) -> "Refitter":
        if (count := count_groups(truth.groups, np.ones(len(truth), dtype=bool))) < MIN_GROUPS:
            raise InputError(
                f"A repair needs true labels for at least {MIN_GROUPS} training "
                f"{'rows' if truth.groups is None else 'groups'}, and got {count}. Label more, or use those of the "
                "test rows too, with --all-labels (all_labels in Python)."
            )
        return cls(evidence, truth, seed, evidence.samples.codes if classes is None else classes, _blocks_of(evidence))

    @cached_property
    def folds(self) -> Folds:
        return Folds.random(len(self.truth), generator("repair folds", self.seed), self.truth.groups)

    @cached_property
    def _values(self) -> np.ndarray:
        return self.evidence.samples.read(self.truth.rows)

    @cached_property
    def base_rows(self) -> np.ndarray:
        """The rows from which the labeller's projection is learnt, and the model's scores are standardised."""
        samples, surrogate = self.evidence.samples, self.evidence.surrogate
        has_labels = ~np.isnan(surrogate.scores).all(axis=1) if surrogate else True
        rows = np.flatnonzero(samples.is_train & has_labels)
        return np.union1d(at_most(rows, _SURROGATE_ROWS, generator("repair rows", self.seed)), self.truth.rows)

    def _on_labelled_rows(self, base: BaseScores) -> BaseScores:
        return base.on(np.searchsorted(self.base_rows, self.truth.rows))

    @cached_property
    def _streamed_rows(self) -> np.ndarray | None:
        """The unlabelled rows of a large input, if they are enough to learn the labeller's projection by themselves."""
        rows = rows_to_stream(self.evidence, self.base_rows, left_out=self.truth.rows)
        return rows if len(rows) >= ROWS_PER_FEATURE * self.evidence.samples.width else None

    def _from_labeller(self, left_out: np.ndarray) -> BaseScores:
        """Return the labeller's projection, learnt without those rows and their groups."""
        samples, rows, streamed = self.evidence.samples, self.base_rows, self._streamed_rows
        groups = groups_of(samples.groups, rows)
        is_left_out = with_their_groups(groups, np.isin(rows, left_out))
        targets = np.where(is_left_out[:, None], np.nan, labeller_of(self.evidence).scores[rows])
        blocks = [] if streamed is None else blocks_of(self.evidence, streamed)
        return self._on_labelled_rows(from_labeller(samples.read(rows), targets, groups, self.seed, blocks))

    @cached_property
    def labeller(self) -> BaseScores | None:
        return self._from_labeller(np.empty(0, dtype=int)) if self.evidence.surrogate else None

    def _labeller_without(self, fold: np.ndarray) -> np.ndarray:
        return self._from_labeller(self.truth.rows[fold]).scores

    @cached_property
    def _trusted(self) -> tuple[np.ndarray, np.ndarray]:
        """The (N, K) scores that haven't seen their row's true label, and the (K,) concepts that saw none of ours."""
        evidence, count = self.evidence, len(self.evidence.concepts)
        if evidence.model is None:
            return padded(evidence.scores.values, count), np.zeros(count, dtype=bool)
        scores, seen = trusted_scores(evidence.model, evidence)
        return padded(scores, count), padded(seen[self.truth.rows].any(axis=0).astype(float), count) == 0

    @cached_property
    def model(self) -> BaseScores | None:
        if self.evidence.model is None:
            return None
        values, trusted = self.evidence.samples.read(self.base_rows), self._trusted[0][self.base_rows]
        return self._on_labelled_rows(from_model(self.evidence.model, values, trusted))

    @cached_property
    def before(self) -> Scored:
        """The scores to improve on, none of which has seen its row's true label: the model's, or the labeller's."""
        evidence, count = self.evidence, len(self.evidence.concepts)
        if evidence.scores.names:
            return self._trusted[0], padded(evidence.scores.thresholds, count)
        if self.labeller is None or evidence.surrogate is None:
            return unknown(len(evidence.samples), count), unknown(count)
        scores = map_rows(self.labeller.layer, evidence.samples.activations.values)
        scores[self.truth.rows] = self.labeller.scores
        return np.where(np.isnan(evidence.surrogate.scores).all(axis=0), np.nan, scores), self.labeller.cuts

    @cached_property
    def plain(self) -> Refit:
        """The plain refit of every concept. At a part, a concept learns from its true labels alone."""
        if self.blocks is None:
            without = self._labeller_without if self.labeller and self._streamed_rows is None else None
            bases = self.labeller, self.model
            return refit.combined(self._values, self.truth, self.folds, *bases, self._trusted[1], without)
        by_concept: dict[int, Refit] = {}
        for block in sorted(set(self.blocks)):
            concepts = np.flatnonzero([each == block for each in self.blocks])
            truth, no_model = self.truth.of_concepts(concepts), np.zeros(len(concepts), dtype=bool)
            found = refit.combined(self._values[:, slice(*block)], truth, self.folds, None, None, no_model)
            by_concept |= {k: self._of_one(found, place, block) for place, k in enumerate(concepts.tolist())}
        return refit.joined([by_concept[concept] for concept in range(len(self.blocks))])

    def _of_one(self, found: Refit, place: int, block: Block) -> Refit:
        """Take one concept from a fit on a block of features, without a labeller."""
        weights = np.pad(found.layer.weights[[place]], ((0, 0), (block[0], self.evidence.samples.width - block[1])))
        no_labeller = np.zeros((len(self.evidence.concepts), 1))
        return Refit(Linear(weights, found.layer.bias[[place]]), found.out_of_fold[:, [place]], no_labeller)

    @cached_property
    def _bases(self) -> dict[Block, Basis]:
        blocks = set(self.blocks or [(0, self.evidence.samples.width)])
        return {block: Basis.of(self._values[:, slice(*block)]).leading(balanced.AXES) for block in blocks}

    def _balanced(self, concept: int, within: str) -> Refit:
        block = self.blocks[concept] if self.blocks else (0, self.evidence.samples.width)
        strata = strata_within(within, concept, self.evidence, self.classes, self.truth)
        found = refit.balanced_within(
            self._bases[block], self.truth.of_concepts(np.array([concept])), self.folds, strata
        )
        return self._of_one(found, 0, block)

    def new_threshold(self, concept: int, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the cut for one concept's (n,) scores, and those scores less a cut that didn't see their fold.

        For scores without a model, the cut is that of the rule "tuned".
        """
        labels, weights = self.truth.labels[:, [concept]], self.truth.weights[:, [concept]]
        precision = REPAIR_PRECISION if self.evidence.model else 0

        def cut(used: np.ndarray | slice) -> float:
            return float(precise_thresholds(scores[used, None], labels[used], weights[used], precision)[0])

        best = cut(slice(None))
        return best, self.folds.out_of_fold(lambda fold: scores[fold] - np.nan_to_num(cut(~fold), nan=best))

    def kept(self, concept: int, *, with_new_threshold: bool = False) -> Refit | None:
        """Return the concept as the model has it, or else as the labeller's projection does, if either does."""
        for base in filter(None, (self.model, self.labeller)):
            if base.layer.weights[concept].any():
                cut, centred = base.cuts[concept], base.scores[:, concept] - base.cuts[concept]
                if with_new_threshold:
                    cut, centred = self.new_threshold(concept, base.scores[:, concept])
                layer = Linear(base.layer.weights[[concept]], base.layer.bias[[concept]] - cut)
                share = (np.arange(len(base.cuts)) == concept)[:, None] * float(base is self.labeller)
                return None if np.isnan(cut) else Refit(layer, centred[:, None], share)
        return None

    def fixed(self, concept: int, fix: Fix) -> Refit | None:
        """Return one concept after the fix, or None if its labels don't allow that."""
        if fix.kind == "threshold":
            return self.kept(concept, with_new_threshold=True)
        found = self._balanced(concept, fix.within) if fix.kind == "balance" else self.plain.of_concept(concept)
        return found if found.layer.weights.any() else None

    def share_work(self, kinds: set[str]) -> None:
        """Do what all concepts share for those kinds of fix, so that they can then be fixed side by side."""
        _ = self.folds, self.before, "refit" in kinds and self.plain, "balance" in kinds and self._bases

    def fit(self, plan: Mapping[int, Fix]) -> tuple[Refit, np.ndarray]:
        """Return all K concepts, and the mask of those that changed. One that there is nothing to keep of is fitted."""
        self.share_work({fix.kind for fix in plan.values()})
        fixed = dict(zip(plan, parallel_map(lambda concept: self.fixed(concept, plan[concept]), plan), strict=True))
        concepts, changed = [], np.zeros(len(self.evidence.concepts), dtype=bool)
        for concept in range(len(changed)):
            kept = None if fixed.get(concept) else self.kept(concept)
            concepts.append(fixed.get(concept) or kept or self.plain.of_concept(concept))
            changed[concept] = kept is None and concepts[-1].layer.weights.any()
        return refit.joined(concepts), changed
