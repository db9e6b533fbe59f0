"""Finding each concept's rivals, and how its score fares against them. n rows, K concepts.

The candidates are the class, and the concept that correlates most with the normal scores, chosen by cross-fitting. The
rival is the one that explains most variance, among those that lower the AUROC if any do. Many classes can mimic any
concept, so the class is credited with as little as 0.8 of what it explains.
"""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.folds import FOLDS, fold_numbers
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import generator
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.stats.ranks import normal_scores
from cbm_audit.stats.rivals import StratifiedAuroc, correlations, effective_rows, explained_by_strata, stratified_auroc

# A rival that leaves more than this share of a concept's own effective rows isn't its twin; the labels are just few.
_TWIN_SHARE = 0.5
_STRAY_SHARE = 0.0075  # of the rows. So few may part two concepts through slips in the labels alone.
_MIN_SHARED_ROWS = 5  # effective rows on which a twin must be known
_CLASS_DISCOUNT = 0.8
_MOST_TWINS = 10


@dataclass(frozen=True)
class RivalTest:
    concept: int | None  # the rival's column, or None for the class
    stratified: StratifiedAuroc
    explained: float  # the share of the variance of the score's normal scores that the rival explains
    is_opposed: bool = False


@dataclass(frozen=True)
class RivalTests:
    tests: list[RivalTest]
    explained_by_name: float
    within_class: StratifiedAuroc | None  # None without classes
    is_fixed_by_class: bool
    twins: dict[int, StratifiedAuroc]  # concepts that few rows part from this one, the closest to the score first


