"""How much the head leans on each concept."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SCORES, Case, Check, CheckResult
from cbm_audit.auditing.held_out_heads import HeldOutHead, held_out_heads, output_names, own_head, pooled
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import some
from cbm_audit.core.seeds import generator
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.given_head import GivenHead
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats import classes

_NAMED = 3
_ROWS = 2000  # that a head which isn't linear is run on, once for each concept


@dataclass(frozen=True)
class Reliance:
    reliance: float
    classes_affected: str | None


def _about_fitted_heads(samples: Samples, heads: list[HeldOutHead]) -> str:
    start = "Reliance, harm and interventions are those of a sparse linear head that was fitted here"
    if samples.predictions is None:
        return f"{start}, to the true classes. The model's own head may differ, so give it as `head`."
    agreement = pooled(heads, [classes.accuracy(part.logits, samples.predictions[part.rows]) for part in heads])
    return f"{start}, to the model's predictions. It agrees with them on {agreement:.0%} of held-out rows."


def _main_concepts(evidence: Evidence, reliance: np.ndarray) -> list[str]:
    order = np.lexsort((np.array(evidence.concepts), -reliance))[: (reliance > 0).sum()]
    if not len(order):
        return ["The head uses none of the concepts."]
    half = np.searchsorted(np.cumsum(reliance[order]), reliance[order].sum() / 2) + 1
    names = some(evidence.concepts[concept] for concept in order[:half])
    return [f"Half of the head's reliance is on {half} of the {len(evidence.scores.names)} concept scores: {names}."]


def _slopes(case: Case, head: Linear | GivenHead) -> np.ndarray:
    if isinstance(head, Linear):
        return np.abs(head.weights)
    scores, rng = case.get(SCORES), generator("reliance", case.seed)
    rows = rng.permutation(np.flatnonzero(scores.is_known))[:_ROWS]
    return classes.typical_slopes(head, scores.complete[rows])


def _run(case: Case) -> CheckResult[Reliance]:
    evidence = case.evidence
    if head := own_head(case):
        heads, names, sentences = [head], output_names(case) or [], []
    else:
        fitted = case.once(held_out_heads)
        heads, names = [part.head for part in fitted], case.samples.class_names
        sentences = [_about_fitted_heads(case.samples, fitted)]
    shares = np.mean([classes.reliance(_slopes(case, head), case.get(SCORES).complete) for head in heads], axis=0)
    shares = padded(shares, len(case.concepts))
    if len(names) != len(shares):
        names = [f"output {output}" for output in range(len(shares))]
    affected = ["; ".join(names[c] for c in np.argsort(-column)[:_NAMED] if column[c] > 0) for column in shares.T]
    summary = {"reliance_head": "fitted here" if sentences else "the model's own"}
    reliance = shares.sum(axis=0) / (shares.sum() or 1)  # the mean over those classes whose logits move
    return CheckResult(list(map(Reliance, reliance, affected)), summary, _main_concepts(evidence, reliance) + sentences)


RELIANCE = Check("reliance", (SCORES,), _run)
