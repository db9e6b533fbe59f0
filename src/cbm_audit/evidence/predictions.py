"""A model's own predictions, as classes or logits, numbered like the true classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.logits import MOST_CLASSES_RANKED, are_probabilities, as_logits, log_odds
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Column, Labels
from cbm_audit.data.samples import Samples
from cbm_audit.inputs.columns import class_codes
from cbm_audit.inputs.readers import as_classes_or_logits
from cbm_audit.inputs.tables.settings import TableSettings


def read_predictions(source: Any, settings: TableSettings | None = None) -> Column:
    """Read each row's predicted class. Logits without column names give the number of their output."""
    given = as_classes_or_logits(source, "predictions", settings)
    return _highest(given) if isinstance(given, Labels) else given


def _highest(given: Labels) -> Column:
    values = as_logits(given.values, from_probabilities=are_probabilities(given.values))
    names = given.names if given.values.shape[1] > 1 else None
    outputs = names or [str(output) for output in range(values.shape[1])]
    classes = np.array(outputs, dtype=object)[values.argmax(axis=1)]
    return Column(
        np.where(np.isnan(values).any(axis=1), np.array(None), classes),
        given.ids,
        given.origin,
        given.ids_are_index,
        logits=Labels(values, names=outputs) if len(outputs) <= MOST_CLASSES_RANKED else None,
        unnamed_outputs=None if names else len(outputs),
        headings=given.headings,
    )


def with_predictions(samples: Samples, given: Column) -> tuple[Samples, list[str]]:
    """Add predictions that are in the samples' order, and any classes that only they have. Note what was assumed."""
    (names, codes), class_names = class_codes(given.values), samples.class_names
    position = {name_key(name): code for code, name in enumerate(class_names)}
    notes, origin = [], given.origin
    if _count_outputs(names, class_names, given):
        position = {str(code): code for code in range(len(class_names))}
        notes = [f"{origin} counts the classes from 0: they were taken to be {some(class_names)}, in that order."]
    new = [name for name in names if name_key(name) not in position]
    if class_names and len(new) == len(names):
        raise InputError(
            f"{origin} predicts {some(names, 3)}, but the classes are {some(class_names, 3)}. Name the classes the "
            "same way in both; for logits, name each column after its class."
        )
    position |= {name_key(name): len(class_names) + number for number, name in enumerate(new)}
    renumbered = pd.Series([position[name_key(name)] for name in names], dtype=int)
    predicted = renumbered.reindex(codes, fill_value=-1).to_numpy()
    samples = replace(samples, predictions=predicted, class_names=class_names + new)
    if given.logits:
        by_output = pd.DataFrame(log_odds(given.logits.values), columns=list(map(name_key, given.logits.names or [])))
        by_output = by_output.loc[:, ~by_output.columns.duplicated()]
        samples = replace(
            samples, log_odds=by_output.reindex(columns=sorted(position, key=position.__getitem__)).to_numpy()
        )
    return samples, notes


def _count_outputs(predicted: list[str], class_names: list[str], given: Column) -> bool:
    """Whether the predictions are positions among the sorted classes, and not the classes' own names."""
    positions = [str(code) for code in range(len(class_names))]
    if class_names == positions:
        return False
    if given.unnamed_outputs == len(class_names):  # whichever of the outputs ever win
        return True
    return set(predicted) <= set(positions) and not set(predicted) <= set(class_names)
