"""Where each concept's review stands, and what the rest will cost. The verdicts are those of the audit's own code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.checks.answers import ANSWERS
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.auditing.verdicts.judge import judge
from cbm_audit.data.verdict import Verdict
from cbm_audit.review.sampling import ROUND
from cbm_audit.stats.label_errors import LabelErrors
from cbm_audit.stats.tracking import measured_label_errors
from cbm_audit.storage.review_file import Draw, Draws, SamplingFrame

FIRST_PASS = 4 * ROUND
_FIRST_PASS_WITH_ERRORS, _MANY_ERRORS = 7 * ROUND, 0.04
_MOST = 20 * ROUND  # for a concept that looks good, such as a rare one whose misses are still in doubt
_LEAST_FOR_PASS = 2 * ROUND  # one round may miss the false alarms that point to a rival
_REPEATS_TO_MEASURE = 24  # if a tenth of the answers are slips, so many repeats all agree in under 1% of reviews
_FIRST_GUESS, _GUESS_COUNTS = 90, 2  # judgements a concept before any answer, and as how many concepts that counts
_SECONDS_EACH = 1
_UNSETTLED = ("few_labels", "noisy_labels")

State = Literal["not asked", "open", "settled", "undecided", "dropped"]


@dataclass(frozen=True)
class Progress:
    state: State
    asked: int = 0
    answered: int = 0
    verdict: Verdict | None = None  # from the answers so far
    wants_images: bool = False  # or else, while it is open, only repeats or its rival's answers
    rival: int | None = None  # a concept to ask about, on this one's images
    error_rate: float = 0.0
    expected: float = 0.0  # judgements in all
    one_off: int = 0  # repeats that showed no slips, which later concepts are spared

    @property
    def has_work(self) -> bool:
        return self.state in ("not asked", "open")


def is_measuring_errors(draws: Draws, planned: int = 0) -> bool:
    return planned + sum(draw.purpose == "repeat" for own in draws.values() for draw in own) < _REPEATS_TO_MEASURE


def images_for_rival(draws: Draws, concept: int, rival: int, strata: np.ndarray) -> list[int]:
    """Return the images that were judged for the concept, and not yet for its rival, whose `strata` these are."""
    known = {draw.image for draw in draws.get(rival, [])}
    judged = [draw.image for draw in draws[concept] if draw.purpose == "new" and draw.answers]
    return [image for image in judged if image not in known and strata[image] >= 0]


def _is_worth_more(verdict: Verdict, facts: ScoreFacts) -> bool:
    """Whether more answers could still turn a pass into a failure or the reverse, or sharpen a failure."""
    rules = facts.rules
    looks_bad = facts.auroc.value < rules.bad_auroc or facts.average_precision.value < rules.bad_average_precision
    may_yet_be_refuted = verdict.grade == "at risk" and looks_bad
    # An inverted score is easily mended, so it is worth telling from a useless one.
    looks_inverted = facts.auroc.value < 1 - rules.good_auroc
    may_be_inverted = verdict.cause in ("no_signal", "undetermined") and looks_inverted
    may_pass_by_refit = verdict.cause == "inseparable" and not facts.is_sure  # in the report, which has activations
    return verdict.cause in _UNSETTLED or may_pass_by_refit or may_yet_be_refuted or may_be_inverted


def _needed_for_pass(facts: ScoreFacts, asked: int) -> float:
    """Estimate the judgements that would lift the lower limits to their bars. Intervals shrink as 1 / sqrt(n)."""
    bars = zip((facts.auroc, facts.average_precision), facts.rules.floors(of_review=True), strict=True)
    return asked * max((found.value - found.low) / (found.value - floor) for found, floor in bars) ** 2


def _lacks_repeats(own: list[Draw]) -> bool:
    told = sum(set(draw.answers.values()) != {"unsure"} for draw in own if draw.answers)
    return told >= ROUND / 2 and all(draw.purpose != "repeat" for draw in own)


def _progress(case: Case, frame: SamplingFrame, draws: Draws, concept: int, label_errors: LabelErrors) -> Progress:
    own, error_rate = draws.get(concept, []), float(label_errors.rates[concept])
    asked, answered = len(own), sum(not draw.is_open for draw in own)
    if not case.truth.is_visible[concept]:
        return Progress("dropped", asked, answered, judge(case, concept), expected=answered)
    if not own:
        return Progress("not asked", wants_images=True)
    verdict = judge(case, concept, tries_remedies=False)
    facts = ScoreFacts(case.rules, case.result(MODEL_CONCEPTS).rows[concept], case.result(RIVALS).rows[concept])
    limit = _FIRST_PASS_WITH_ERRORS if error_rate >= _MANY_ERRORS else FIRST_PASS
    is_inseparable = verdict.cause == "inseparable"
    if facts.ranks_well and not is_inseparable and (label_errors.are_random[concept] or error_rate < _MANY_ERRORS):
        limit = _MOST
    spent = sum(draw.purpose != "rival" for draw in own)
    has_images = len({draw.image for draw in own}) < (frame.concepts[concept].strata >= 0).sum()
    is_early_pass = verdict.grade == "faithful" and spent < _LEAST_FOR_PASS
    wants_images = (_is_worth_more(verdict, facts) or is_early_pass) and spent < limit and has_images

    rival = None
    untried = case.result(ANSWERS).rows[concept].untried_rivals
    if facts.ranks_well and facts.is_sure and set(facts.rival.twins) <= set(untried):
        suspects = map(case.concepts.index, untried)
        rival = next((n for n in suspects if images_for_rival(draws, concept, n, frame.concepts[n].strata)), None)
        wants_images = wants_images and rival is None

    one_off = 0 if error_rate else sum(draw.purpose == "repeat" for draw in own)
    if wants_images:
        needed = _needed_for_pass(facts, asked) if facts.ranks_well else limit
        expected = max(min(needed, limit), answered + ROUND)
    elif rival is not None or (is_measuring_errors(draws) and _lacks_repeats(own)):
        expected = asked + ROUND / 2
    elif answered == asked:
        state: State = "undecided" if verdict.cause in _UNSETTLED else "settled"
        return Progress(state, asked, answered, verdict, error_rate=error_rate, expected=asked, one_off=one_off)
    else:
        expected = asked
    return Progress("open", asked, answered, verdict, wants_images, rival, error_rate, expected, one_off)


def progress_of(case: Case, frame: SamplingFrame, draws: Draws) -> list[Progress]:
    """Return every concept's progress. They depend on each other, through the slip rate and their rivals."""
    label_errors = measured_label_errors(case.truth)
    return [_progress(case, frame, draws, concept, label_errors) for concept in range(len(case.concepts))]


