"""Class performance on held-out rows: accuracy beside its baseline, and each class's sensitivity."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cbm_audit.auditing.case import CLASSES, MODEL, SCORES, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.held_out_heads import (
    held_out_heads,
    own_outputs,
    tests_own_head,
)
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.parallel import map_rows
from cbm_audit.data.given import Activations
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.stats.agreement import with_interval
from cbm_audit.stats.classes import sensitivities, share_of
from cbm_audit.stats.intervals import Estimate, mean_of_independent

OWN, FITTED = "the model's own", "fitted here"
_NAMED = 5


@dataclass(frozen=True)
class Decisions:
    """A head's answers on held-out rows, as the user's classes are numbered."""

    predicted: np.ndarray  # -1 for a class that no row has
    codes: np.ndarray
    groups: Groups
    whose: str


def _of_block(model: ConceptModel, block: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    return predict(model.logits(Activations(block[is_used]))) if is_used.any() else np.empty(0, dtype=int)


def _own_predictions(case: Case, rows: np.ndarray) -> np.ndarray:
    """For a mask over the population, streamed."""
    population = case.evidence.population
    if population.predictions is not None:
        return population.predictions[rows]
    outputs = own_outputs(case)
    predicted = map_rows(partial(_of_block, case.get(MODEL)), population.activations.values, rows)
    code_of = np.full(max(outputs.max(), predicted.max()) + 1, -1)
    code_of[outputs] = np.arange(len(outputs))
    return code_of[predicted]


def decisions(case: Case) -> Decisions:
    population = case.evidence.population
    if population.predictions is None and not tests_own_head(case):
        heads = case.once(held_out_heads)
        rows = np.concatenate([part.rows for part in heads])
        predicted = np.concatenate([predict(part.logits) for part in heads])
        return Decisions(predicted, case.samples.codes[rows], groups_of(case.samples.groups, rows), FITTED)
    usable = population.is_test & (population.codes >= 0)
    if population.predictions is not None:
        usable &= population.predictions >= 0
    if not usable.any():
        raise Skipped("needs test rows that have both a class and a prediction")
    return Decisions(
        _own_predictions(case, usable), population.codes[usable], groups_of(population.groups, usable), OWN
    )


def _numbering_warnings(case: Case) -> list[str]:
    names = case.samples.class_names
    if case.samples.predictions is not None or not tests_own_head(case) or "0" in names:
        return []
    if list(map(str, own_outputs(case))) != names:
        return []
    return ["Classes were read as the head's outputs counted from 0, though none is 0."]


def _in_words(found: Decisions, summary: dict[str, Any], right: Estimate, balanced: Estimate) -> list[str]:
    whose = "the model's own head" if found.whose == OWN else "a head that was fitted here, not the model's own,"
    worst = sorted(summary["sensitivity"].items(), key=lambda pair: pair[1]["value"])
    listed = ", ".join(f"'{name}' {Estimate(row['value'], row['low'], row['high'])}" for name, row in worst[:_NAMED])
    return [
        f"Class accuracy with {whose} is {right.value:.3f} (95% interval {right.low:.3f} to {right.high:.3f}), where "
        f"always giving the commonest class has {summary['acc_majority']:.3f}. Balanced accuracy is {balanced}.",
        f"The {'lowest ' if len(worst) > _NAMED else ''}sensitivities are {listed}.",
    ]


def _run(case: Case) -> CheckResult[None]:
    found, names = case.once(decisions), case.samples.class_names
    by_class, counts = sensitivities(found.predicted, found.codes, found.groups), np.bincount(found.codes)
    right, balanced = (
        share_of(found.predicted == found.codes, found.groups),
        mean_of_independent(list(by_class.values())),
    )
    summary: dict[str, Any] = {
        **with_interval("acc_head", right),
        "head": found.whose,
        "acc_majority": float(counts.max() / counts.sum()),
        **with_interval("balanced_acc_head", balanced),
        "sensitivity": {names[code]: each._asdict() | {"n": int(counts[code])} for code, each in by_class.items()},
    }
    return CheckResult(
        summary=summary, sentences=_in_words(found, summary, right, balanced), warnings=_numbering_warnings(case)
    )


HEAD = Check("head", (SCORES, CLASSES), _run)
