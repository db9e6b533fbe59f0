"""Where one concept's review stands, and what a review will cost."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cbm_audit.auditing.checks.model_concepts import tracking
from cbm_audit.auditing.checks.rivals import rivals_of
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.auditing.verdicts.of_scores import judge_score
from cbm_audit.auditing.verdicts.outcomes import NOT_VISIBLE, Verdict
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.held_out import HeldOut
from cbm_audit.evidence.reviewed import sample_of
from cbm_audit.review.frame import groups_in
from cbm_audit.review.sampling import ROUND
from cbm_audit.storage.review_file import Concept, Draw, SamplingFrame

FIRST_PASS = 4 * ROUND
_MOST = 20 * ROUND  # for a concept that looks good, such as a rare one whose misses are still in doubt
_USUAL_COST = 60  # `python -m benchmarks review` measures it
_SECONDS_EACH = 1


@dataclass(frozen=True)
class Progress:
    state: Literal["open", "settled", "undecided"]
    asked: int
    answered: int
    verdict: Verdict | None = None  # once it is no longer open


def progress_of(concept: Concept, draws: list[Draw], frame: SamplingFrame, is_visible: bool) -> Progress:
    """A concept is settled once more answers could no longer turn a pass into a failure, or the reverse."""
    asked, answered = len(draws), sum(draw.answer is not None for draw in draws)
    if not is_visible:
        return Progress("settled", asked, answered, NOT_VISIBLE)
    if not asked or answered < asked:
        return Progress("open", asked, answered)
    count, rules = len(frame.ids), VerdictRules()
    truth = sample_of(count, np.arange(count), [(concept, draws)]).with_groups(groups_in(frame))
    judged = HeldOut(truth, concept.scores[truth.rows, None], np.array([concept.threshold]))
    (rival,) = rivals_of(judged, [concept.name], frame.codes[truth.rows], rules, frame.about["seed"])
    facts = ScoreFacts("Its score", rules, tracking(judged)[0], rival, None)
    verdict = judge_score(facts)

    limit = min(_MOST if facts.ranks_well else FIRST_PASS, (concept.strata >= 0).sum())
    looks_bad = facts.auroc.value < rules.bad_auroc or facts.average_precision.value < rules.bad_average_precision
    may_yet_be_refuted = verdict.grade == "at risk" and looks_bad
    # An inverted score is easily mended, so it is worth telling from a useless one.
    looks_inverted = facts.auroc.value < 1 - rules.good_auroc
    may_be_inverted = verdict.cause in ("no_signal", "undetermined") and looks_inverted
    if asked < limit and (verdict.cause == "few_labels" or may_yet_be_refuted or may_be_inverted):
        return Progress("open", asked, answered)
    return Progress("undecided" if verdict.cause == "few_labels" else "settled", asked, answered, verdict)


def remaining_cost(progress: list[Progress]) -> int:
    """In judgements."""
    still_open = [concept for concept in progress if concept.state == "open"]
    return sum(max(_USUAL_COST - c.answered, c.asked - c.answered or ROUND) for c in still_open)


def cost_in_words(progress: list[Progress]) -> str:
    count, judgements = sum(concept.state == "open" for concept in progress), remaining_cost(progress)
    if not count:
        return "No concept is left to review."
    minutes = max(round(judgements * _SECONDS_EACH / 60), 1)
    return (
        f"{count} concept{'s' * (count != 1)} to review: about {judgements:,} judgements, or {minutes} "
        f"minute{'s' * (minutes != 1)} at one a second. Clearly wrong concepts take fewer, and good or borderline "
        "ones more."
    )