def _closest(links: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(K,) each score's closest allowed concept. Of a concept and its absence, it is the one that raises the score."""
    return np.where(allowed, np.abs(links) + 1e-6 * links, -1).argmax(axis=1)


@dataclass(frozen=True)
class _Candidates:
    allowed: np.ndarray  # (K, K)
    named: np.ndarray  # (K,) the closest on all rows
    by_fold: np.ndarray  # (folds, K) the closest without that fold


@dataclass(frozen=True)
class RivalSearch:
    scores: np.ndarray  # (n, K) normal scores, so that only their order counts
    truth: LabelSample
    codes: np.ndarray  # (n,)
    min_rows: float
    fold: np.ndarray  # (n,)
    links: np.ndarray  # (K, K) correlations of each score with each concept
    separable: _Candidates
    twins: _Candidates

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        truth: LabelSample,
        codes: np.ndarray,
        are_rivals: np.ndarray,
        min_rows: float,
        seed: int,
    ) -> "RivalSearch":
        labels, judged = truth.labels, np.where(np.isnan(scores), np.nan, truth.labels)
        scores = normal_scores(scores)
        rows_apart = effective_rows(judged, labels)
        one_stratum = 0 * (labels if np.isnan(labels).any() else labels[:, :1])  # of the rows where the rival is known
        rows_together = effective_rows(judged, one_stratum)
        is_known_enough = rows_together >= np.minimum(_MIN_SHARED_ROWS, rows_together.max(axis=1, keepdims=True) / 2)
        bar = np.maximum(min_rows, _STRAY_SHARE * truth.counts)[:, None]
        is_twin = are_rivals & is_known_enough & (rows_apart < np.minimum(bar, _TWIN_SHARE * rows_together))
        kinds = are_rivals & ~is_twin & (rows_apart >= min_rows), is_twin
        fold = fold_numbers(np.zeros(len(truth)), FOLDS, generator("rival folds", seed), truth.groups)
        links_by_fold = (correlations(scores[fold != number], labels[fold != number]) for number in range(FOLDS))
        chosen = np.array([[_closest(links, allowed) for allowed in kinds] for links in links_by_fold])
        links = correlations(scores, labels)
        separable, twins = (
            _Candidates(allowed, _closest(links, allowed), chosen[:, kind]) for kind, allowed in enumerate(kinds)
        )
        return cls(scores, truth, codes, min_rows, fold, links, separable, twins)

    def all_tests(self) -> list[RivalTests]:
        shares = np.array_split(np.arange(self.scores.shape[1]), 8)
        return [found for share in parallel_map(self._tests_of, shares) for found in share]

    def _tests_of(self, concepts: np.ndarray) -> list[RivalTests]:
        return [self._tests(concept) for concept in concepts]

    def _stratified(self, concept: int, strata: np.ndarray, rival_weights: np.ndarray | float = 1) -> StratifiedAuroc:
        weights = self.truth.weights[:, concept] * rival_weights  # both labels had to be drawn
        return stratified_auroc(
            self.scores[:, concept], self.truth.labels[:, concept], strata, self.truth.groups, weights
        )

    def _against_concept(self, concept: int, candidates: _Candidates) -> RivalTest:
        """Each fold of the rows is judged against the rival that the other folds chose, so the search costs nothing."""
        rivals, which = np.unique(candidates.by_fold[:, concept], return_inverse=True)
        cells = np.arange(len(self.truth)), rivals[which[self.fold]]
        strata = np.nan_to_num(2 * which[self.fold] + self.truth.labels[cells], nan=-1).astype(int)
        named = int(candidates.named[concept])
        link = self.links[concept, named]
        return RivalTest(
            named, self._stratified(concept, strata, self.truth.weights[cells]), float(link**2), bool(link < 0)
        )

    def _explained_by_class(self, concept: int) -> float:
        """Many classes can mimic any one concept, so what the class explains counts in full only as far as the score
        follows this concept's prevalence in each class.
        """
        scores, known = self.scores[:, concept], self.codes >= 0
        truth, codes = self.truth.labels[known, concept], self.codes[known]
        prevalence = ratio(np.bincount(codes, truth == 1), np.bincount(codes, ~np.isnan(truth)))[codes]
        as_a_guess = correlations(scores[known, None], prevalence[:, None]).item() ** 2
        in_any_way = explained_by_strata(scores, self.codes)
        return max(min(as_a_guess, in_any_way), _CLASS_DISCOUNT * in_any_way)

    def _is_fixed_by_class(self, concept: int, rows_apart: float) -> bool:
        """Tell whether few rows differ within a class, and far fewer than if the class said nothing of the concept."""
        used = (self.codes >= 0) & ~np.isnan(self.scores[:, concept] + self.truth.labels[:, concept])
        judged = self.truth.labels[used, concept, None]
        pairs_left = (used.sum() - len(np.unique(self.codes[used]))) / max(used.sum() - 1, 1)
        if_unrelated = effective_rows(judged, np.zeros(judged.shape)).item() * pairs_left
        return rows_apart < min(max(self.min_rows, _STRAY_SHARE * len(judged)), _TWIN_SHARE * if_unrelated)

    def _against_twin(self, concept: int, twin: int) -> StratifiedAuroc:
        strata = np.nan_to_num(self.truth.labels[:, twin], nan=-1).astype(int)
        return self._stratified(concept, strata, self.truth.weights[:, twin])

    def _tests(self, concept: int) -> RivalTests:
        stray_rows = _STRAY_SHARE * self.truth.counts[concept]
        tests = []
        if self.separable.allowed[concept].any():
            tests.append(self._against_concept(concept, self.separable))
        if len(twins := np.flatnonzero(self.twins.allowed[concept])):
            twin = self._against_concept(concept, self.twins)
            if twin.stratified.effective_rows >= stray_rows:
                tests.append(twin)
        within_class, is_fixed = None, False
        if (self.codes >= 0).any():
            within_class = self._stratified(concept, self.codes)
            is_fixed = self._is_fixed_by_class(concept, within_class.effective_rows)
            if not is_fixed or within_class.effective_rows >= stray_rows:
                tests.append(RivalTest(None, within_class, self._explained_by_class(concept)))
        closest_first = twins[np.argsort(-np.abs(self.links[concept, twins]).round(6), kind="stable")].tolist()
        by_twin = {twin: self._against_twin(concept, twin) for twin in closest_first[:_MOST_TWINS]}
        return RivalTests(tests, float(self.links[concept, concept] ** 2), within_class, is_fixed, by_twin)
