"""What a check is, and the case that it runs on. A check names its needs, and returns a typed row a concept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pandas as pd

from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence

Row = TypeVar("Row")
Result = TypeVar("Result")


class Skipped(Exception):
    """A check can't run. The message starts with "needs", and also skips every check that builds on it."""


@dataclass(frozen=True)
class Need:
    name: str
    is_met: Callable[[Evidence], bool]

    def is_met_in(self, case: "Case") -> bool:
        return self.is_met(case.evidence)


ACTIVATIONS = Need("activations", lambda evidence: evidence.activations.values.shape[1] > 0)
MODEL = Need("model", lambda evidence: bool(evidence.is_scored.any()))  # or its scores
SURROGATE = Need("surrogate", lambda evidence: evidence.surrogate is not None)
TRUTH = Need("truth", lambda evidence: bool(evidence.has_true_labels.any()))  # for a uniform sample of rows
TRUTH_OR_REVIEW = Need("truth", lambda evidence: TRUTH.is_met(evidence) or evidence.review is not None)
CLASSES = Need("classes", lambda evidence: bool((evidence.codes >= 0).any()))
AUXILIARY = Need("auxiliary", lambda evidence: evidence.auxiliary is not None)


@dataclass(frozen=True)
class Found(Generic[Row]):
    rows: Sequence[Row] = ()  # dataclasses, one a concept; their fields become columns
    summary: dict[str, Any] = field(default_factory=dict)
    sentences: Sequence[str] = ()  # about the model as a whole
    warnings: Sequence[str] = ()
    lacking: str | None = None  # what the columns that stayed empty need
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Check(Generic[Row]):
    name: str
    needs: tuple[Need, ...]
    run: Callable[["Case"], Found[Row]]


@dataclass(frozen=True, eq=False)
class Case:
    """One audit. Checks ask it for each other's results, so they can run in any order, and each runs once."""

    evidence: Evidence
    rules: VerdictRules
    seed: int
    _results: dict[object, Any] = field(default_factory=dict, init=False)

    def once(self, compute: Callable[["Case"], Result]) -> Result:
        """Remembers the result, or that it was skipped."""
        if compute not in self._results:
            try:
                self._results[compute] = compute(self)
            except Skipped as skipped:
                self._results[compute] = skipped
        if isinstance(result := self._results[compute], Skipped):
            raise Skipped(str(result))
        return result

    def found(self, check: Check[Row]) -> Found[Row]:
        """Raises Skipped if the check can't run."""
        if missing := [need.name for need in check.needs if not self.once(need.is_met_in)]:
            only_reviewed = TRUTH in check.needs and self.evidence.review is not None
            raise Skipped(f"needs {' and '.join(missing)}" + ", from a uniform sample and not a review" * only_reviewed)
        return self.once(check.run)

    def found_if_possible(self, check: Check[Row]) -> Found[Row]:
        try:
            return self.found(check)
        except Skipped as skipped:
            return Found(lacking=str(skipped))

    def row(self, check: Check[Row], concept: int) -> Row | None:
        rows = self.found_if_possible(check).rows
        return rows[concept] if rows else None
