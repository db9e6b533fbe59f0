"""What a review's own report adds to an audit of its answers: how far each concept's review has got."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from cbm_audit.auditing.case import Check, CheckResult
from cbm_audit.core.errors import some
from cbm_audit.review.progress import Progress

_IN_WORDS = {
    "settled": "settled",
    "undecided": "left undecided after all their questions",
    "open": "still open",
    "dropped": "dropped as not visible",
    "not asked": "not asked about",
}


@dataclass(frozen=True)
class Standing:
    review_state: str
    n_judgements: int  # repeats included


def standing_check(progress: Mapping[int, Progress], names: list[str]) -> Check[Standing]:
    of_all = [progress.get(number, Progress("not asked")) for number in range(len(names))]
    counts = Counter[str](found.state for found in of_all)
    tally = ", ".join(f"{counts[state]} {words}" for state, words in _IN_WORDS.items() if counts[state])
    warnings = []
    if unfinished := [names[number] for number, found in progress.items() if found.state == "open"]:
        warnings.append(f"The review isn't finished for {some(unfinished, 3)}, so those verdicts may change.")
    rows = [Standing(found.state, found.answered) for found in of_all]
    result = CheckResult(rows, sentences=[f"The review's concepts: {tally}."], warnings=warnings)
    return Check("review_state", (), lambda case: result)