def remaining_cost(progress: Mapping[int, Progress]) -> int:
    """Estimate the judgements left. A concept without a round of answers costs the mean of those with one."""
    started = [found for found in progress.values() if found.answered >= ROUND and found.state != "dropped"]
    usual = (sum(c.expected - c.one_off for c in started) + _GUESS_COUNTS * _FIRST_GUESS) / (
        len(started) + _GUESS_COUNTS
    )
    left = [
        (found.expected if found.answered >= ROUND else max(usual, found.asked)) - found.answered
        for found in progress.values()
        if found.has_work
    ]
    return round(sum(left))


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def cost_in_words(progress: Mapping[int, Progress], behind: Mapping[int, int]) -> str:
    """`behind` has, for some concepts, the number of questions that only other raters have answered."""
    if not (count := sum(found.has_work or number in behind for number, found in progress.items())):
        return "No concept is left to review."
    judgements = max(round(remaining_cost(progress) + sum(behind.values()), -1), 10)
    minutes = max(round(judgements * _SECONDS_EACH / 60), 1)
    has_answers = any(found.answered >= ROUND for found in progress.values())
    basis = "That comes from the answers so far." if has_answers else "That is a guess, which your answers will refine."
    return (
        f"{_counted(count, 'concept')} to review: about {judgements:,} more judgements, or "
        f"{_counted(minutes, 'minute')} at one a second. {basis}"
    )
