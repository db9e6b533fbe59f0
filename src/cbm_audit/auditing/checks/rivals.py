"""The second question: does the score still track its name where the concept parts from a rival?"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cbm_audit.auditing.case import MODEL, TRUTH_OR_REVIEW, Case, Check, Found
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.errors import some
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.stats.intervals import Estimate
from cbm_audit.stats.rival_search import Contest, Contests, RivalSearch
from cbm_audit.stats.rivals import Apart, correlations
from cbm_audit.stats.stratified import Sample, weighted_auroc_apart

CLASS = "class"
_NAMED = 3
_SAME_SCORE, _SAME_SCORE_ROWS = 0.995, 2000


@dataclass(frozen=True)
class Rival:
    rival: str | None = None
    auroc_apart: Estimate = field(default_factory=Estimate)
    rows_apart: float = np.nan
    inseparable_from: str | None = None
    is_class: bool = field(default=False, metadata=INTERNAL)
    explained: float = field(default=np.nan, metadata=INTERNAL)  # the share of the score's variance
    explained_by_name: float = field(default=np.nan, metadata=INTERNAL)
    is_opposed: bool = field(default=False, metadata=INTERNAL)  # the score is higher where the rival is absent
    inseparable_in_words: str = field(default="", metadata=INTERNAL)


def _rival_pairs(concepts: list[str]) -> np.ndarray:
    """(K, K). No rival has the same name, repeats an earlier name, or is the other value of a two-valued column."""
    keys = np.array([name_key(name) for name in concepts])
    is_first = np.isin(np.arange(len(keys)), np.unique(keys, return_index=True)[1])
    columns = [key.partition("=")[0] for key in keys]
    _, column_of = np.unique(columns, return_inverse=True)
    is_two_valued = (np.bincount(column_of[is_first]) == 2)[column_of]
    _, name_of = np.unique(keys, return_inverse=True)
    complements = (column_of[:, None] == column_of) & is_two_valued
    return (name_of[:, None] != name_of) & is_first & ~complements


def _strongest(contests: list[Contest], rules: VerdictRules) -> Contest | None:
    """The rival that best explains the score, among those that it loses to if there are any.

    A contest on fewer than `min_rows_apart` counts only if the whole interval shows the loss.
    """
    fair = [contest for contest in contests if contest.apart.effective_rows >= rules.min_rows_apart]
    thin = [contest for contest in contests if contest.apart.effective_rows >= rules.min_per_side]
    shown = [contest for contest in thin if contest.apart.auroc.high < rules.good_auroc_apart]
    lost = [contest for contest in fair if contest.apart.auroc.value < rules.good_auroc_apart]
    return max([*shown, *lost] or fair, key=lambda contest: contest.explained, default=None)


def _describe(names: list[str], rules: VerdictRules, found: Contests) -> Rival:
    strongest = _strongest(found.contests, rules)
    twins = [names[twin] for twin in found.twins[:_NAMED]]
    inseparable = "; ".join([CLASS] * found.is_fixed_by_class + twins) or None
    in_words = " or ".join(["the class"] * found.is_fixed_by_class + [f"'{twin}'" for twin in twins])
    if strongest is None:
        return Rival(inseparable_from=inseparable, inseparable_in_words=in_words)
    return Rival(
        rival=CLASS if strongest.concept is None else names[strongest.concept],
        auroc_apart=strongest.apart.auroc,
        rows_apart=strongest.apart.effective_rows,
        inseparable_from=inseparable,
        is_class=strongest.concept is None,
        explained=strongest.explained,
        explained_by_name=found.explained_by_name,
        is_opposed=strongest.is_opposed,
        inseparable_in_words=in_words,
    )


def _same_score_warning(scores: np.ndarray, names: list[str], are_rivals: np.ndarray) -> list[str]:
    scores = scores[:: -(-len(scores) // _SAME_SCORE_ROWS)]
    shared = ((correlations(scores, scores) > _SAME_SCORE) & are_rivals).any(axis=1)
    if not shared.any():
        return []
    return [
        f"{shared.sum()} concepts have practically the same score as a concept of another name: "
        f"{some(np.array(names)[shared])}. One score can't stand for concepts that differ."
    ]


def reviewed_rival(scores: np.ndarray, sample: Sample | None, codes: np.ndarray, rules: VerdictRules) -> Rival:
    """From a review's answers for some rows of the (N,) scores. The class is the only rival that they can show."""
    if sample is None or not sample.covers_every_stratum or (codes < 0).all():
        return Rival()
    apart = Apart(*weighted_auroc_apart(scores[sample.rows], sample, codes[sample.rows], generator("review rivals")))
    is_too_thin = apart.effective_rows < rules.min_rows_apart
    # A review can ask for more, so a few answers that point to the class are enough to hold a pass back.
    wary = replace(rules, min_rows_apart=min(rules.min_per_side / 2, rules.min_rows_apart))
    return _describe([], wary, Contests([Contest(None, apart, np.nan)], np.nan, is_too_thin, []))


def _found(rows: list[Rival], measured: int, warnings: list[str]) -> Found[Rival]:
    count = sum(row.inseparable_from is not None for row in rows)
    sentence = (
        f"For {count} of the {measured} measured concepts, these rows can't tell the concept from the class or from "
        "another concept. A pass there holds only for images in which the two also go together."
    )
    return Found(rows, {"n_inseparable": count}, [sentence] if count else [], warnings)


def _run(case: Case) -> Found[Rival]:
    evidence, rules = case.evidence, case.rules
    if evidence.review:
        pairs = zip(evidence.scores.T, evidence.held_out_review, strict=True)
        rows = [reviewed_rival(scores, sample, evidence.codes, rules) for scores, sample in pairs]
        return _found(rows, int(np.count_nonzero(evidence.n_truth)), [])
    scores, truth, units = evidence.held_out
    varies = np.flatnonzero((truth == 1).any(axis=0) & (truth == 0).any(axis=0))
    rows = [Rival()] * len(evidence.concepts)
    if not len(varies):
        return Found(rows)
    names = [evidence.concepts[concept] for concept in varies]
    scores, are_rivals = scores[:, varies], _rival_pairs(names)
    codes = evidence.codes[evidence.is_judged]
    search = RivalSearch.of(scores, truth[:, varies], codes, units, are_rivals, rules.min_rows_apart, case.seed)
    for concept, row in zip(varies, map(partial(_describe, names, rules), search.all_contests()), strict=True):
        rows[concept] = row
    return _found(rows, len(varies), _same_score_warning(scores, names, are_rivals))


RIVALS = Check("rivals", (MODEL, TRUTH_OR_REVIEW), _run)
