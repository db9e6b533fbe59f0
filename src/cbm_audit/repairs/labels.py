"""Repair with true labels: which fix each concept gets, and the model that results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.checks.remedies import REMEDIES
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.trials import Aim
from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.ordering import arranged
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies.records import label_records, labeller_records
from cbm_audit.remedies.refitter import TOP_SCORES, Fix, Refitter, Scored, labels_to_fit, number_of
from cbm_audit.repairs.evaluation import Comparison, evaluate
from cbm_audit.repairs.new_head import with_new_head
from cbm_audit.solvers.classifiers import has_both_sides

_MIN_PER_SIDE = 2


@dataclass(frozen=True)
class Options:
    concepts: tuple[str, ...] = ()  # only these are changed
    balance_within: str | None = None
    only_thresholds: bool = False
    all_labels: bool = False  # also those of test rows
    best_remedies: bool = False  # each concept gets the one that an audit advises
    rules: VerdictRules = field(default_factory=VerdictRules)

    def __post_init__(self) -> None:
        ways = [name for name in ("only_thresholds", "balance_within", "best_remedies") if getattr(self, name)]
        if len(ways) > 1:
            raise InputError(f"{ways[0]} and {ways[1]} each say how to repair. Give one of the two options.")


@dataclass(frozen=True)
class Plan:
    """Each concept's fix, and the measure that it is judged by where that isn't AUROC or balanced accuracy."""

    fixes: Mapping[int, Fix]
    aims: Mapping[int, Aim] = field(default_factory=dict)
    before: Scored | None = None  # the scores to compare with, if an earlier step has changed the model already


def _advised(refitter: Refitter, rules: VerdictRules) -> tuple[Plan, Refitter]:
    """Run the audit's trials. Return their plan, and a refitter that balances within the classes that the audit saw."""
    case = prepare(refitter.evidence, rules, refitter.seed)
    rows = case.result(REMEDIES).rows
    trials = {k: row.trial for k, row in enumerate(rows) if row.trial}
    if not trials:
        raise InputError(
            "No remedy can be shown to help any concept on these labels, so nothing was changed. Run an audit for the "
            "next step, or leave out --best-remedies to fit every concept again."
        )
    order = pd.Index(case.samples.positions).get_indexer(refitter.evidence.samples.positions)
    # A refit is blended with the old score, so it is safe to take one whose gain is too small to promise.
    fixes = {k: Fix() for k, row in enumerate(rows) if row.refit_seems_better}
    plan = Plan(fixes | {k: trial.fix for k, trial in trials.items()}, {k: trial.aim for k, trial in trials.items()})
    return plan, replace(refitter, classes=case.classes[order])


def _as_asked(refitter: Refitter, options: Options) -> Plan:
    concepts = np.flatnonzero(has_both_sides(refitter.truth.labels, _MIN_PER_SIDE)).tolist()
    if options.only_thresholds and refitter.evidence.model is None:
        raise InputError("Setting only the thresholds needs a model. Give one.")
    if not (within := options.balance_within):
        return Plan(dict.fromkeys(concepts, Fix("threshold" if options.only_thresholds else "refit")))
    aim = Aim("average_precision") if within == TOP_SCORES else Aim("auroc_apart", within)
    return Plan(dict.fromkeys(concepts, Fix("balance", within)), dict.fromkeys(concepts, aim))


