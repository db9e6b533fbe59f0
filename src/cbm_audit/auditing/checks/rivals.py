"""Whether the score still tracks its name with a rival held fixed: the class, or another concept."""

from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.errors import some
from cbm_audit.core.names import name_key, unnumbered
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.remedies.refitter import CLASS
from cbm_audit.stats.intervals import Estimate
from cbm_audit.stats.ranks import normal_scores
from cbm_audit.stats.rival_search import RivalSearch, RivalTest, RivalTests
from cbm_audit.stats.rivals import StratifiedAuroc, correlations
from cbm_audit.stats.tracking import MOST_UNANSWERED

_NO_CLASSES = "No classes were given for the judging rows, so no concept was tested for reading the class."
_NAMED = 3
_MIN_ROWS_FOR_COMPLEMENTS = 48  # two rounds of a review
_SAME_SCORE, _SAME_SCORE_ROWS = 0.995, 2000


@dataclass(frozen=True)
class Rival:
    rival: str | None = None
    auroc_apart: Estimate = field(default_factory=Estimate)
    rows_apart: float = np.nan
    inseparable_from: str | None = None
    complement_of: str | None = None  # the two are then one concept, like the values of a two-valued column
    is_class: bool = field(default=False, metadata=INTERNAL)
    explained: float = field(default=np.nan, metadata=INTERNAL)  # the share of the score's variance
    explained_by_name: float = field(default=np.nan, metadata=INTERNAL)
    is_opposed: bool = field(default=False, metadata=INTERNAL)  # the score is higher where the rival is absent
    is_class_open: bool = field(default=False, metadata=INTERNAL)  # it isn't shown to track within a class
    is_fixed_by_class: bool = field(default=False, metadata=INTERNAL)  # and few rows differ within one
    twins: tuple[str, ...] = field(default=(), metadata=INTERNAL)  # the concepts of which both are true
    open_rival: str | None = field(default=None, metadata=INTERNAL)  # a concept of which only the first is


def rival_pairs(concepts: list[str]) -> np.ndarray:
    """Mark (K, K) rivals. None has the same name, repeats a name, or is the other value of a two-valued column."""
    keys = np.array([name_key(name) for name in unnumbered(concepts)])
    is_first = np.isin(np.arange(len(keys)), np.unique(keys, return_index=True)[1])
    columns = [key.partition("=")[0] for key in keys]
    _, column_of = np.unique(columns, return_inverse=True)
    is_two_valued = (np.bincount(column_of[is_first]) == 2)[column_of]
    _, name_of = np.unique(keys, return_inverse=True)
    complements = (column_of[:, None] == column_of) & is_two_valued
    return (name_of[:, None] != name_of) & is_first & ~complements


def _complements(labels: np.ndarray) -> dict[int, int]:
    """Pair the (n, K) columns that always say the opposite of each other, and have no third that says either."""
    signs = np.nan_to_num(2 * labels - 1).astype(np.float32)
    agreement, shared = signs.T @ signs, np.abs(signs).T @ np.abs(signs)
    are_alike = (np.abs(agreement) == shared) & (shared >= _MIN_ROWS_FOR_COMPLEMENTS)
    np.fill_diagonal(are_alike, False)
    has_one = are_alike.sum(axis=1) == 1
    pairs = np.argwhere(are_alike & (agreement < 0) & has_one & has_one[:, None])
    return {int(concept): int(other) for concept, other in pairs}


def holds(stratified: StratifiedAuroc, rules: VerdictRules) -> bool:
    """Tell whether a score is shown to track its name with a rival held fixed."""
    is_good = stratified.auroc.value >= rules.good_auroc_apart and stratified.auroc.low >= rules.chance_agreement
    return is_good and stratified.effective_rows >= rules.min_per_side


def _strongest(tests: list[RivalTest], rules: VerdictRules) -> RivalTest | None:
    """Return the rival that best explains the score, among those that it loses to if there are any.

    A test on fewer than `min_rows_apart` counts only if the whole interval shows the loss.
    """
    fair = [test for test in tests if test.stratified.effective_rows >= rules.min_rows_apart]
    thin = [test for test in tests if test.stratified.effective_rows >= rules.min_per_side]
    shown = [test for test in thin if test.stratified.auroc.high < rules.good_auroc_apart]
    lost = [test for test in fair if test.stratified.auroc.value < rules.good_auroc_apart]
    return max([*shown, *lost] or fair, key=lambda test: test.explained, default=None)


