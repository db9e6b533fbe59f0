"""Which concepts of a review are still open, and drawing their rounds. The page and `Review` both go through this."""

import numpy as np

from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.review.progress import FIRST_PASS, Progress, progress_of
from cbm_audit.review.sampling import next_round
from cbm_audit.storage.review_file import AnswerFile, Draw, SamplingFrame


class Asking:
    def __init__(self, file: AnswerFile, frame: SamplingFrame, top: int | None) -> None:
        self.file, self.frame = file, frame
        by_reliance = np.argsort([-concept.reliance for concept in frame.concepts], kind="stable").tolist()
        self.order: list[int] = [number for number in by_reliance if (frame.concepts[number].strata >= 0).any()][:top]
        self._judged: dict[int, tuple[object, Progress]] = {}

    def progress(self) -> dict[int, Progress]:
        """For the concepts to review, the most relied-on first. Only those with new answers are judged again."""
        draws, invisible = self.file.draws(), self.file.invisible()
        for number in self.order:
            own, is_visible = draws.get(number, []), number not in invisible
            if number not in self._judged or self._judged[number][0] != (own, is_visible):
                found = progress_of(self.frame.concepts[number], own, self.frame, is_visible)
                self._judged[number] = (own, is_visible), found
        return {number: self._judged[number][1] for number in self.order}

    def next_concept(self) -> int | None:
        """Every concept gets its first pass before any gets more."""
        still_open = {number: found for number, found in self.progress().items() if found.state == "open"}
        first_pass = [number for number, found in still_open.items() if found.answered < max(found.asked, FIRST_PASS)]
        return next(iter(first_pass or still_open), None)

    def draw_rounds(self, numbers: list[int]) -> None:
        self.file.add_rounds({number: self.frame.concepts[number].strata for number in numbers}, self._choose)

    def _choose(self, number: int, earlier: list[Draw]) -> np.ndarray:
        concept = self.frame.concepts[number]
        rng = generator("review round", self.frame.about["seed"], name_key(concept.name), len(earlier))
        return next_round(concept.strata, earlier, rng)
