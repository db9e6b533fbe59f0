"""A review as one rater sees it. Every rater is asked every question, and none is shown what another said."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cbm_audit.report import reasons
from cbm_audit.review import server
from cbm_audit.review.asking import Asking
from cbm_audit.review.progress import cost_in_words
from cbm_audit.review.results import Results
from cbm_audit.storage.review_file import Answer, Draw, Draws, reached_by_correction

View = int | str  # a grid's number, or an answer: every image that was given it


class Change(NamedTuple):
    draw: int
    seen: Answer | None  # the answer that it replaces
    answer: Answer | None


@dataclass(frozen=True)
class Rater:
    name: str
    asking: Asking
    files: list[Path]  # of the review's images
    results: Results

    def behind(self) -> dict[int, int]:
        """Count the questions that only others have answered, for each concept that has any."""
        return self._behind_at(self.asking.file.draws(), self.asking.file.invisible())

    def _behind_at(self, draws: Draws, invisible: set[int]) -> dict[int, int]:
        counts = {
            number: sum(draw.waits_for(self.name) and not draw.is_open for draw in draws[number])
            for number in self.asking.with_open_questions(draws, invisible, self.name)
        }
        return {number: count for number, count in counts.items() if count}

    def cost(self) -> str:
        return cost_in_words(self.asking.progress(), self.behind())

    def standing(self) -> dict[str, Any]:
        """Describe the concepts. A verdict could sway the answers, so it waits until this rater has given all."""
        draws, invisible = self.asking.file.draws(), self.asking.file.invisible()
        progress, behind = self.asking.progress_at(draws, invisible), self._behind_at(draws, invisible)
        reported, concepts = self.results.verdicts(), []
        for number, found in progress.items():
            state, verdict, reason = "open" if number in behind else found.state, None, None
            if found.verdict and not found.has_work and number not in behind:
                verdict, reason = reported.get(number) or (found.verdict.grade, reasons.in_words(found.verdict))
            concepts.append(
                {
                    "number": number,
                    "name": self.asking.frame.concepts[number].name,
                    "state": state,
                    "answered": sum(self.name in draw.answers for draw in draws.get(number, [])),
                    "verdict": verdict,
                    "reason": reason,
                }
            )
        return {
            "concepts": concepts,
            "cost": cost_in_words(progress, behind),
            "done": not self.asking.open_concepts(self.name),
            "maySeeReport": not behind,
            "reportIsOutdated": self.results.is_outdated(),
        }

    def next_concept(self, wanted: int | None) -> int | None:
        """Return the concept that has questions once the next round is drawn. It may be a rival of the one in turn."""
        asking, file = self.asking, self.asking.file
        for number in sorted(asking.open_concepts(self.name), key=lambda number: number != wanted):
            self.prepare_questions(number)
            if waiting := asking.with_open_questions(file.draws(), file.invisible(), self.name):
                return number if number in waiting else waiting[0]
        return None

    def prepare_questions(self, concept: int) -> None:
        if concept not in self.behind():
            self.asking.draw_rounds([concept])

    def grid(self, concept: int, view: View | None) -> dict[str, Any]:
        """Describe that view of the concept, or else its first grid that isn't finished. No image is in it twice."""
        draws = self.asking.file.draws().get(concept, [])
        grids = draws[-1].round + 1 if draws else 0
        if view is None:
            view = next((draw.round for draw in draws if draw.waits_for(self.name)), grids - 1)
        chosen = {draw.image: draw for draw in draws if view in (draw.round, draw.answers.get(self.name))}
        return {"concept": concept, "view": view, "grids": grids, "tiles": self._tiles(list(chosen.values()))}

    def _tiles(self, draws: list[Draw]) -> list[dict[str, Any]]:
        is_readable = {draw.number: server.can_show(self.files[draw.image], server.SMALL) for draw in draws}
        for skipped in (True, False):
            if changed := [draw.number for draw in draws if draw.skipped == is_readable[draw.number] != skipped]:
                self.asking.file.set_skipped(changed, skipped)
        return [{"draw": draw.number, "isReadable": is_readable[draw.number]} for draw in draws]

    def answers(self, concept: int) -> dict[int, Answer]:
        draws = self.asking.file.draws().get(concept, [])
        return {draw.number: draw.answers[self.name] for draw in draws if self.name in draw.answers}

    def with_other_showings(self, concept: int, changes: list[Change]) -> list[Change]:
        """Extend each correction to the other times that the rater judged its image for this concept."""
        draws = self.asking.file.draws()[concept]
        image_of = {draw.number: draw.image for draw in draws}
        corrected = {image_of[draw]: answer for draw, seen, answer in changes if seen and answer and seen != answer}
        extended = [
            Change(draw.number, draw.answers[self.name], answer)
            for image, answer in corrected.items()
            for draw in reached_by_correction(draws, image, self.name)
        ]
        return list({change.draw: change for change in (*extended, *changes)}.values())

    def save(self, changes: list[Change]) -> None:
        answers = {(change.draw, self.name): change.answer for change in changes}
        self.asking.file.save_answers(answers, seen={change.draw: change.seen for change in changes})
