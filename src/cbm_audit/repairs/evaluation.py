"""The before-and-after table of a repair."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.table import evaluation_table, tally
from cbm_audit.auditing.trials import Aim, gain_in
from cbm_audit.core.arrays import known_mean, padded
from cbm_audit.core.errors import some
from cbm_audit.core.thresholds import presence
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.verdict import REQUIREMENTS
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import scores_of
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies.refitter import Scored
from cbm_audit.report import terms
from cbm_audit.report.wording import counted
from cbm_audit.stats.agreement import auroc, auroc_gain, with_interval
from cbm_audit.stats.intervals import Estimate, estimates

GAIN, LOSS, NO_GAIN, NOT_MEASURED = "gain", "loss", "no gain shown", "not measured"
_SAME_DECISIONS = 0.9


def before_and_after(concepts: list[str], before: Scored, after: Scored, truth: LabelSample) -> pd.DataFrame:
    """Compare two sets of scores on the sample's rows, which the repair never saw.

    The outcome goes by AUROC, and where that is level by balanced accuracy, which is the AUROC of a yes or no.
    """
    old, new = before[0][truth.rows], after[0][truth.rows]
    pairs = {"auroc": (old, new), "balanced_accuracy": (presence(old, before[1]), presence(new, after[1]))}
    tests, columns, outcomes = 2 * int(np.count_nonzero(truth.counts)), {}, []
    for name, pair in pairs.items():
        gains = auroc_gain(*pair, truth.labels, truth.groups, truth.weights)
        columns[f"{name}_before"], columns[f"{name}_after"] = (
            auroc(each, truth.labels, truth.weights) for each in pair
        )
        columns |= with_interval(f"{name}_gain", gains)
        corrected = [gain.among(tests) for gain in estimates(gains)]
        outcomes += [np.array([gain.low > 0 for gain in corrected]), np.array([gain.high < 0 for gain in corrected])]
    outcome = np.select([np.isnan(columns["auroc_gain"]), *outcomes], [NOT_MEASURED, GAIN, LOSS, GAIN, LOSS], NO_GAIN)
    return pd.DataFrame({"concept": concepts, "outcome": outcome, "n_truth": truth.counts, **columns})


@dataclass(frozen=True)
class Comparison:
    """What a repaired model is compared with, and by which measures."""

    before: Scored
    out_of_fold: np.ndarray  # (N, U) its scores from refits without each row that it was fitted on; else NaN
    aims: Mapping[int, Aim] = field(default_factory=dict)


def _with_aims(table: pd.DataFrame, aims: Mapping[int, Aim], case: Case, before: Scored) -> pd.DataFrame:
    """Add the gain in the measure that each remedy was to raise, as the audit measured it. That decides the outcome."""
    after, gains = case.evidence.scores.values, [Estimate()] * len(table)
    for concept, aim in aims.items():
        gains[concept] = gain_in(aim, case, concept, before[0][:, concept], before[1][concept], after[:, concept])
    columns = with_interval("remedy_gain", tuple(np.transpose(gains)))
    is_gain, is_loss = columns["remedy_gain_low"] > 0, columns["remedy_gain_high"] < 0
    outcome = np.select([np.isnan(columns["remedy_gain"]), is_gain, is_loss], [table["outcome"], GAIN, LOSS], NO_GAIN)
    measures = [aims[concept].measure if concept in aims else None for concept in range(len(table))]
    return table.assign(outcome=outcome, remedy_measure=measures, **columns)


def evaluate(
    model: ConceptModel,
    evidence: Evidence,
    comparison: Comparison,
    rules: VerdictRules,
    seed: int,
    with_hiding: Callable[[Case], Case] = lambda case: case,
) -> pd.DataFrame:
    """Compare a repaired model with the scores before, on the rows that judge it in an audit, and add its verdicts.

    The model's record holds the old model's training rows too, so those judge only by out-of-fold scores, before as
    after. A repair from images also tests where each concept looks, through `with_hiding`.
    """
    scores = replace(scores_of(model, evidence), out_of_fold=comparison.out_of_fold)
    case = prepare(replace(evidence, model=model, scores=scores), rules, seed)
    order = pd.Index(evidence.samples.positions).get_indexer(case.samples.positions)
    before = comparison.before[0][order], comparison.before[1]
    after = padded(case.evidence.scores.values, len(case.concepts)), case.held_out.thresholds
    table = before_and_after(case.concepts, before, after, case.held_out.truth.among(case.truth.is_visible))
    table = _with_aims(table, comparison.aims, case, before) if comparison.aims else table
    return table.join(evaluation_table(with_hiding(case))[["verdict", *REQUIREMENTS]])[: len(model.concept_names)]


def _gain(evaluation: pd.DataFrame, name: str) -> str:
    """Word the interval of the mean gain. The mean of the limits holds however the concepts' errors go together."""
    low, high = evaluation.reindex(columns=[f"{name}_gain_low", f"{name}_gain_high"]).mean()
    return "" if np.isnan(low) else f" (95% interval of the change {low:+.3f} to {high:+.3f})"


