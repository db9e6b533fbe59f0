"""Class accuracy on held-out rows."""

import numpy as np

from cbm_audit.auditing.case import CLASSES, MODEL, Case, Check, Found, Skipped
from cbm_audit.auditing.every_row import sweep
from cbm_audit.auditing.held_out_heads import held_out_heads, outputs_for_classes, own_head, pooled
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.classes import accuracy

OWN, FITTED = "the model's own", "fitted here"


def _accuracy_of_predictions(evidence: Evidence) -> float:
    predictions = np.asarray(evidence.predictions)
    rows = evidence.is_test & (evidence.codes >= 0) & (predictions >= 0)
    if not rows.any():
        raise Skipped("needs test rows that have both a class and a prediction")
    return float((predictions[rows] == evidence.codes[rows]).mean())


def _streamed_accuracy(case: Case) -> float:
    whole, head = case.evidence.as_given, case.once(held_out_heads)[0].head
    codes, outputs = whole.codes[whole.is_test], np.asarray(outputs_for_classes(case.evidence, head))
    return float((case.once(sweep).outputs == outputs[codes])[codes >= 0].mean())


def _numbering_warnings(evidence: Evidence) -> list[str]:
    head = own_head(evidence)
    outputs = outputs_for_classes(evidence, head) if head else None
    if outputs is None or "0" in evidence.class_names or list(map(str, outputs)) != evidence.class_names:
        return []
    return ["Classes were read as the head's outputs counted from 0, though none is 0."]


def _run(case: Case) -> Found[None]:
    evidence, warnings = case.evidence, []
    if evidence.predictions is not None:
        found, whose = _accuracy_of_predictions(evidence.as_given), OWN
    elif evidence.whole and own_head(evidence) and not evidence.is_repaired:  # a repair's rows are known only if held
        found, whose, warnings = _streamed_accuracy(case), OWN, _numbering_warnings(evidence)
    else:
        heads = case.once(held_out_heads)
        found = float(pooled(heads, [accuracy(part.logits, part.codes) for part in heads]))
        whose, warnings = OWN if own_head(evidence) else FITTED, _numbering_warnings(evidence)
    sentence = f"Class accuracy is {found:.3f} with the learned head ({whose})."
    return Found(summary={"acc_head": found, "head": whose}, sentences=[sentence], warnings=warnings)


HEAD = Check("head", (MODEL, CLASSES), _run)