def _with_new_directions(refitter: Refitter, plan: Plan) -> tuple[ConceptModel, np.ndarray, np.ndarray]:
    """Return the model, the (K,) mask of the concepts that changed, and their (n, K) out-of-fold scores."""
    evidence, old, count = refitter.evidence, refitter.evidence.model, len(refitter.evidence.concepts)
    found, changed = refitter.fit(plan.fixes)
    if not found.layer.weights.any():
        raise InputError(
            f"Neither the surrogate nor the true labels of {some(evidence.concepts)} vary. Label more rows."
        )
    inherited = [record.inherited(count) for record in old.fitted] if old else []
    had_none = np.isnan(padded(evidence.scores.thresholds, count)) & (evidence.surrogate is None or old is not None)
    thresholds = np.where(had_none & ~changed, np.nan, 0.0)
    if old and old.parts:  # its other concepts keep their scale too
        kept = np.flatnonzero(~changed[: len(old.concept_names)])
        found.layer.weights[kept], found.layer.bias[kept] = old.layers[0].weights[kept], old.layers[0].bias[kept]
        found.out_of_fold[:, kept], thresholds[kept] = (
            refitter.before[0][refitter.truth.rows][:, kept],
            old.thresholds[kept],
        )
    model = ConceptModel(
        evidence.concepts,
        (found.layer,),
        thresholds,
        space=evidence.samples.activations.space,
        fitted=(*inherited, *label_records(refitter, changed, found.out_of_fold), *labeller_records(refitter, found)),
        has_unrecorded_fit=bool(old and not old.records_every_fit),
        repairs=(*(old.repairs if old else ()), "labels"),
        parts=old.parts if old else None,
        features=old.features if old else None,
        extraction=old.extraction if old else None,
    )
    return model, changed, found.out_of_fold


def _with_new_thresholds(refitter: Refitter, plan: Plan) -> tuple[ConceptModel, np.ndarray, np.ndarray]:
    """The same for a plan that changes no direction, so that any kind of model keeps its layers and its logits."""
    old, (scores, cuts) = refitter.evidence.model, refitter.before
    assert old is not None
    units, scores, cuts = len(old.concept_names), scores[refitter.truth.rows], cuts.copy()
    out_of_fold, changed = scores - np.nan_to_num(cuts), np.zeros(len(cuts), dtype=bool)
    for concept in plan.fixes:
        cut, centred = refitter.new_threshold(concept, scores[:, concept])
        if not np.isnan(cut):
            cuts[concept], out_of_fold[:, concept], changed[concept] = cut, centred, True
    records = label_records(refitter, changed[:units], out_of_fold[:, :units])
    model = replace(
        old.recentred(cuts[:units]),
        fitted=(*(record.inherited(units) for record in old.fitted), *records),
        has_unrecorded_fit=not old.records_every_fit,
        repairs=(*old.repairs, "thresholds"),
    )
    return model, changed[:units], out_of_fold


def apply_plan(
    refitter: Refitter, plan: Plan, rules: VerdictRules, with_hiding: Callable[[Case], Case] = lambda case: case
) -> ConceptModel:
    """Return the repaired model, with its evaluation and its head."""
    evidence = refitter.evidence
    keeps_directions = evidence.model and plan.fixes and all(fix.kind == "threshold" for fix in plan.fixes.values())
    model, changed, out_of_fold = (_with_new_thresholds if keeps_directions else _with_new_directions)(refitter, plan)
    unseen = np.full((len(evidence.samples), len(model.concept_names)), np.nan)
    unseen[refitter.truth.rows] = out_of_fold[:, : unseen.shape[1]]
    comparison = Comparison(
        plan.before or refitter.before, unseen, {k: aim for k, aim in plan.aims.items() if changed[k]}
    )
    table = evaluate(model, evidence, comparison, rules, refitter.seed, with_hiding)
    model = replace(model, evaluation=table.assign(repaired=changed))
    return model if keeps_directions else with_new_head(model, evidence, unseen, refitter.seed)


def repair_concepts(evidence: Evidence, seed: int, options: Options | None = None) -> ConceptModel:
    if not evidence.samples.width:
        raise InputError("A repair needs the backbone's activations. Give them.")
    evidence, options = arranged(evidence), options or Options()
    named = [number_of(name, evidence.concepts, "concepts") for name in options.concepts]
    refitter = Refitter.of(evidence, labels_to_fit(evidence, all_labels=options.all_labels), seed)
    if options.best_remedies:
        plan, refitter = _advised(refitter, options.rules)
    else:
        plan = _as_asked(refitter, options)
    fixes = {concept: fix for concept, fix in plan.fixes.items() if concept in named or not named}
    return apply_plan(refitter, replace(plan, fixes=fixes), options.rules)
