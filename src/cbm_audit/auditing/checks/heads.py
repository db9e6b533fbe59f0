"""The head: its accuracy beside the oracle's, how much it leans on unfaithful concepts, and interventions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.checks import Findings
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.seeds import fold_numbers, generator
from cbm_audit.core.types import name_key
from cbm_audit.evidence.gather import Evidence
from cbm_audit.methods.concept_model import ConceptModel, Linear
from cbm_audit.methods.head import fit_elastic_net
from cbm_audit.metrics import classes

_RANDOM_ORDERS = 10


@dataclass(frozen=True)
class _Judged:
    """A head, and the rows that it wasn't fitted on."""

    head: Linear
    rows: np.ndarray
    logits: np.ndarray
    codes: np.ndarray  # those rows' classes, numbered as the head numbers them


def _head_codes(model: ConceptModel, class_names: list[str]) -> np.ndarray | None:
    """For each of the user's classes, the head's output; None if they can't be matched."""
    assert model.head
    by_name = {name_key(name): output for output, name in enumerate(model.class_names or [])}
    if all(name_key(name) in by_name for name in class_names):
        return np.array([by_name[name_key(name)] for name in class_names])
    if all(name.isdecimal() and int(name) < max(len(model.head.bias), 2) for name in class_names):
        return np.array([int(name) for name in class_names])
    return None


def fitting_splits(evidence: Evidence, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(train, test) positions of rows with a class: the user's split, or else two halves each way."""
    assert evidence.codes is not None
    rows = np.flatnonzero(evidence.codes >= 0)
    if evidence.split is None:
        half = fold_numbers(evidence.codes[rows], 2, generator("halves", seed)) == 0
        pairs = [(rows[half], rows[~half]), (rows[~half], rows[half])]
    else:
        pairs = [(rows[evidence.split[rows] == "train"], rows[evidence.split[rows] == "test"])]
    usable = all(len(test) >= 10 and len(train) >= 10 and np.ptp(evidence.codes[train]) > 0 for train, test in pairs)
    return pairs if usable else []


def _heads(evidence: Evidence, scores: np.ndarray, seed: int, findings: Findings) -> list[_Judged]:
    """The model's own head where it has one, or else heads fitted here."""
    model, codes = evidence.model, evidence.codes
    assert model and codes is not None
    if model.head is None:
        judged = []
        for train, test in fitting_splits(evidence, seed):
            head = fit_elastic_net(scores[train], codes[train], len(evidence.class_names), tolerance=1e-4)
            judged.append(_Judged(head, test, head(scores[test]), codes[test]))
        if not judged:
            findings.skipped["head"] = "needs 10 training and 10 test rows from two classes, to fit a head"
        return judged
    outputs = _head_codes(model, evidence.class_names)
    rows = np.flatnonzero(evidence.rows_in("test") & (codes >= 0))
    if outputs is None or not len(rows):
        findings.skipped["head"] = (
            "needs test rows whose classes are the head's own names, or its outputs counted from 0"
        )
        return []
    if "0" not in evidence.class_names and [str(output) for output in outputs] == evidence.class_names:
        findings.warnings.append("Classes were read as the head's outputs counted from 0, though none is 0.")
    logits = model.head(scores[rows])
    if model.residual:
        logits = logits + map_rows(model.residual, evidence.activations.values)[rows]
    return [_Judged(model.head, rows, logits, outputs[codes[rows]])]


def _pooled(judged: list[_Judged], values: list[Any]) -> np.ndarray:
    return np.average(values, axis=0, weights=[len(part.rows) for part in judged])


def check_heads(
    evidence: Evidence, wide_scores: np.ndarray, thresholds: np.ndarray, seed: int, findings: Findings
) -> None:
    model, codes = evidence.model, evidence.codes
    assert model
    scores = wide_scores[:, : len(model.concept_names)]
    judged = [] if findings.lacks("head", classes=codes) else _heads(evidence, scores, seed, findings)
    if judged:
        findings.summary["acc_head"] = float(_pooled(judged, [classes.accuracy(j.logits, j.codes) for j in judged]))
        findings.summary["head"] = "the model's own" if model.head else "fitted here"
    _check_oracle(evidence, scores, thresholds[: scores.shape[1]], findings)
    if codes is not None and not judged:  # classes were given, so say what else the head lacked
        findings.skipped["interventions"] = findings.skipped["head"]
        if model.head is None:
            findings.skipped["harm"] = findings.skipped["head"]
    heads = [model.head] if model.head else [part.head for part in judged]
    if not findings.lacks("harm", truth=evidence.truth, head_or_classes=heads or None):
        _weigh_harm(evidence, scores, heads, findings)
    if not findings.lacks("interventions", truth=evidence.truth, classes=judged or None):
        _intervene(evidence, scores, judged, seed, findings)


def _check_oracle(evidence: Evidence, scores: np.ndarray, thresholds: np.ndarray, findings: Findings) -> None:
    if findings.lacks("oracle_head", classes=evidence.codes, class_concepts=evidence.class_table):
        return
    assert evidence.class_table is not None and evidence.codes is not None
    test = evidence.rows_in("test")
    centres = np.where(np.isnan(thresholds), scores.mean(axis=0), thresholds)
    oracle = classes.oracle_head(evidence.class_table[:, : len(centres)], centres)
    findings.summary["acc_oracle"] = classes.accuracy(oracle(scores[test]), evidence.codes[test])


def _weigh_harm(evidence: Evidence, scores: np.ndarray, heads: list[Linear], findings: Findings) -> None:
    assert evidence.model
    shares = np.mean([classes.reliance(head, scores) for head in heads], axis=0)
    names = evidence.model.class_names if evidence.model.head else evidence.class_names
    if not names or len(names) != len(shares):
        names = [f"output {output}" for output in range(len(shares))]
    affected = ["; ".join(names[c] for c in np.argsort(-column)[:3] if column[c] > 0) for column in shares.T]
    reliance = evidence.widen(shares.mean(axis=0))
    findings.add(
        {
            "reliance": reliance,
            "harm": np.clip(2 * (1 - findings.concepts["auroc"]), 0, 1) * reliance,
            "classes_affected": pd.Series(affected, dtype=object),
        }
    )


def _intervene(evidence: Evidence, scores: np.ndarray, judged: list[_Judged], seed: int, findings: Findings) -> None:
    assert evidence.truth is not None
    truth = evidence.truth[:, : scores.shape[1]]
    harm = findings.concepts["harm"].to_numpy()[: scores.shape[1]]
    worst_first = np.argsort(-harm, kind="stable")[: (~np.isnan(harm)).sum()]
    labelled = ~np.isnan(truth).all(axis=1)
    parts = [
        _Judged(j.head, j.rows[keep], j.logits[keep], j.codes[keep]) for j in judged if (keep := labelled[j.rows]).any()
    ]
    if not parts or not len(worst_first):
        findings.skipped["interventions"] = "needs test rows that have both a class and true labels"
        return
    change = classes.true_scores(scores, truth) - scores
    counts = np.unique(np.linspace(0, len(worst_first), 31).round().astype(int))

    def curve(order: np.ndarray) -> np.ndarray:
        return _pooled(
            parts, [classes.intervention_curve(p.logits, p.head, change[p.rows], p.codes, order, counts) for p in parts]
        )

    rng = generator("intervention order", seed)
    at_random = np.mean([curve(rng.permutation(worst_first)) for _ in range(_RANDOM_ORDERS)], axis=0)
    findings.tables["interventions"] = pd.DataFrame(
        {"replaced": counts, "most_harmful_first": curve(worst_first), "random_order": at_random}
    )
