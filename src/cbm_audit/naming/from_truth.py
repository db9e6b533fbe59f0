"""Names from true labels: each unit's concept, and each concept's units. U units, K concepts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from cbm_audit.core.arrays import known_mean
from cbm_audit.naming.judging import Judge
from cbm_audit.naming.search import NONE, Choice, Links, paired_correlations, second_names
from cbm_audit.naming.units import Units
from cbm_audit.stats.agreement import MIN_PER_SIDE, auroc_gain

CARRIED, SPLIT, IN_DOUBT, NO_UNIT, UNMEASURED = "one unit", "split", "in doubt", "no unit", "not measurable"
STATUSES = (CARRIED, SPLIT, IN_DOUBT, NO_UNIT, UNMEASURED)
_BY_VERDICT = {"faithful": CARRIED, "at risk": IN_DOUBT, "unfaithful": NO_UNIT, "not measurable": UNMEASURED}
_MOST_PARTS = 20
_NEARLY_BEST = 0.8  # of a unit's best correlation. Concepts that go together then share their units.
_TOO_FEW = f"The choosing rows have fewer than {MIN_PER_SIDE} true labels with it or without it."


@dataclass(frozen=True, eq=False)
class Search:
    """The choosing rows that have true labels, and the units' correlations there."""

    units: Units
    rows: np.ndarray  # (n,) their numbers in the input
    labels: np.ndarray  # (n, K)
    links: Links
    choice: Choice
    is_searched: np.ndarray  # (K,) whether a concept has enough labels of both kinds

    @classmethod
    def of(cls, units: Units, rows: np.ndarray, labels: np.ndarray, names: list[str]) -> "Search":
        is_searched = np.minimum((labels == 1).sum(axis=0), (labels == 0).sum(axis=0)) >= MIN_PER_SIDE
        shape = len(units), labels.shape[1]
        links = Links(np.zeros(shape), np.zeros(shape, dtype=bool))
        if is_searched.any():
            found = Links.of(units, rows, labels, int(is_searched.sum()))
            links = Links(found.correlation, found.is_clear & is_searched)
        return cls(units, rows, labels, links, links.best(names), is_searched)

    def parts_of(self, concept: int) -> tuple[np.ndarray, np.ndarray]:
        """Some of the units that follow the concept, and the weights of their sum, by non-negative least squares."""
        own = self.links.correlation[:, concept]
        candidates = np.flatnonzero(self.links.is_clear[:, concept] & (own >= _NEARLY_BEST * self.choice.correlation))
        candidates = candidates[np.argsort(-own[candidates], kind="stable")[:_MOST_PARTS]]
        if len(candidates) < 2:
            return candidates, np.ones(len(candidates))
        known = ~np.isnan(self.labels[:, concept])
        values, labels = self.units.columns(self.rows[known], candidates), self.labels[known, concept]
        weights = nnls(np.nan_to_num(values - known_mean(values, axis=0)), labels - labels.mean())[0]
        return candidates[weights > 0], weights[weights > 0]


def named_units(search: Search, judge: Judge) -> pd.DataFrame:
    """A row for each unit that got a name, indexed by its number."""
    units, first, names = search.units, search.choice.column, np.array(judge.case.concepts, dtype=object)
    named = np.flatnonzero(first != NONE)
    table = judge.of_units(units, named, first[named]).set_axis(named)
    second = second_names(search.links, first, search.labels, judge.case.concepts)
    # A unit that is no better than chance for its first name can't carry two.
    doubles = named[(second[named] != NONE) & (table["auroc_low"] > 0.5).to_numpy()]
    doubles = doubles[judge.carry_both(units, doubles, first[doubles], second[doubles])]
    held_out = paired_correlations(units, judge.rows[judge.truth.rows], judge.truth.labels, first)
    return table.assign(
        concept=names[first[named]],
        correlation=held_out[named],
        also_carries=pd.Series(names[second[doubles]], index=doubles, dtype=object),
    )


def _best_units(search: Search, judge: Judge, named: pd.DataFrame) -> pd.DataFrame:
    """For each searched concept, a unit that passed under its name, or else the most correlated, whatever its name."""
    concepts = np.flatnonzero(search.is_searched)
    has_passed = np.isin(np.arange(len(search.units)), named.index[named["verdict"] == "faithful"])
    passes = has_passed[:, None] & (search.choice.column[:, None] == concepts)
    best = (search.links.correlation[:, concepts] + 2 * passes).argmax(axis=0)
    is_judged = search.choice.column[best] == concepts
    others = judge.of_units(search.units, best[~is_judged], concepts[~is_judged]).set_axis(concepts[~is_judged])
    found = [named.loc[best[is_judged]].set_axis(concepts[is_judged]), others]
    table = pd.concat([part for part in found if len(part)] or [others]).loc[concepts]
    return table.assign(best=best)


def _splits(search: Search, judge: Judge, best: pd.Series) -> pd.DataFrame:
    """The concepts, of those with these best units, that a sum of units is shown to track better, and well."""
    units, truth = search.units, judge.truth
    parts = {concept: found for concept in best.index if len((found := search.parts_of(concept))[0]) > 1}
    concepts, sums = np.array(list(parts), dtype=int), np.zeros((len(judge.rows), len(parts)))
    for column, (numbers, weights) in enumerate(parts.values()):
        sums[:, column] = units.columns(judge.rows, numbers) @ weights
    table = judge.of_scores(sums, concepts).set_axis(concepts)
    single = units.columns(judge.rows[truth.rows], best[concepts].to_numpy(int))
    own = truth.of_concepts(concepts)
    gain, low, _ = auroc_gain(single, sums[truth.rows], own.labels, own.groups, own.weights)
    is_better = (table["verdict"] == "at risk") & (gain >= judge.case.rules.useful_gain)
    table["parts"] = ["; ".join(str(units.labels[unit]) for unit in numbers) for numbers, _ in parts.values()]
    return table[(low > 0) & (is_better | (table["verdict"] == "faithful"))]


def coverage(search: Search, judge: Judge, named: pd.DataFrame) -> pd.DataFrame:
    """A row for each concept: whether one unit carries it, several together, or none."""
    best = _best_units(search, judge, named)
    splits = _splits(search, judge, best["best"][best["verdict"].isin(["at risk", "unfaithful"])])
    status = best["verdict"].map(_BY_VERDICT).mask(best.index.isin(splits.index), SPLIT)
    concepts = pd.RangeIndex(len(search.is_searched))
    chosen = search.choice.column
    passed = chosen[named.index[named["verdict"] == "faithful"]]
    table = {
        "concept": pd.Series(judge.case.concepts, dtype=object),
        "carried_by": status.reindex(concepts, fill_value=UNMEASURED),
        "n_units": np.bincount(chosen[chosen != NONE], minlength=len(concepts)),
        "n_faithful": np.bincount(passed, minlength=len(concepts)),
        "best_unit": pd.Series([search.units.labels[unit] for unit in best["best"]], best.index, dtype=object),
        "verdict": best["verdict"].reindex(concepts, fill_value="not measurable"),
        "reason": best["reason"].reindex(concepts, fill_value=_TOO_FEW),
        **{name: best[name] for name in ("auroc", "auroc_low", "auroc_high")},
        "split_over": splits["parts"],
        "verdict_sum": splits["verdict"],
        **{f"auroc_sum{end}": splits[f"auroc{end}"] for end in ("", "_low", "_high")},
    }
    return pd.DataFrame(table, index=concepts)
