"""Class accuracy as predicted concepts are replaced by true ones, a whole attribute at a time."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import CLASSES, SCORES, UNIFORM_TRUTH, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.checks.harm import HARM
from cbm_audit.auditing.checks.reliance import RELIANCE
from cbm_audit.auditing.held_out_heads import HeldOutHead, held_out_heads
from cbm_audit.core.groups import groups_of
from cbm_audit.core.names import attribute_of
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.stats import classes
from cbm_audit.stats.intervals import Z, design_effect

_POINTS = 21
_FEWEST_ROWS, _MOST_ROWS, _PRODUCTS = 1000, 10_000, 1e9  # products are rows times concepts times classes


@dataclass(frozen=True, eq=False)
class _Trial:
    """A head's n rows, with the scores that the model gave and the true ones."""

    part: HeldOutHead
    scores: np.ndarray  # (n, K)
    true: np.ndarray
    bypass: np.ndarray  # (n, C) the part of the logits that doesn't come from the concepts

    @classmethod
    def of(cls, part: HeldOutHead, scores: np.ndarray, true: np.ndarray) -> "_Trial":
        return cls(part, scores[part.rows], true[part.rows], part.logits - part.head(scores[part.rows]))

    def hits(self, is_replaced: np.ndarray | bool) -> np.ndarray:
        return predict(self.part.head(np.where(is_replaced, self.true, self.scores)) + self.bypass) == self.part.codes


def _attributes(names: list[str], is_measured: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each measured attribute's values, in the order of their names."""
    keys = np.array([attribute_of(name) for name in names])
    if len(set(keys)) == 1:  # one column of tags
        keys = np.array(names)
    return [np.flatnonzero(keys == key) for key in np.unique(keys[is_measured])]


def _priorities(case: Case, trial: _Trial, attributes: list[np.ndarray], true: np.ndarray) -> dict[str, np.ndarray]:
    """For each order, (n, A) or (1, A) values, of which the highest attribute is replaced first."""
    scores = case.get(SCORES)
    harm = np.nan_to_num([row.harm for row in case.result(HARM).rows])
    reliance = np.array([row.reliance for row in case.result(RELIANCE).rows])
    labelled = np.where(np.isnan(case.truth.table[:, : true.shape[1]]), np.nan, true)
    midpoints = np.nan_to_num(np.fmin.reduce(labelled) + np.fmax.reduce(labelled)) / 2
    cuts = np.where(np.isnan(scores.thresholds), midpoints, scores.thresholds)
    certainty = np.abs(trial.scores - cuts) / spread_of(scores.complete)
    return {
        "most_harmful_first": np.array([[harm[values].sum() for values in attributes]]),
        "random_order": generator("intervention order", case.seed).random((len(certainty), len(attributes))),
        "least_certain_first": np.column_stack([-certainty[:, values].min(axis=1) for values in attributes]),
        "most_relied_on_first": np.array([[reliance[values].sum() for values in attributes]]),
    }


def _right_answers(trial: _Trial, attributes: list[np.ndarray], counts: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Count the rows that are classified rightly once each number of attributes has been replaced."""
    turns = np.full((len(priority), trial.scores.shape[1]), len(attributes), dtype=np.int32)
    for values, turn in zip(attributes, np.argsort(np.argsort(-priority, kind="stable")).T, strict=True):
        turns[:, values] = turn[:, None]
    return np.array([trial.hits(turns < count).sum() for count in counts])


def _in_words(case: Case, trials: list[_Trial], is_replaced: np.ndarray) -> tuple[bool, str]:
    """Whether accuracy falls by more than chance, and a sentence on where the curve ends."""
    before, after = np.hstack([[trial.hits(False), trial.hits(is_replaced)] for trial in trials]).astype(float)
    units = groups_of(case.clusters, np.concatenate([trial.part.rows for trial in trials]))
    drops = before - after
    falls = bool(drops.mean() > Z * drops.std() * np.sqrt(design_effect(drops, units) / len(drops)))
    span = f"from {before.mean():.3f} to {after.mean():.3f}"
    which = "the predicted concepts"
    if not is_replaced.all():
        which = f"{is_replaced.sum():,} of the {len(is_replaced):,} concept scores, those with enough true labels,"
    if not falls:
        return False, f"With {which} replaced by true ones, class accuracy goes {span}."
    return True, (
        f"Class accuracy falls {span} when {which} are replaced by true ones. So the head reads "
        "something in the scores other than what their names say, and correcting a concept can make it wrong."
    )


def _labelled_rows(case: Case) -> tuple[list[HeldOutHead], int]:
    """Return the heads with a sample of their labelled rows, and how many of those there are in all."""
    heads, available = [], 0
    for part in case.once(held_out_heads):
        usable = np.flatnonzero(case.held_out.truth.is_labelled[part.rows] & (part.codes >= 0))
        available += len(usable)
        most = np.clip(_PRODUCTS // (len(case.get(SCORES).names) * part.logits.shape[1]), _FEWEST_ROWS, _MOST_ROWS)
        if len(usable := at_most(usable, int(most), generator("intervention rows", case.seed))):
            heads.append(replace(part, rows=part.rows[usable], logits=part.logits[usable], codes=part.codes[usable]))
    return heads, available


def _run(case: Case) -> CheckResult[None]:
    scores, names = case.get(SCORES).complete, case.get(SCORES).names
    attributes = _attributes(names, ~np.isnan([row.harm for row in case.result(HARM).rows[: len(names)]]))
    heads, available = _labelled_rows(case)
    if not heads or not attributes:
        raise Skipped("needs test rows that have both a class and true labels")
    true = classes.true_scores(scores, case.truth.graded_table[:, : len(names)])
    trials = [_Trial.of(part, scores, true) for part in heads]
    counts = np.unique(np.linspace(0, len(attributes), _POINTS).round().astype(int))
    right = []
    for trial in trials:
        orders = _priorities(case, trial, attributes, true)
        right.append(parallel_map(partial(_right_answers, trial, attributes, counts), orders.values()))
    used = sum(len(part.rows) for part in heads)
    table = pd.DataFrame({"replaced": counts, **dict(zip(orders, np.sum(right, axis=0) / used, strict=True))})
    falls, sentence = _in_words(case, trials, np.isin(np.arange(len(names)), np.concatenate(attributes)))
    if used < available:
        sentence += f" That is on a sample of {used:,} of the {available:,} labelled test rows."
    summary = {"interventions_lower_accuracy": falls}
    return CheckResult(summary=summary, sentences=[sentence], tables={"interventions": table})


INTERVENTIONS = Check("interventions", (SCORES, UNIFORM_TRUTH, CLASSES), _run)
