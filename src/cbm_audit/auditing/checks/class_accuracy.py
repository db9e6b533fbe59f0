"""Class performance on held-out rows: accuracy beside its baseline, and each class's AUROC and error rates."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import CLASSES, MODEL, SCORES, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.held_out_heads import (
    HeldOutHead,
    held_out_heads,
    own_outputs,
    tests_own_head,
)
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.logits import MOST_CLASSES_RANKED, log_odds
from cbm_audit.core.parallel import map_rows
from cbm_audit.data.given import Activations
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.stats.agreement import with_interval
from cbm_audit.stats.classes import performance, share_of
from cbm_audit.stats.intervals import Estimate, estimates_in, mean_of_independent

OWN, FITTED = "the model's own", "fitted here"
_NAMED = 5


@dataclass(frozen=True)
class Decisions:
    """A head's answers on held-out rows, as the user's classes are numbered."""

    rows: np.ndarray  # (n,) positions in the population
    predicted: np.ndarray  # -1 for a class that no row has
    codes: np.ndarray
    log_odds: np.ndarray | None  # (n, C)
    groups: Groups
    whose: str

    @classmethod
    def of(
        cls, case: Case, rows: np.ndarray, predicted: np.ndarray, odds: np.ndarray | None, whose: str
    ) -> "Decisions":
        population = case.evidence.population
        return cls(rows, predicted, population.codes[rows], odds, groups_of(population.groups, rows), whose)

    def among(self, mask: np.ndarray) -> "Decisions":
        odds = None if self.log_odds is None else self.log_odds[mask]
        groups = groups_of(self.groups, mask)
        return Decisions(self.rows[mask], self.predicted[mask], self.codes[mask], odds, groups, self.whose)

    @property
    def accuracy(self) -> Estimate:
        return share_of(self.predicted == self.codes, self.groups)

    @cached_property
    def by_class(self) -> pd.DataFrame:
        return performance(self.predicted, self.codes, self.log_odds, self.groups)

    @property
    def auroc(self) -> Estimate:
        """The mean over classes. Their errors go together, so its interval's ends are the means of theirs."""
        return Estimate(*self.by_class[["auroc", "auroc_low", "auroc_high"]].mean())

    def table(self, model: str, names: list[str]) -> pd.DataFrame:
        about = pd.DataFrame({"model": model, "class": [names[code] for code in self.by_class.index]})
        return about.join(self.by_class.reset_index(drop=True))


def _of_block(model: ConceptModel, block: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    return predict(model.logits(Activations(block[is_used]))) if is_used.any() else np.empty(0, dtype=int)


def _as_codes(outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the user's class for each chosen output."""
    code_of = np.full(max(outputs.max(), chosen.max()) + 1, -1)
    code_of[outputs] = np.arange(len(outputs))
    return code_of[chosen]


def of_heads(case: Case, heads: list[HeldOutHead], outputs: np.ndarray, whose: str) -> Decisions:
    """Return the heads' answers on their rows. `outputs` has each class's place among their logits."""
    rows, logits = np.concatenate([part.rows for part in heads]), np.vstack([part.logits for part in heads])
    odds = log_odds(logits)[:, outputs] if logits.shape[1] <= MOST_CLASSES_RANKED else None
    return Decisions.of(case, case.samples.positions[rows], _as_codes(outputs, predict(logits)), odds, whose)


def decisions(case: Case) -> Decisions:
    """Return the classes that the model gives its test rows: by its head, its `predictions`, or a head fitted here."""
    population = case.evidence.population
    usable = population.tests_head
    if population.predictions is None and not tests_own_head(case):
        return of_heads(case, case.once(held_out_heads), np.arange(len(population.class_names)), FITTED)
    if population.predictions is not None:
        usable &= population.predictions >= 0
    if not len(rows := np.flatnonzero(usable)):
        raise Skipped("needs test rows that have both a class and a prediction")
    if case.evidence.head or (population.predictions is None and len(case.samples) == len(population)):
        return of_heads(case, case.once(held_out_heads), own_outputs(case), OWN)
    if population.predictions is not None:
        odds = None if population.log_odds is None else population.log_odds[rows]
        return Decisions.of(case, rows, population.predictions[rows], odds, OWN)
    outputs = own_outputs(case)
    streamed = map_rows(partial(_of_block, case.get(MODEL)), population.activations.values, usable)
    return Decisions.of(case, rows, _as_codes(outputs, streamed), None, OWN)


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
    area = "" if np.isnan(found.auroc.value) else f", and class AUROC {found.auroc}"
    listed = ", ".join(f"'{name}' {Estimate(row['value'], row['low'], row['high'])}" for name, row in worst[:_NAMED])
    return [
        f"Class accuracy with {whose} is {right.value:.3f} (95% interval {right.low:.3f} to {right.high:.3f}), where "
        f"always giving the commonest class has {summary['acc_majority']:.3f}. Balanced accuracy is {balanced}{area}.",
        f"The {'lowest ' if len(worst) > _NAMED else ''}sensitivities are {listed}.",
    ]


def _run(case: Case) -> CheckResult[None]:
    found, names = case.once(decisions), case.samples.class_names
    by_class = dict(zip(found.by_class.index, estimates_in(found.by_class, "sensitivity"), strict=True))
    right, balanced, counts = found.accuracy, mean_of_independent(list(by_class.values())), np.bincount(found.codes)
    summary: dict[str, Any] = {
        **with_interval("acc_head", right),
        "head": found.whose,
        "acc_majority": float(counts.max() / counts.sum()),
        **with_interval("balanced_acc_head", balanced),
        **with_interval("auroc_head", found.auroc),
        "sensitivity": {names[code]: each._asdict() | {"n": int(counts[code])} for code, each in by_class.items()},
    }
    return CheckResult(
        summary=summary,
        sentences=_in_words(found, summary, right, balanced),
        warnings=_numbering_warnings(case),
        tables={"class_performance": found.table("bottleneck", names)},
    )


HEAD = Check("head", (SCORES, CLASSES), _run)
