"""Which concepts of a review are still open, and drawing their rounds. The page and `Review` both go through this."""

from collections.abc import Iterator
from threading import Lock

import numpy as np

from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.reviewed import with_draws
from cbm_audit.review import sampling
from cbm_audit.review.progress import FIRST_PASS, Progress, images_for_rival, is_measuring_errors, progress_of
from cbm_audit.storage.review_file import AnswerFile, Draws, Question, SamplingFrame


class Asking:
    def __init__(self, file: AnswerFile, frame: SamplingFrame, evidence: Evidence, top: int | None) -> None:
        """`evidence` has the frame's images and scores, and no activations."""
        self.file, self.frame, self._evidence = file, frame, evidence
        by_reliance = np.argsort([-concept.reliance for concept in frame.concepts], kind="stable").tolist()
        self._top: list[int] = [number for number in by_reliance if (frame.concepts[number].strata >= 0).any()][:top]
        self._judged: tuple[object, list[Progress]] = None, []
        self._judging = Lock()

    def progress_at(self, draws: Draws, invisible: set[int]) -> dict[int, Progress]:
        """For the concepts to review, the most relied-on first, and then any other that was asked about."""
        with self._judging:
            if self._judged[0] != (draws, invisible):
                evidence = with_draws(self._evidence, self.frame, draws, invisible)
                case = prepare(evidence, VerdictRules(), self.frame.about["seed"])
                self._judged = (draws, invisible), progress_of(case, self.frame, draws)
            return {number: self._judged[1][number] for number in (*self._top, *draws)}

    def progress(self) -> dict[int, Progress]:
        return self.progress_at(self.file.draws(), self.file.invisible())

    def with_open_questions(self, draws: Draws, invisible: set[int], rater: str | None = None) -> list[int]:
        """Return the concepts with a question that the rater hasn't answered, or with None that nobody has.

        A concept outside the top counts only for questions that it was given as another's rival.
        """
        return [
            number
            for number in dict.fromkeys((*self._top, *draws))
            if number not in invisible
            and any(d.waits_for(rater) and (number in self._top or d.purpose == "rival") for d in draws.get(number, []))
        ]

    def open_concepts(self, rater: str | None = None) -> list[int]:
        """In the order to take them: open questions, then every concept's first pass before any gets more."""
        draws, invisible = self.file.draws(), self.file.invisible()
        progress = self.progress_at(draws, invisible)
        others = sorted((n for n in self._top if progress[n].has_work), key=lambda n: progress[n].asked >= FIRST_PASS)
        return list(dict.fromkeys((*self.with_open_questions(draws, invisible, rater), *others)))

    def draw_rounds(self, numbers: list[int]) -> None:
        """A round for each of those concepts or for its rival, unless it has questions that wait for an answer."""
        invisible = self.file.invisible()
        self.file.add_rounds(self.frame, lambda draws: self._rounds(numbers, draws, self.progress_at(draws, invisible)))

    def _rounds(self, numbers: list[int], draws: Draws, progress: dict[int, Progress]) -> Iterator[list[Question]]:
        busy, repeats = {number for number, own in draws.items() if any(draw.is_open for draw in own)}, 0
        for number in numbers:
            found = progress[number]
            subject = number if found.rival is None else found.rival
            if not found.has_work or {number, subject} & busy:
                continue
            name, earlier = name_key(self.frame.concepts[subject].name), draws.get(subject, [])
            rng = generator("review round", self.frame.about["seed"], name, len(earlier))
            if subject == number:
                asked = self._own_round(number, draws, found, is_measuring_errors(draws, repeats), rng)
            else:
                images = images_for_rival(draws, number, subject, self.frame.concepts[subject].strata)
                chosen = rng.permutation(images)[: sampling.ROUND].tolist()
                asked = [Question(subject, image, "rival", len(chosen) / len(images), number) for image in chosen]
            busy.add(subject)
            repeats += sum(question.purpose == "repeat" for question in asked)
            yield [asked[position] for position in rng.permutation(len(asked))]

    def _own_round(
        self, number: int, draws: Draws, found: Progress, is_measuring: bool, rng: np.random.Generator
    ) -> list[Question]:
        if not found.wants_images and not is_measuring:
            return []
        strata, earlier = self.frame.concepts[number].strata, draws.get(number, [])
        again = sampling.repeats(strata, earlier, found.error_rate, is_measuring, rng)
        images = sampling.new_images(strata, earlier, sampling.ROUND - len(again), rng) if found.wants_images else []
        return [
            *(Question(number, image, "repeat", chance) for image, chance in again.items()),
            *(Question(number, image) for image in images),
        ]
