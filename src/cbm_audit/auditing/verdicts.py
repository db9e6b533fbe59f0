"""From one concept's measurements to its verdict and reason. docs/verdicts.md states these rules."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.verdict_rules import VerdictRules

FAITHFUL, AT_RISK, UNFAITHFUL, NOT_MEASURABLE = "faithful", "at risk", "unfaithful", "not measurable"
Row = dict[str, Any]
Verdict = tuple[str, str]


def _is_true(value: Any) -> bool:
    return bool(pd.notna(value) and value)


def _interval(row: Row, name: str) -> str:
    return f"{row[name]:.2f} (95% interval {row[f'{name}_low']:.2f} to {row[f'{name}_high']:.2f})"


def _too_few(rows: float, positives: float, rules: VerdictRules) -> str | None:
    if rows < rules.min_truth:
        return f"Only {rows:.0f} rows could be compared with a true label; {rules.min_truth:.0f} are needed."
    if min(positives, rows - positives) < rules.min_per_side:
        return (
            f"The true labels hold {positives:.0f} positives and {rows - positives:.0f} negatives; "
            f"{rules.min_per_side:.0f} of each are needed."
        )
    return None


def _of_model(row: Row, rules: VerdictRules) -> Verdict:
    if reason := _too_few(row["n_model_truth"], row["n_model_positives"], rules):
        return NOT_MEASURABLE, reason
    auroc = f"AUROC {_interval(row, 'auroc')}"
    if row["auroc_high"] < 0.5:
        return UNFAITHFUL, f"Its score is higher when the concept is absent: {auroc}."
    if row["auroc_high"] < rules.bad_auroc:
        return UNFAITHFUL, f"Its score tells present from absent poorly: {auroc}."
    if row["auroc"] < rules.good_auroc:
        return AT_RISK, f"Its score follows the true label only loosely: {auroc}."
    if row["auroc_low"] < rules.bad_auroc:
        return AT_RISK, f"Its score seems to follow the true label, but there are too few labels to be sure: {auroc}."
    if row["balanced_accuracy"] < rules.good_balanced_accuracy:
        return AT_RISK, (
            f"Its score ranks images well (AUROC {row['auroc']:.2f}), but its threshold is off: "
            f"balanced accuracy is {row['balanced_accuracy']:.2f}."
        )
    return FAITHFUL, f"Its score follows the true label: {auroc}."


def _of_labels(row: Row, rules: VerdictRules) -> Verdict:
    if reason := _too_few(row["n_label_truth"], row["n_label_positives"], rules):
        return NOT_MEASURABLE, reason
    measure = "AUROC" if np.isnan(row["miss_rate"]) else "balanced accuracy"
    agreement, error = f"{measure} {_interval(row, 'agreement')}", 1 - row["agreement"]
    if row["labels_constant"]:
        return UNFAITHFUL, "The labeller gives every image the same answer."
    if row["agreement_high"] < 0.5:
        return UNFAITHFUL, f"The labels mostly say the opposite of the truth: {agreement}."
    if row["agreement_high"] < rules.chance_agreement:
        return UNFAITHFUL, f"The labels are little better than chance: {agreement}."
    # `effect` understates the link when rows are few for their width, but no link below about 3 / sqrt(N) is found.
    sizeable = max(row["effect"], 3 / np.sqrt(row["n_label_truth"])) >= rules.min_effect
    systematic = _is_true(row["systematic"]) and sizeable
    confused = row["confusion_p_value"] <= rules.alpha / 5 and abs(row["confusion_effect"]) >= rules.min_effect
    if systematic and error >= rules.large_error:
        return UNFAITHFUL, f"The labels' errors are large and systematic, so a model will learn them: {agreement}."
    if row["agreement_low"] < rules.chance_agreement:
        return AT_RISK, f"The labels can't be shown to be much better than chance: {agreement}."
    if error <= rules.small_error and (systematic or confused):
        # Few errors among all rows can still outnumber a rare concept's own rows.
        rarer = min(row["n_label_positives"], row["n_label_truth"] - row["n_label_positives"])
        if (wrong := row["error"] * row["n_label_truth"]) >= 2 * rules.large_error * rarer:
            return AT_RISK, (
                f"The labels' errors are few but systematic, and many for so one-sided a concept: {wrong:.0f} errors, "
                f"against {rarer:.0f} rows on its rarer side."
            )
    if error <= rules.small_error:
        return FAITHFUL, f"The labels are nearly always right: {agreement}."
    if systematic:
        return AT_RISK, f"The labels' errors are systematic, though not large: {agreement}."
    if _is_true(row["follows_class"]):
        return AT_RISK, f"The labels follow the class and not the image: {agreement}."
    if (row["p_value"] <= rules.alpha and sizeable) or confused or np.isnan(row["p_value"]):
        return AT_RISK, f"The labels' errors may be systematic; more true labels would settle it: {agreement}."
    if row["n_label_truth"] < rules.min_rows_for_random:
        return (
            AT_RISK,
            f"The labels have errors, and too few rows are known to show that those are random: {agreement}.",
        )
    return (
        FAITHFUL,
        f"The labels' errors show no sizeable link to the activations, so they should average out: {agreement}.",
    )


def _causes(row: Row, rules: VerdictRules) -> list[str]:
    causes = []
    if pd.notna(row["confused_with"]):
        effect, other = row["confusion_effect"], row["confused_with"]
        when = f"the class is '{other}'" if row["confusion_kind"] == "class" else f"'{other}' is present"
        if np.isnan(row["miss_rate"]):
            change = f"scores {abs(effect):.2g} {'higher' if effect > 0 else 'lower'}"
        else:
            change = f"is reported {100 * abs(effect):.0f} points {'more' if effect > 0 else 'less'} often"
        causes.append(f"Where '{row['concept']}' is truly {row['confusion_where']}, it {change} when {when}.")
    if row["divergence_low"] >= rules.large_divergence:
        causes.append(
            f"Along this concept the auxiliary set differs from the task: divergence {row['divergence']:.2f} of 2."
        )
    return causes


def _nothing_to_compare(row: Row) -> str:
    if not row["n_truth"] > 0:
        return "It has no true labels."
    if row["n_model_truth"] == 0:
        return "None of its true labels is for a row that the model can be judged on."
    return "No row has both a true label and a score or label to compare."


def judge(measured: Row, rules: VerdictRules) -> Verdict:
    row: Row = defaultdict(lambda: np.nan, measured)
    model = _of_model(row, rules) if row["n_model_truth"] > 0 else None
    labels = _of_labels(row, rules) if row["n_label_truth"] > 0 else None
    causes = _causes(row, rules)
    if model and model[0] != NOT_MEASURABLE:  # a direct measurement outranks the risks that labels and shift point to
        verdict, reason = model
        if labels and (labels[0] == UNFAITHFUL or (labels[0] == AT_RISK and verdict != FAITHFUL)):
            reason = f"{reason} {labels[1]}"
        if labels and labels[0] == UNFAITHFUL:  # bad labels explain a loose score, and cast doubt on a good one
            verdict = UNFAITHFUL if row["auroc"] < rules.good_auroc else AT_RISK
    elif labels and labels[0] != NOT_MEASURABLE:
        verdict, reason = labels
        if "n_model_truth" in measured:
            reason = f"{reason} The model's own score couldn't be measured on enough rows."
            verdict = NOT_MEASURABLE if verdict == FAITHFUL else verdict
    else:
        verdict, reason = model or labels or (NOT_MEASURABLE, _nothing_to_compare(row))
        if _is_true(row["follows_class"]):
            verdict, reason = AT_RISK, f"The labels are the same for all images of a class. {reason}"
    if (
        (not model or model[0] == NOT_MEASURABLE)
        and verdict != UNFAITHFUL
        and row["divergence_low"] >= rules.large_divergence
    ):
        verdict = AT_RISK
    return verdict, " ".join([reason, *(causes if verdict != FAITHFUL else [])])
