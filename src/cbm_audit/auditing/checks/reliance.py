"""How much the head leans on each concept."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SCORES, Case, Check, CheckResult
from cbm_audit.auditing.held_out_heads import HeldOutHead, held_out_heads, own_head, pooled
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats import classes

_NAMED = 3


@dataclass(frozen=True)
class Reliance:
    reliance: float
    classes_affected: str | None


def _about_fitted_heads(samples: Samples, heads: list[HeldOutHead]) -> str:
    start = "Reliance, harm and interventions are those of a sparse linear head that was fitted here"
    if samples.predictions is None:
        return f"{start}, to the true classes. The model's own head may use its concepts differently."
    agreement = pooled(heads, [classes.accuracy(part.logits, samples.predictions[part.rows]) for part in heads])
    return f"{start}, to the model's predictions. It agrees with them on {agreement:.0%} of held-out rows."


def _main_concepts(evidence: Evidence, reliance: np.ndarray) -> list[str]:
    order = np.lexsort((np.array(evidence.concepts), -reliance))[: (reliance > 0).sum()]
    if not len(order):
        return ["The head uses none of the concepts."]
    half = np.searchsorted(np.cumsum(reliance[order]), reliance[order].sum() / 2) + 1
    names = some(evidence.concepts[concept] for concept in order[:half])
    return [f"Half of the head's reliance is on {half} of the {len(evidence.scores.names)} concepts: {names}."]


def _run(case: Case) -> CheckResult[Reliance]:
    evidence = case.evidence
    if evidence.model and (head := own_head(case)):
        heads, names, sentences = [head], evidence.model.class_names or [], []
    else:
        fitted = case.once(held_out_heads)
        heads, names = [part.head for part in fitted], case.samples.class_names
        sentences = [_about_fitted_heads(case.samples, fitted)]
    shares = np.mean([classes.reliance(head, case.get(SCORES).complete) for head in heads], axis=0)
    shares = padded(shares, len(case.concepts))
    if len(names) != len(shares):
        names = [f"output {output}" for output in range(len(shares))]
    affected = ["; ".join(names[c] for c in np.argsort(-column)[:_NAMED] if column[c] > 0) for column in shares.T]
    summary = {"reliance_head": "fitted here" if sentences else "the model's own"}
    reliance = shares.mean(axis=0)
    return CheckResult(list(map(Reliance, reliance, affected)), summary, _main_concepts(evidence, reliance) + sentences)


RELIANCE = Check("reliance", (SCORES,), _run)