def _change(evaluation: pd.DataFrame, name: str) -> str:
    before, after = (evaluation[f"{name}_{when}"].to_numpy(float) for when in ("before", "after"))
    if (both := ~np.isnan(before + after)).any():
        return f"went from {before[both].mean():.3f} to {after[both].mean():.3f}{_gain(evaluation, name)}"
    return "is unknown" if np.isnan(after).all() else f"is {known_mean(after):.3f}"


def losses(evaluation: pd.DataFrame) -> list[str]:
    """A sentence for each thing that the repair made worse."""
    found, first = [], evaluation.iloc[0]
    if len(worse := evaluation["concept"][evaluation["outcome"] == LOSS]):
        found.append(f"The repair made these concepts worse: {some(worse)}.")
    if first.get("acc_head_gain_high", np.nan) < 0:
        found.append(
            f"The repair lowers class accuracy from {first['acc_head_before']:.3f} to {first['acc_head_after']:.3f}."
        )
    if first.get("head_agreement", np.nan) < _SAME_DECISIONS:
        found.append(
            f"The new head gives the old model's class for only {first['head_agreement']:.0%} of held-out rows. Give "
            "classes, to see what that does to its accuracy."
        )
    return found


def in_words(evaluation: pd.DataFrame) -> str:
    if evaluation["auroc_after"].isna().all():
        return "No gain can be shown: that takes true labels for at least five positives and five negatives."
    lines = [
        f"On rows that the repair never saw, mean AUROC {_change(evaluation, 'auroc')}, and balanced accuracy "
        f"{_change(evaluation, 'balanced_accuracy')}."
    ]
    if "remedy_measure" in evaluation:
        for measure, rows in evaluation.dropna(subset="remedy_gain").groupby("remedy_measure"):
            concepts, name = counted(len(rows), "concept"), terms.COLUMNS[str(measure)][0]
            lines.append(f"{name}: {rows['remedy_gain'].mean():+.3f} for {concepts} whose remedy was to raise that.")
    if "acc_head_after" in evaluation:
        rows = evaluation.iloc[0].get("acc_head_rows", "held-out rows")
        lines.append(f"Class accuracy {_change(evaluation, 'acc_head')}, on {rows}.")
    lines += [f"Loss: {loss}" for loss in losses(evaluation)]
    if evaluation["auroc_before"].notna().any():
        counts = evaluation["outcome"].value_counts().reindex([GAIN, LOSS, NO_GAIN, NOT_MEASURED], fill_value=0)
        lines.append(f"Concept scores by outcome: {'; '.join(f'{outcome}: {n}' for outcome, n in counts.items())}.")
        if not counts[GAIN]:
            lines.append("No gain can be shown for any concept.")
    if "action" in evaluation:
        lines += [f"{action.capitalize()} ({count})." for action, count in evaluation["action"].value_counts().items()]
    if "verdict" in evaluation:
        lines.append(f"Verdicts on those rows: {tally(evaluation)}.")
    return "\n".join(lines)
