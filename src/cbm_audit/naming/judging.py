"""Verdicts on chosen names, which are an audit's on the judging rows alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case, Check
from cbm_audit.auditing.checks.answers import ANSWERS
from cbm_audit.auditing.checks.label_noise import RATERS
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS, ScoreMetrics
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.prepare import narrowed, with_named_units
from cbm_audit.auditing.table import verdict_table
from cbm_audit.auditing.verdicts.judge import judge
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.verdict import REQUIREMENTS, Verdict, advise, because
from cbm_audit.naming.partition import Partition
from cbm_audit.naming.units import Units, in_blocks
from cbm_audit.stats.rivals import stratified_auroc

_CHECKS: tuple[Check[Any], ...] = (RATERS, MODEL_CONCEPTS, ANSWERS, RIVALS)
_ALWAYS = (
    *("verdict", "reason", "cause", "next_step", *REQUIREMENTS, "n_model_truth", "n_model_positives"),
    *(name + end for name in ("auroc", "average_precision", "precision") for end in ("", "_low", "_high")),
)
_BATCH = 64  # the search for rivals costs the square of the columns in one audit
_MISSES_MUCH = 0.25


def _for_a_name(verdict: Verdict, found: ScoreMetrics, rules: VerdictRules) -> Verdict:
    """Advise another name where an audit would try a refit, since here the unit can't change."""
    if verdict.cause not in ("undetermined", "no_signal"):
        return verdict
    if found.precision.low >= rules.good_average_precision and found.missed.low > _MISSES_MUCH:
        reason = because("covers_a_part", precision=found.precision, missed=found.missed)
        return replace(verdict, reasons=(reason,), step=advise("narrow_name"))
    return replace(verdict, step=advise("drop_name"))


@dataclass(frozen=True, eq=False)
class Judge:
    case: Case  # without scores

    @classmethod
    def of(cls, case: Case, parts: Partition) -> "Judge":
        return cls(narrowed(case, parts.judges))

    @property
    def truth(self) -> LabelSample:
        """The labels of the judging rows."""
        return self.case.held_out.truth

    @property
    def rows(self) -> np.ndarray:
        """(N,) each row's number in the input."""
        return self.case.samples.positions

    def _batch(self, scores: np.ndarray, concepts: np.ndarray) -> pd.DataFrame:
        case = with_named_units(self.case, scores, concepts)
        verdicts = [judge(case, number, tries_remedies=False) for number in range(len(concepts))]
        if metrics := case.result_if_possible(MODEL_CONCEPTS).rows:
            verdicts = [_for_a_name(*pair, case.rules) for pair in zip(verdicts, metrics, strict=False)]
        return verdict_table(case, verdicts, _CHECKS).drop(columns=["concept", "n_truth"])

    def of_scores(self, scores: np.ndarray, concepts: np.ndarray) -> pd.DataFrame:
        """Judge each column of the (N, J) scores as the score of its concept."""
        batches = in_blocks(np.arange(len(concepts)), _BATCH)
        return _joined([self._batch(scores[:, batch], concepts[batch]) for batch in batches])

    def of_units(self, units: Units, numbers: np.ndarray, concepts: np.ndarray) -> pd.DataFrame:
        """Judge each of J units as the score of its concept."""
        batches = in_blocks(np.arange(len(concepts)), _BATCH)
        return _joined([self._batch(units.columns(self.rows, numbers[batch]), concepts[batch]) for batch in batches])

    def carry_both(self, units: Units, numbers: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(J,) whether each unit is shown to track each of two concepts among rows that agree on the other."""
        truth, found = self.truth, np.zeros(len(numbers), dtype=bool)

        def tracks(scores: np.ndarray, concept: int, other: int) -> bool:
            strata = np.nan_to_num(truth.labels[:, other], nan=-1).astype(int)
            weights = truth.weights[:, concept] * truth.weights[:, other]
            stratified = stratified_auroc(scores, truth.labels[:, concept], strata, truth.groups, weights)
            is_fair = stratified.effective_rows >= self.case.rules.min_rows_apart
            return is_fair and stratified.auroc.low >= self.case.rules.good_auroc_apart

        for batch in in_blocks(np.arange(len(numbers)), _BATCH):
            for at, scores in zip(batch, units.columns(self.rows[truth.rows], numbers[batch]).T, strict=True):
                found[at] = tracks(scores, second[at], first[at]) and tracks(scores, first[at], second[at])
        return found


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The main measures are always there, if only as NaN."""
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(_ALWAYS[:8]), dtype=object)
    return table.reindex(columns=list(dict.fromkeys([*_ALWAYS, *table.columns])))
