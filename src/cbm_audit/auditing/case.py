"""What a check is, and the case that it runs on. A check names its needs, and returns a typed row a concept."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from cbm_audit.core.groups import Groups
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.data.verdict import Requirement
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import HeldOut, held_out
from cbm_audit.report.section import Section

Row = TypeVar("Row")
Result = TypeVar("Result")


class Skipped(Exception):
    """A check can't run. The message starts with "needs", and also skips every check that builds on it."""


@dataclass(frozen=True)
class Need(Generic[Result]):
    name: str
    find: Callable[["Case"], Result | None]


def _if(is_there: object, part: Result) -> Result | None:
    return part if is_there else None


def _can_refit(case: "Case") -> bool:
    """Tell whether there are activations to refit on. A refit of a part-pooled model would look anywhere again."""
    return bool(case.samples.width) and not (case.evidence.model and case.evidence.model.parts)


ACTIVATIONS = Need("activations", lambda case: _if(_can_refit(case), case.samples))
CLASSES = Need("classes", lambda case: _if((case.samples.codes >= 0).any(), case.samples.codes))
SCORES = Need("model", lambda case: _if(case.evidence.scores.is_known.any(), case.evidence.scores))
MODEL = Need("model", lambda case: case.evidence.model)  # with its weights
SURROGATE = Need("surrogate", lambda case: case.evidence.surrogate)
AUXILIARY = Need("auxiliary", lambda case: case.evidence.auxiliary)
TRUTH = Need("truth", lambda case: _if(len(case.truth) or not case.truth.is_uniform, case.truth))
UNIFORM_TRUTH = Need("truth", lambda case: _if(len(case.truth) and case.truth.is_uniform, case.truth))


@dataclass(frozen=True)
class CheckResult(Generic[Row]):
    rows: Sequence[Row] = ()  # dataclasses, one a concept; their fields become columns
    summary: dict[str, Any] = field(default_factory=dict)
    sentences: Sequence[str] = ()  # about the model as a whole
    warnings: Sequence[str] = ()
    lacking: str | None = None  # what the columns that stayed empty need
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # checks may add rows to the same one
    sections: Sequence[Section] = ()  # of the report's page


@dataclass(frozen=True)
class Check(Generic[Row]):
    name: str
    needs: tuple[Need[Any], ...]
    run: Callable[["Case"], CheckResult[Row]]


@dataclass(frozen=True, eq=False)
class Case:
    """One audit, from `prepare`. Checks ask it for each other's results, and each runs once."""

    evidence: Evidence
    rules: VerdictRules
    seed: int
    judges: np.ndarray  # (N, K), or (N, 1) if all concepts are alike: the rows that judge each concept
    classes: np.ndarray  # (N,) as given, or else as the labels or scores show them; -1 is unknown
    classes_are_predicted: bool  # only the scores showed them, so they hold back a pass, but refute nothing
    class_weight: float  # from 0 if the true labels are those of images, to 1 if they are those of classes
    clusters: Groups  # (N,) the independent observations of intervals and tests. Folds go by the groups alone.
    is_fitted: np.ndarray | None = None  # (N,) the rows in the model's record, if it has one
    is_out_of_fold: np.ndarray = field(
        default_factory=lambda: np.array(False)
    )  # the part of `judges` that has such scores
    placements: Sequence[Requirement] | None = None  # where each concept looks, if the model was run on images
    read_their_region: Collection[int] = ()  # the concepts for which hiding showed that nothing else matters
    unfinished: Mapping[int, int] = field(default_factory=dict)  # concepts still under review, and their answers
    _results: dict[object, Any] = field(default_factory=dict, init=False)

    @property
    def samples(self) -> Samples:
        return self.evidence.samples

    @property
    def concepts(self) -> list[str]:
        return self.evidence.concepts

    @property
    def is_cross_validated(self) -> bool:
        return bool(self.is_out_of_fold.any())

    @property
    def classes_are_inferred(self) -> bool:
        return not np.array_equal(self.classes, self.samples.codes)

    @cached_property
    def truth(self) -> LabelSample:
        """Every true label, also those that can't judge the model."""
        return self.evidence.truth.with_groups(self.clusters)

    @cached_property
    def held_out(self) -> HeldOut:
        return held_out(self.evidence, self.clusters, self.judges)

    def has(self, need: Need[Any]) -> bool:
        return self.once(need.find) is not None

    def get(self, need: Need[Result]) -> Result:
        if (part := self.once(need.find)) is None:
            raise Skipped(f"needs {need.name}")
        return part

    def once(self, compute: Callable[["Case"], Result]) -> Result:
        """Compute a result on the first call only, and remember it, or that it was skipped."""
        if compute not in self._results:
            try:
                self._results[compute] = compute(self)
            except Skipped as skipped:
                self._results[compute] = skipped
        if isinstance(result := self._results[compute], Skipped):
            raise Skipped(str(result))
        return result

    def require(self, *needs: Need[Any]) -> None:
        if missing := [need for need in needs if not self.has(need)]:
            message = f"needs {' and '.join(need.name for need in missing)}"
            if UNIFORM_TRUTH in missing and self.has(TRUTH):
                message += ", from a uniform sample and not a review"
            raise Skipped(message)

    def result(self, check: Check[Row]) -> CheckResult[Row]:
        """Run the check once. Raises Skipped if it can't run."""
        self.require(*check.needs)
        return self.once(check.run)

    def result_if_possible(self, check: Check[Row]) -> CheckResult[Row]:
        try:
            return self.result(check)
        except Skipped as skipped:
            return CheckResult(lacking=str(skipped))

    def row(self, check: Check[Row], concept: int) -> Row | None:
        rows = self.result_if_possible(check).rows
        return rows[concept] if rows else None
