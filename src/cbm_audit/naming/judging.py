"""Verdicts on chosen names, by an audit's own checks and rules, on the judging rows alone."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case, Check
from cbm_audit.auditing.checks.answers import ANSWERS
from cbm_audit.auditing.checks.label_noise import LABEL_NOISE, RATERS
from cbm_audit.auditing.checks.label_selection import LABEL_SELECTION
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS, ScoreMetrics
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.columns import as_columns
from cbm_audit.auditing.verdicts.judge import judge
from cbm_audit.auditing.verdicts.outcomes import NEXT_STEPS, Verdict
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.scores import Scores
from cbm_audit.evidence.consensus import with_sure_labels
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import subset
from cbm_audit.naming.partition import Partition
from cbm_audit.naming.units import Units, in_blocks
from cbm_audit.stats.rivals import stratified_auroc

_CHECKS: tuple[Check[Any], ...] = (RATERS, MODEL_CONCEPTS, ANSWERS, RIVALS, LABEL_NOISE, LABEL_SELECTION)
_ALWAYS = (
    *("verdict", "reason", "cause", "next_step", "n_model_truth", "n_model_positives"),
    *(name + end for name in ("auroc", "average_precision", "precision") for end in ("", "_low", "_high")),
)
_BATCH = 64  # the search for rivals costs the square of the columns in one audit
_MISSES_MUCH = 0.25
_DROP_THE_NAME = "Don't present the unit under this name. Its top images may show a better one."
_NARROW_THE_NAME = "Look at its top images, and give it a narrower name."


@dataclass(frozen=True, eq=False)
class _Case(Case):
    """Observations are those of all rows and concepts. Half of the classes, or one batch, could give others."""

    observations: Groups = field(default=None)

    @cached_property
    def clusters(self) -> Groups:
        return self.observations


def _for_a_name(verdict: Verdict, found: ScoreMetrics, rules: VerdictRules) -> Verdict:
    """An audit would go on to try a refit. Here it is the name that can change, and not the unit."""
    if verdict.cause not in ("undetermined", "no_signal"):
        return verdict
    if found.precision.low >= rules.good_average_precision and found.missed.low > _MISSES_MUCH:
        reason = (
            f"It covers only a part of the concept: its precision is {found.precision}, but it misses {found.missed}."
        )
        return replace(verdict, reason=reason, next_step=verdict.next_step or _NARROW_THE_NAME)
    return replace(verdict, next_step=verdict.next_step or _DROP_THE_NAME)


@dataclass(frozen=True, eq=False)
class Judge:
    evidence: Evidence  # of the n judging rows
    observations: Groups  # (n,)
    rules: VerdictRules
    seed: int

    @classmethod
    def of(cls, evidence: Evidence, parts: Partition, rules: VerdictRules, seed: int) -> "Judge":
        truth, rows = evidence.truth, np.flatnonzero(parts.judges)
        if not truth.is_uniform:  # this notes the strata that lose all their answers
            truth = truth.among(parts.judges[truth.rows, None])
        return cls(subset(replace(evidence, truth=truth), rows), groups_of(parts.observations, rows), rules, seed)

    @cached_property
    def truth(self) -> LabelSample:
        return self.evidence.truth.with_groups(self.observations)

    @property
    def rows(self) -> np.ndarray:
        """(n,) their numbers in the input."""
        return self.evidence.samples.positions

    def _batch(self, scores: np.ndarray, concepts: np.ndarray) -> pd.DataFrame:
        # Every concept follows without a score, so that each can be a rival.
        columns = np.concatenate([concepts, np.setdiff1d(np.flatnonzero(self.truth.counts), concepts)])
        names, count = [self.evidence.concepts[column] for column in columns], len(concepts)
        truth, own = self.evidence.truth.of_concepts(columns), Scores.of(scores, names[:count])
        evidence = with_sure_labels(Evidence.of(self.evidence.samples, names, truth=truth, scores=own))
        case = _Case(evidence, self.rules, self.seed, self.observations)
        verdicts = [judge(case, number, _CHECKS) for number in range(count)]
        if tracking := case.result_if_possible(MODEL_CONCEPTS).rows:
            verdicts = [_for_a_name(*pair, self.rules) for pair in zip(verdicts, tracking, strict=False)]
        table: dict[str, Any] = {
            "verdict": [verdict.grade for verdict in verdicts],
            "reason": [verdict.reason for verdict in verdicts],
            "cause": [verdict.cause for verdict in verdicts],
            "next_step": [verdict.next_step or NEXT_STEPS[verdict.cause] for verdict in verdicts],
        }
        for check in _CHECKS:
            table |= as_columns(case.result_if_possible(check).rows[:count])
        return pd.DataFrame(table)

    def of_scores(self, scores: np.ndarray, concepts: np.ndarray) -> pd.DataFrame:
        """A row for each column of the (n, J) scores, as the score of its concept."""
        batches = in_blocks(np.arange(len(concepts)), _BATCH)
        return _joined([self._batch(scores[:, batch], concepts[batch]) for batch in batches])

    def of_units(self, units: Units, numbers: np.ndarray, concepts: np.ndarray) -> pd.DataFrame:
        """The same for J of the units."""
        batches = in_blocks(np.arange(len(concepts)), _BATCH)
        return _joined([self._batch(units.columns(self.rows, numbers[batch]), concepts[batch]) for batch in batches])

    def carry_both(self, units: Units, numbers: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(J,) whether each unit is shown to track each of two concepts among rows that agree on the other."""
        truth, found = self.truth, np.zeros(len(numbers), dtype=bool)

        def tracks(scores: np.ndarray, concept: int, other: int) -> bool:
            strata = np.nan_to_num(truth.labels[:, other], nan=-1).astype(int)
            weights = truth.weights[:, concept] * truth.weights[:, other]
            stratified = stratified_auroc(scores, truth.labels[:, concept], strata, truth.groups, weights)
            is_fair = stratified.effective_rows >= self.rules.min_rows_apart
            return is_fair and stratified.auroc.low >= self.rules.good_auroc_apart

        for batch in in_blocks(np.arange(len(numbers)), _BATCH):
            for at, scores in zip(batch, units.columns(self.rows[truth.rows], numbers[batch]).T, strict=True):
                found[at] = tracks(scores, second[at], first[at]) and tracks(scores, first[at], second[at])
        return found


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The main measures are always there, if only as NaN."""
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(_ALWAYS[:4]), dtype=object)
    return table.reindex(columns=list(dict.fromkeys([*_ALWAYS, *table.columns])))
