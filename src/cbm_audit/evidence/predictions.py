"""A model's own predictions, as classes or logits, numbered like the true classes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Column, Labels
from cbm_audit.inputs import readers
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.solvers.elastic_net import predict


def read_predictions(source: Any, settings: TableSettings | None = None) -> Column:
    """Read each row's predicted class. Logits without column names give the number of their output."""
    given = readers.as_classes_or_logits(source, "predictions", settings)
    return _highest(given) if isinstance(given, Labels) else given


def _highest(logits: Labels) -> Column:
    values, names = logits.values, logits.names
    known = ~np.isnan(values).any(axis=1)
    if values.shape[1] == 1:  # a binary task's single output
        are_probabilities = ((values[known] >= 0) & (values[known] <= 1)).all()
        values, names = values - 0.5 * are_probabilities, None
    outputs = predict(values)
    classes = np.array(names, dtype=object)[outputs] if names else outputs.astype(str).astype(object)
    column = Column(np.where(known, classes, np.array(None)), logits.ids, logits.origin, logits.ids_are_index)
    return replace(column, unnamed_outputs=None if names else max(values.shape[1], 2), headings=logits.headings)


def number_predictions(given: Column, class_names: list[str]) -> tuple[np.ndarray, list[str], str]:
    """Return the (N,) codes, the class names extended by those that are only predicted, and a note on assumptions."""
    names, codes = readers.class_codes(given.values)
    position = {name_key(name): code for code, name in enumerate(class_names)}
    note, origin = "", given.origin
    if _count_outputs(names, class_names, given):
        position = {str(code): code for code in range(len(class_names))}
        note = f"{origin} counts the classes from 0: they were taken to be {some(class_names)}, in that order."
    new = [name for name in names if name_key(name) not in position]
    if class_names and len(new) == len(names):
        raise InputError(
            f"{origin} predicts {some(names, 3)}, but the classes are {some(class_names, 3)}. Name the classes the "
            "same way in both; for logits, name each column after its class."
        )
    position |= {name_key(name): len(class_names) + number for number, name in enumerate(new)}
    renumbered = pd.Series([position[name_key(name)] for name in names], dtype=int)
    return renumbered.reindex(codes, fill_value=-1).to_numpy(), class_names + new, note


def _count_outputs(predicted: list[str], class_names: list[str], given: Column) -> bool:
    """Whether the predictions are positions among the sorted classes, and not the classes' own names."""
    positions = [str(code) for code in range(len(class_names))]
    if class_names == positions:
        return False
    if given.unnamed_outputs == len(class_names):  # whichever of the outputs ever win
        return True
    return set(predicted) <= set(positions) and not set(predicted) <= set(class_names)
