"""Class accuracy as predicted concepts are replaced by true ones."""

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import CLASSES, SCORES, UNIFORM_TRUTH, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.checks.harm import HARM
from cbm_audit.auditing.held_out_heads import HeldOutHead, held_out_heads, pooled
from cbm_audit.core.groups import groups_of
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.stats import classes
from cbm_audit.stats.intervals import Z, design_effect

_RANDOM_ORDERS = 10
_POINTS = 31
_ROWS = 10_000


def _in_words(case: Case, heads: list[HeldOutHead], change: np.ndarray, order: np.ndarray) -> tuple[bool, str]:
    """Whether accuracy falls by more than chance, and a sentence on where the curve ends."""
    ends = []
    for part in heads:
        moved = part.logits + change[part.rows][:, order] @ part.head.weights[:, order].T
        ends.append([predict(logits) == part.codes for logits in (part.logits, moved)])
    before, after = np.hstack(ends).astype(float)
    units = groups_of(case.clusters, np.concatenate([part.rows for part in heads]))
    drops = before - after
    falls = bool(drops.mean() > Z * drops.std() * np.sqrt(design_effect(drops, units) / len(drops)))
    span = f"from {before.mean():.3f} to {after.mean():.3f}"
    if not falls:
        return False, f"With the predicted concepts replaced by true ones, class accuracy goes {span}."
    return True, (
        f"Class accuracy falls {span} when the predicted concepts are replaced by true ones. So the head reads "
        "something in the scores other than what their names say, and correcting a concept can make it wrong."
    )


def _run(case: Case) -> CheckResult[None]:
    harm = np.array([row.harm for row in case.result(HARM).rows])
    worst_first = np.lexsort((np.array(case.concepts), -harm))[: (~np.isnan(harm)).sum()]
    heads, available = [], 0
    for part in case.once(held_out_heads):
        usable = np.flatnonzero(case.held_out.truth.is_labelled[part.rows] & (part.codes >= 0))
        available += len(usable)
        if len(usable := at_most(usable, _ROWS, generator("intervention rows", case.seed))):
            heads.append(HeldOutHead(part.head, part.rows[usable], part.logits[usable], part.codes[usable]))
    if not heads or not len(worst_first):
        raise Skipped("needs test rows that have both a class and true labels")
    scores = case.get(SCORES).complete
    change = classes.true_scores(scores, case.truth.table[:, : scores.shape[1]]) - scores
    counts = np.unique(np.linspace(0, len(worst_first), _POINTS).round().astype(int))

    moves = [np.asfortranarray(change[part.rows]) for part in heads]

    def curve(order: np.ndarray) -> np.ndarray:
        pairs = zip(heads, moves, strict=True)
        curves = [classes.intervention_curve(p.logits, p.head, move, p.codes, order, counts) for p, move in pairs]
        return pooled(heads, curves)

    rng = generator("intervention order", case.seed)
    at_random = np.mean(parallel_map(curve, [rng.permutation(worst_first) for _ in range(_RANDOM_ORDERS)]), axis=0)
    table = pd.DataFrame({"replaced": counts, "most_harmful_first": curve(worst_first), "random_order": at_random})
    falls, sentence = _in_words(case, heads, change, worst_first)
    if (used := sum(len(part.rows) for part in heads)) < available:
        sentence += f" That is on a sample of {used:,} of the {available:,} labelled test rows."
    return CheckResult(summary={"interventions_lower_accuracy": falls}, sentences=[sentence], table=table)


INTERVENTIONS = Check("interventions", (SCORES, UNIFORM_TRUTH, CLASSES), _run)
