"""Finding each concept's rivals, and how its score fares against them. n rows, K concepts."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.groups import Groups
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import fold_numbers, generator
from cbm_audit.stats.rivals import Apart, auroc_apart, correlations, effective_rows, explained_by_strata

# A rival that leaves more than this share of a concept's own effective rows isn't its twin; the labels are just few.
_TWIN_SHARE = 0.5
_CLASS_DISCOUNT = 0.8


@dataclass(frozen=True)
class Contest:
    concept: int | None  # the rival's column, or None for the class
    apart: Apart
    explained: float  # the share of the score's variance that the rival explains
    is_opposed: bool = False


@dataclass(frozen=True)
class Contests:
    contests: list[Contest]
    explained_by_name: float
    is_fixed_by_class: bool
    twins: list[int]  # concepts that too few rows part from this one, the closest to the score first


@dataclass(frozen=True)
class RivalSearch:
    scores: np.ndarray  # (n, K)
    truth: np.ndarray  # (n, K)
    codes: np.ndarray  # (n,)
    units: Groups
    min_rows: float
    half: np.ndarray  # (n,) 0 or 1
    links: np.ndarray  # (K, K) correlations of each score with each concept
    links_by_half: np.ndarray  # (2, K, K)
    is_separable: np.ndarray  # (K, K)
    is_twin: np.ndarray  # (K, K)

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        truth: np.ndarray,
        codes: np.ndarray,
        units: Groups,
        are_rivals: np.ndarray,
        min_rows: float,
        seed: int,
    ) -> "RivalSearch":
        half = fold_numbers(np.zeros(len(truth)), 2, generator("rival halves", seed), units)
        by_half = np.array([correlations(scores[half == side], truth[half == side]) for side in (0, 1)])
        judged = np.where(np.isnan(scores), np.nan, truth)
        rows_apart = effective_rows(judged, truth)
        one_stratum = 0 * (truth if np.isnan(truth).any() else truth[:, :1])  # of the rows where the rival is known
        rows_together = effective_rows(judged, one_stratum)
        is_separable = are_rivals & (rows_apart >= min_rows)
        is_twin = are_rivals & ~is_separable & (rows_apart < _TWIN_SHARE * rows_together)
        links = correlations(scores, truth)
        scores, truth = np.asfortranarray(scores), np.asfortranarray(truth)  # from here on, a column at a time
        return cls(scores, truth, codes, units, min_rows, half, links, by_half, is_separable, is_twin)

    def all_contests(self) -> list[Contests]:
        shares = np.array_split(np.arange(self.scores.shape[1]), 8)
        return [found for share in parallel_map(self._contests_of, shares) for found in share]

    def _contests_of(self, concepts: np.ndarray) -> list[Contests]:
        return [self._contests(concept) for concept in concepts]

    def _apart(self, concept: int, strata: np.ndarray) -> Apart:
        return auroc_apart(self.scores[:, concept], self.truth[:, concept], strata, self.units)

    def _values(self, concept: int) -> np.ndarray:
        return np.nan_to_num(self.truth[:, concept], nan=-1).astype(int)

    def _against_concept(self, concept: int, candidates: np.ndarray) -> Contest:
        """Each half of the rows is judged against the rival that the other half chose, so the search costs nothing."""

        def closest(links: np.ndarray) -> int:
            # Of two that are equally close, such as a concept and its absence, name the one that raises the score.
            return int(candidates[(np.abs(links[candidates]) + 1e-6 * links[candidates]).argmax()])

        named = closest(self.links[concept])
        chosen = [closest(links[concept]) for links in self.links_by_half]
        strata = self._values(named)
        if chosen != [named, named]:
            strata = np.where(self.half == 0, self._values(chosen[1]), self._values(chosen[0]))
            strata = np.where(strata < 0, -1, 2 * self.half + strata)
        link = self.links[concept, named]
        return Contest(named, self._apart(concept, strata), float(link**2), bool(link < 0))

    def _explained_by_class(self, concept: int) -> float:
        """Many classes can mimic any one concept, so what the class explains counts in full only as far as the score
        follows this concept's prevalence in each class.
        """
        scores, known = self.scores[:, concept], self.codes >= 0
        truth, codes = self.truth[known, concept], self.codes[known]
        prevalence = ratio(np.bincount(codes, truth == 1), np.bincount(codes, ~np.isnan(truth)))[codes]
        as_a_guess = correlations(scores[known, None], prevalence[:, None]).item() ** 2
        in_any_way = explained_by_strata(scores, self.codes)
        return max(min(as_a_guess, in_any_way), _CLASS_DISCOUNT * in_any_way)

    def _contests(self, concept: int) -> Contests:
        separable, twins = np.flatnonzero(self.is_separable[concept]), np.flatnonzero(self.is_twin[concept])
        contests = [self._against_concept(concept, candidates) for candidates in (separable, twins) if len(candidates)]
        is_fixed_by_class = False
        if (self.codes >= 0).any():
            apart = self._apart(concept, self.codes)
            contests.append(Contest(None, apart, self._explained_by_class(concept)))
            judged = self.truth[(self.codes >= 0) & ~np.isnan(self.scores[:, concept]), concept, None]
            together = effective_rows(judged, np.zeros(judged.shape)).item()
            is_fixed_by_class = apart.effective_rows < min(self.min_rows, _TWIN_SHARE * together)
        closest_first = twins[np.argsort(-np.abs(self.links[concept, twins]), kind="stable")].tolist()
        return Contests(contests, float(self.links[concept, concept] ** 2), is_fixed_by_class, closest_first)
