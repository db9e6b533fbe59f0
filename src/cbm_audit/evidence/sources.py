"""The inputs of a public call, as the user gave them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cbm_audit.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Sources:
    """Each input is an array, a table, a path or None. `audit` documents them."""

    activations: Any = None
    scores: Any = None
    model: Any = None
    surrogate: Any = None
    truth: Any = None
    classes: Any = None
    predictions: Any = None
    split: Any = None
    groups: Any = None
    class_concepts: Any = None
    auxiliary: Any = None
    auxiliary_labels: Any = None
    auxiliary_groups: Any = None
    images: Any = None
    thresholds: Any = None  # only carried, for the commands that an audit prints
    labels: Any = None  # what a fit learns from: a labeller's scores, or true labels by one rater or several
    head: Any = None
    by: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)  # the keywords that say how to read tables

    def given(self, *names: str) -> dict[str, Any]:
        """Return the named inputs that aren't None."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def require(self, *names: str) -> "Sources":
        if missing := [name for name in names if getattr(self, name) is None]:
            raise InputError(f"{missing[0]} is needed, and is None.")
        return self
