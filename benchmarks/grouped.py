"""False alarms and the coverage of 95% intervals where rows come in groups, with the groups given and ignored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.harness import Result
from cbm_audit import domain_divergence, surrogate_errors
from cbm_audit.core.groups import Groups
from cbm_audit.stats.agreement import auroc_gain, auroc_with_interval, rates
from cbm_audit.stats.confusions import find_confusions
from cbm_audit.stats.divergence import score_divergence
from cbm_audit.stats.precision import average_precision, precision
from cbm_audit.stats.rivals import stratified_auroc

ROWS, FEATURES, CONCEPTS = 600, 64, 10
LABELLED_SETS, SHIFTED_SETS, SCORES = 100, 500, 1000
SIZES = {"1": [1], "2": [2], "5": [5], "20": [20], "mixed": [1, 1, 1, 2, 2, 3, 5, 5, 20]}
SHARED = 0.8  # of the variance of anything that varies within a group
KINDS_OF_SCORE = ((0.3, 0.75), (0.3, 0.95), (0.1, 0.9))  # prevalence, AUROC


@dataclass(frozen=True)
class _World:
    groups: np.ndarray
    truth_is_constant: bool  # within a group
    rng: np.random.Generator

    def noise(self, columns: int, shared: float = SHARED) -> np.ndarray:
        """Standard normal, with that share of its variance common to a group."""
        of_group, of_row = self.rng.normal(size=(2, ROWS, columns))
        return np.sqrt(shared) * of_group[self.groups] + np.sqrt(1 - shared) * of_row

    def truth(self, columns: int, prevalence: float) -> np.ndarray:
        return (self.noise(columns, 1 if self.truth_is_constant else 0.5) < norm.ppf(prevalence)) * 1.0

    def activations(self, truth: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        return truth @ mixing + self.noise(FEATURES)


def _label_alarms(world: _World, seed: int) -> dict[tuple[str, bool], np.ndarray]:
    """A fifth of the labels are flipped, mostly a group at a time, whatever the activations and the class."""
    truth = world.truth(CONCEPTS, 0.3)
    values = world.activations(truth, world.rng.normal(size=(CONCEPTS, FEATURES)) / 2)
    labels = np.where(world.noise(CONCEPTS) < norm.ppf(0.2), 1 - truth, truth)
    classes = np.eye(5)[world.rng.integers(5, size=ROWS)[world.groups]]
    alarms = {}
    for given, groups in ((True, world.groups), (False, None)):
        p_values = surrogate_errors(values, labels, truth, groups=groups, seed=seed).table["p_value"]
        alarms["conditional test", given] = p_values.dropna().to_numpy() < 0.05
        named = find_confusions(labels, truth, classes, seed, groups=groups)
        alarms["named confusion", given] = np.array([confusion is not None for confusion in named])
    return alarms


def _shift_alarms(world: _World, seed: int) -> dict[tuple[str, bool], np.ndarray]:
    """Two sets of different groups from one population. An alarm is an interval above 0."""
    mixing, truths = world.rng.normal(size=(CONCEPTS, FEATURES)) / 2, [world.truth(CONCEPTS, 0.3) for _ in range(2)]
    source, target = (world.activations(truth, mixing) for truth in truths)
    alarms = {}
    for given, groups in ((True, (world.groups, world.groups + ROWS)), (False, (None, None))):
        alarms["divergence", given] = np.array([domain_divergence(source, target, groups=groups, seed=seed).low > 0])
        along = score_divergence(source @ mixing[0], target @ mixing[0], truths[0][:, 0], seed, groups)
        alarms["divergence by concept", given] = np.array([along.low > 0])
    return alarms


def _population(prevalence: float, area: float) -> dict[str, float]:
    """The true values for scores of gap x truth + standard normal noise, which fire above half the gap."""
    gap = np.sqrt(2) * norm.ppf(area)

    def precision_at(cuts: np.ndarray) -> np.ndarray:
        hits = prevalence * norm.sf(cuts - gap)
        return hits / (hits + (1 - prevalence) * norm.sf(cuts))

    wrong = norm.sf(gap / 2)
    return {
        "AUROC": area,
        "AUROC within strata": area,
        "AUROC gain": area - norm.cdf(gap / 2),
        "average precision": precision_at(gap + norm.ppf((np.arange(10_000) + 0.5) / 10_000)).mean(),
        "precision": float(precision_at(gap / 2)),
        "balanced accuracy": 1 - wrong,
        "error rate": wrong,
        "miss rate": wrong,
        "false-alarm rate": wrong,
    }


def _intervals(
    scores: np.ndarray, noisier: np.ndarray, truth: np.ndarray, strata: np.ndarray, cut: float, groups: Groups
) -> dict[str, np.ndarray]:
    """Each measure's (2, draws) lower and upper ends."""
    table = rates((scores > cut) * 1.0, truth, groups)
    columns = {"balanced accuracy": "balanced_accuracy", "error rate": "error"}
    columns |= {"miss rate": "miss_rate", "false-alarm rate": "false_alarm_rate"}
    apart = [stratified_auroc(*draw, groups).auroc for draw in zip(scores.T, truth.T, strata.T, strict=True)]
    return {
        "AUROC": np.array(auroc_with_interval(scores, truth, groups)[1:]),
        "AUROC within strata": np.array(apart).T[1:],
        "AUROC gain": np.array(auroc_gain(noisier, scores, truth, groups)[1:]),
        "average precision": np.array(average_precision(scores, truth, groups)[1:]),
        "precision": np.array(precision(scores, truth, np.full(scores.shape[1], cut), groups)[1:]),
    } | {name: table[[f"{column}_low", f"{column}_high"]].to_numpy().T for name, column in columns.items()}


