"""A model's own head, and which of its outputs is which of the user's classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.given_head import GivenHead

_AGREES = 0.98  # rounded scores may change a few decisions


def outputs_of(classes: list[str], names: list[str] | None, count: int) -> np.ndarray | None:
    """Return each class's place among `count` outputs: by their names, or else by the class's own number."""
    by_name = {name_key(name): output for output, name in enumerate(names or [])}
    if all(name_key(name) in by_name for name in classes):
        return np.array([by_name[name_key(name)] for name in classes], dtype=int)
    if all(name.isdecimal() and int(name) < count for name in classes):
        return np.array([int(name) for name in classes])
    return None


def with_head(evidence: Evidence, function: Any, notes: list[str]) -> Evidence:
    """Add a head that was given as a function. Outputs without names are those of the sorted classes."""
    head, samples = GivenHead.of(function, evidence.scores.complete), evidence.samples
    classes = samples.class_names
    if head.class_names is None and outputs_of(classes, None, head.outputs) is None and len(classes) == head.outputs:
        head = replace(head, class_names=classes)
        notes.append(f"The head's outputs were taken to be {some(classes)}, in that order.")
    outputs = outputs_of(classes, head.class_names, head.outputs)
    if outputs is None:
        raise InputError(
            f"head: gives logits for {some(head.class_names) if head.class_names else f'{head.outputs} classes'}, but "
            f"the {len(classes)} classes are {some(classes)}. Return a column for each class in sorted order, or a "
            "DataFrame that names them."
        )
    if samples.predictions is not None and (rows := (samples.predictions >= 0) & evidence.scores.is_known).any():
        agrees = (head(evidence.scores.complete[rows]).argmax(axis=1) == outputs[samples.predictions[rows]]).mean()
        if agrees < _AGREES:
            raise InputError(
                f"head: agrees with the predictions on only {agrees:.0%} of the rows, so it isn't the head that made "
                "them from these scores. Check whether it reads logits or probabilities, and the order of the "
                "concepts and classes. If the model also reads something else, leave the predictions out."
            )
    return replace(evidence, head=head)
