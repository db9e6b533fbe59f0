"""The report and the table of answers in a review's folder, which follow the answers."""

from pathlib import Path
from threading import Lock

import pandas as pd

from cbm_audit.auditing.result import AuditReport
from cbm_audit.report import outputs
from cbm_audit.review.session import Review
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.outputs import Outputs, starts_with
from cbm_audit.storage.review_file import EXPORT_NAME

REPORT, ANSWERS = "report.html", EXPORT_NAME
_EXPORT = Outputs({ANSWERS: starts_with("id,concept,rater,present\n")})


def check_folder(folder: Path) -> None:
    outputs.AUDIT.check(folder)
    _EXPORT.check(folder)


class Results:
    def __init__(self, review: Review, folder: Path) -> None:
        self._review, self.folder = review, folder
        self._saved_at: object = None
        self._report: AuditReport | None = None
        self._saving = Lock()

    def _answers(self) -> object:
        return self._review._file.draws(), self._review._file.invisible()

    def save(self) -> None:
        """Write the report and the answers, unless no answer has changed since the last time."""
        with self._saving:
            answers = self._answers()
            if answers == self._saved_at and all((self.folder / name).exists() for name in (REPORT, ANSWERS)):
                return
            check_folder(self.folder)
            write_csv(self._review.answers(), self.folder / ANSWERS)
            self._report = self._review.report()
            self._report.save(self.folder)
            self._saved_at = answers

    def is_outdated(self) -> bool:
        """Whether the folder has a report that may not follow the latest answers."""
        return (self.folder / REPORT).exists() and self._saved_at != self._answers()

    def answers_of(self, rater: str) -> pd.DataFrame:
        answers = self._review.answers()
        return answers[answers["rater"] == rater]

    def verdicts(self) -> dict[int, tuple[str, str]]:
        """Return each concept's verdict and reason in the report, if that is current. It uses the activations too."""
        if self._report is None or self._saved_at != self._answers():
            return {}
        return {row.Index: (row.verdict, row.reason) for row in self._report.concepts.itertuples()}

    def in_words(self) -> str:
        return (
            f"{self._report}\nThe report is {self.folder / REPORT}\nThe answers are in {self.folder / ANSWERS}. "
            f"Its images were drawn by score, so to judge a model, give --truth the folder {self.folder}, which has "
            "their weights."
        )