def _coverage(world: _World, prevalence: float, area: float) -> dict[tuple[str, bool], np.ndarray]:
    truth, gap = world.truth(SCORES, prevalence), np.sqrt(2) * norm.ppf(area)
    scores, strata = gap * truth + world.noise(SCORES), world.truth(SCORES, 0.5).astype(int)
    noisier, true, covered = scores + world.noise(SCORES), _population(prevalence, area), {}
    for given, groups in ((True, world.groups), (False, None)):
        for name, (low, high) in _intervals(scores, noisier, truth, strata, gap / 2, groups).items():
            covered[name, given] = ((low <= true[name]) & (true[name] <= high))[~np.isnan(low)]
    return covered


def _shares(kind: str, draws: list[dict[tuple[str, bool], np.ndarray]]) -> list[Result]:
    rows = []
    for name in dict.fromkeys(name for name, _ in draws[0]):
        given, ignored = (np.concatenate([draw[name, flag] for draw in draws]) for flag in (True, False))
        shares = {"with_groups": given.mean(), "groups_ignored": ignored.mean()}
        rows.append({"kind": kind, "measure": name, "draws": len(given)} | shares)
    return rows


def _worlds() -> list[tuple[Result, _World]]:
    worlds: list[tuple[Result, _World]] = []
    for name, sizes in SIZES.items():
        groups = np.repeat(np.arange(ROWS), np.resize(sizes, ROWS))[:ROWS]
        for constant in (True, False)[: 1 if name == "1" else 2]:
            about = {
                "group_size": name,
                "groups": groups[-1] + 1,
                "truth_in_group": "constant" if constant else "varies",
            }
            worlds.append((about, _World(groups, constant, np.random.default_rng(len(worlds)))))
    return worlds


def run() -> pd.DataFrame:
    rows = []
    for about, world in _worlds():
        for prevalence, area in KINDS_OF_SCORE:
            of_score = about | {"prevalence": prevalence, "auroc": area}
            rows += [of_score | row for row in _shares("coverage", [_coverage(world, prevalence, area)])]
        for alarms, count in ((_label_alarms, LABELLED_SETS), (_shift_alarms, SHIFTED_SETS)):
            found = _shares("false alarms", [alarms(world, seed) for seed in range(count)])
            rows += [about | {"prevalence": 0.3} | row for row in found]
    return pd.DataFrame(rows)