def _describe(names: list[str], found: RivalTests, rules: VerdictRules) -> Rival:
    twins = tuple(names[twin] for twin, test in found.twins.items() if not holds(test, rules))[:_NAMED]
    is_class_open = found.within_class is not None and not holds(found.within_class, rules)
    is_fixed = is_class_open and found.is_fixed_by_class
    not_shown = [test.concept for test in found.tests if not holds(test.stratified, rules)]
    row = Rival(
        inseparable_from="; ".join((CLASS, *twins) if is_fixed else twins) or None,
        is_class_open=is_class_open,
        is_fixed_by_class=is_fixed,
        twins=twins,
        open_rival=next((names[other] for other in not_shown if other is not None and other not in found.twins), None),
    )
    if (strongest := _strongest(found.tests, rules)) is None:
        return row
    return replace(
        row,
        rival=CLASS if strongest.concept is None else names[strongest.concept],
        auroc_apart=strongest.stratified.auroc,
        rows_apart=strongest.stratified.effective_rows,
        is_class=strongest.concept is None,
        explained=strongest.explained,
        explained_by_name=found.explained_by_name,
        is_opposed=strongest.is_opposed,
    )


def _same_score_warning(scores: np.ndarray, names: list[str]) -> list[str]:
    scores = normal_scores(scores[:: -(-len(scores) // _SAME_SCORE_ROWS)])
    shared = ((correlations(scores, scores) > _SAME_SCORE) & rival_pairs(names)).any(axis=1)
    if not shared.any():
        return []
    return [
        f"{shared.sum()} concepts have practically the same score as a concept of another name: "
        f"{some(np.array(names)[shared])}. One score can't stand for concepts that differ."
    ]


def _rivals(case: Case, varies: np.ndarray) -> list[Rival]:
    """Test the scores of the concepts at those positions against their rivals."""
    judged, rules, rows = case.held_out, case.rules, [Rival()] * len(case.concepts)
    names, truth = [case.concepts[concept] for concept in varies], judged.truth.of_concepts(varies)
    are_rivals, complements = rival_pairs(names), _complements(truth.labels)
    are_rivals[list(complements), list(complements.values())] = False
    codes = case.classes[truth.rows]
    search = RivalSearch.of(judged.scores[:, varies], truth, codes, are_rivals, rules.min_rows_apart, case.seed)
    for concept, found in zip(varies, search.all_tests(), strict=True):
        if case.classes_are_predicted:  # within those, only the score's own errors differ, which settles nothing
            tests = [test for test in found.tests if test.concept is not None]
            found = replace(found, tests=tests, within_class=StratifiedAuroc(Estimate(), 0), is_fixed_by_class=True)
        rows[concept] = _describe(names, found, rules)
    for place, other in complements.items():
        rows[varies[place]] = replace(rows[varies[place]], complement_of=names[other])
    return rows


def _varying(truth: LabelSample, concepts: list[str]) -> np.ndarray:
    """The concepts with labels of both kinds. They go by name, so that a tie between rivals falls the same way."""
    varies = (truth.labels == 1).any(axis=0) & (truth.labels == 0).any(axis=0) & (truth.unanswered <= MOST_UNANSWERED)
    by_name = np.argsort(concepts, kind="stable")
    return by_name[varies[by_name]]


def _run(case: Case) -> CheckResult[Rival]:
    judged, varies = case.held_out, _varying(case.held_out.truth, case.concepts)
    if not len(varies):
        return CheckResult([Rival()] * len(case.concepts))
    rows = _rivals(case, varies)
    count = sum(row.inseparable_from is not None for row in rows)
    warnings = _same_score_warning(judged.scores[:, varies], [case.concepts[concept] for concept in varies])
    lacks_classes = bool((case.classes[judged.truth.rows] < 0).all())
    return CheckResult(rows, {"n_inseparable": count}, [_NO_CLASSES] * lacks_classes, warnings)


RIVALS = Check("rivals", (SCORES, TRUTH), _run)
