"""The report and the table of answers in a review's folder, which follow the answers."""

from pathlib import Path
from threading import Lock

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
        self._summary, self._saving = "", Lock()

    def save(self) -> None:
        """Unless no answer has changed since the last time."""
        with self._saving:
            answers = self._review._file.draws(), self._review._file.invisible()
            if answers == self._saved_at and all((self.folder / name).exists() for name in (REPORT, ANSWERS)):
                return
            check_folder(self.folder)
            write_csv(self._review.answers(), self.folder / ANSWERS)
            report = self._review.report()
            report.save(self.folder)
            self._saved_at, self._summary = answers, str(report)

    def in_words(self) -> str:
        return (
            f"{self._summary}\nThe report is {self.folder / REPORT}\nThe answers are in {self.folder / ANSWERS}. Its "
            f"images were drawn by score, so to judge a model, give --truth the folder {self.folder}, which has their "
            "weights."
        )
