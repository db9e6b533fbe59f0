"""A review: ask about a few images of each concept, until its verdict is settled."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.check_lists import QUICK_CHECKS
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import report_on
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.load import load
from cbm_audit.evidence.reviewed import with_draws
from cbm_audit.evidence.sources import Sources
from cbm_audit.review import sampling
from cbm_audit.review.asking import Asking
from cbm_audit.review.frame import distinct_names, evidence_of, frame_of, why_not_the_same
from cbm_audit.review.image_files import OrPlaceholder, files_of
from cbm_audit.review.states import standing_check
from cbm_audit.storage.database import UNNAMED
from cbm_audit.storage.review_file import Answer, AnswerFile, Draw, reached_by_correction

_LEADS = {"present": 1, "absent": -1, "unsure": 0}


class Review:
    """Judge a model's concepts from few answers (docs/review.md).

    Args:
        directory: where the answers are kept. An existing review continues, and then needs no other argument.
        scores: (N, K) concept scores of any model. Otherwise give `activations` and `model`.
        split: "train" or "test" for each row. Only test rows are asked about.
        classes: each row's class. They order the concepts if the model has no head, and serve as a rival.
        seed: of the draws.
        top: ask only about this many concepts, those that the head relies on most.
        images: the folder that the ids point into, to show images in the report.
        groups: each row's patient, scene or other cluster. Intervals allow for them.
        reading: how to read tables, as for `audit`.
    """

    _TOP_SHARES: tuple[float, ...] = sampling.TOP_SHARES

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        scores: Any = None,
        activations: Any = None,
        model: Any = None,
        split: Any = None,
        classes: Any = None,
        seed: int = 0,
        top: int | None = None,
        images: str | os.PathLike[str] | None = None,
        groups: Any = None,
        **reading: Any,
    ) -> None:
        if top is not None and top < 1:
            raise InputError(f"top is {top}. Give how many concepts to review, from 1 up.")
        self._file = AnswerFile(Path(directory))
        sources = Sources(
            activations, scores, model, classes=classes, split=split, groups=groups, images=images, reading=reading
        )
        is_from_file_alone = scores is None and model is None
        self._sources = None if is_from_file_alone else replace(sources, truth=directory)
        if is_from_file_alone:
            self._evidence = evidence_of(self._file.frame(), str(self._file.path))
        else:
            given = load(sources, "audit")
            self._evidence = replace(given, concepts=distinct_names(given.concepts))
        rows = self._evidence.samples.activations
        self._image_files = None if images is None else files_of(images, rows.ids, rows.origin)
        if not self._file.exists():
            self._file.create(frame_of(self._evidence, seed, self._TOP_SHARES))
        self._frame = self._file.frame()
        if not is_from_file_alone and (difference := why_not_the_same(self._frame, self._evidence)):
            raise InputError(
                f"{self._file.path}: holds a review of {difference}, and was left as it is. Choose another folder "
                "for a new review, or give this one as the truth of an audit."
            )
        self._asking = Asking(self._file, self._frame, evidence_of(self._frame, str(self._file.path)), top)
        self._last_answers = pd.DataFrame()

    def questions(self) -> pd.DataFrame:
        """Return the `id` and `concept` of the next round, over all unsettled concepts. It is empty when done.

        Questions that haven't been answered are asked again. So are some that have, to measure slips.
        """
        self._asking.draw_rounds(self._asking.open_concepts())
        draws, invisible = self._file.draws(), self._file.invisible()
        pairs = [
            (self._frame.ids[draw.image], self._frame.concepts[number].name)
            for number in self._asking.with_open_questions(draws, invisible)
            for draw in draws[number]
            if draw.is_open
        ]
        return pd.DataFrame(pairs, columns=["id", "concept"])

    def answer(self, frame: pd.DataFrame) -> None:
        """Save answers at once: `id`, `concept`, `present`, which is 1, 0, or NaN for "can't tell", and maybe `rater`.

        Another answer by the same rater corrects theirs, unless `questions` has asked for it again.
        """
        if not isinstance(frame, pd.DataFrame) or not {"id", "concept", "present"} <= set(frame.columns):
            raise InputError("Answers need the columns 'id', 'concept' and 'present'. Add 'present' to questions().")
        asked: dict[tuple[str, str], list[Draw]] = {}
        for number, draws in self._file.draws().items():
            name = name_key(self._frame.concepts[number].name)
            for draw in draws:
                asked.setdefault((self._frame.ids[draw.image], name), []).append(draw)
        names = list(map(rater_named, frame["rater"])) if "rater" in frame else [UNNAMED] * len(frame)
        spellings = self._file.spellings(names)
        raters = [spellings[name] for name in names]
        answers: dict[tuple[int, str], Answer] = {}
        is_sent_twice = frame.equals(self._last_answers)  # as by a notebook's cell that is run again
        for row_id, concept, present, rater in zip(
            frame["id"], frame["concept"], frame["present"], raters, strict=True
        ):
            where = f"The answer for {some([row_id])} and {some([concept])}"
            times, answer = asked.get((id_key(row_id), name_key(concept))), _as_answer(present, where)
            if times is None:
                raise InputError(f"{where} wasn't asked for, so its chance is unknown. Answer only questions().")
            is_correction = rater in times[-1].answers and not is_sent_twice
            for draw in reached_by_correction(times, times[-1].image, rater) if is_correction else times[-1:]:
                if answers.setdefault((draw.number, rater), answer) != answer:
                    raise InputError(f"{where} is given twice, differently. Keep one.")
        self._file.save_answers(answers)
        self._last_answers = frame.copy()

    def answers(self) -> pd.DataFrame:
        """Return a row for each `id`, `concept` and `rater`. `present` is that rater's majority, or else NaN."""
        rows = [
            (self._frame.ids[draw.image], self._frame.concepts[number].name, rater, _LEADS[answer])
            for number, draws in self._file.draws().items()
            for draw in draws
            for rater, answer in draw.answers.items()
        ]
        keys = ["id", "concept", "rater"]
        leads = pd.DataFrame(rows, columns=[*keys, "present"]).groupby(keys, sort=False)["present"].sum()
        return (leads > 0).astype(float).where(leads != 0).reset_index()

    def report(self) -> AuditReport:
        """Audit the model on the answers so far."""
        draws, invisible = self._file.draws(), self._file.invisible()
        progress = self._asking.progress_at(draws, invisible)
        case = prepare(
            with_draws(self._evidence, self._frame, draws, invisible), VerdictRules(), self._frame.about["seed"]
        )
        unfinished = {number: found.answered for number, found in progress.items() if found.state == "open"}
        checks = [*QUICK_CHECKS, standing_check(progress, case.concepts)]
        report = report_on(replace(case, unfinished=unfinished), checks, self._sources)
        return replace(report, _image_files=self._image_files and OrPlaceholder(self._image_files))

    def _files_of_frame(self, images: Path) -> list[Path]:
        return files_of(images, self._frame.ids, str(self._file.path))

    def _notes(self) -> list[str]:
        """What a user should know before spending time on it."""
        notes = list(self._evidence.notes)
        if not self._frame.about["has_split"]:
            notes.append("Without a split, images that the model was trained on may be asked about, and flatter it.")
        if all(np.isnan(concept.reliance) for concept in self._frame.concepts):
            notes.append(
                "Without a head or classes, it is unknown which concepts matter most; they are taken in order."
            )
        if gone := [file.name for file in self._image_files or () if not file.exists()]:
            notes.append(f"These images aren't in the folder, and will be skipped: {some(gone, 3)}.")
        return notes


def rater_named(name: Any) -> str:
    if pd.isna(name) or not str(name).strip():
        raise InputError("A rater's name is empty. Give each answer a name, or leave the rater out altogether.")
    return " ".join(str(name).split())


def _as_answer(present: Any, where: str) -> Answer:
    if pd.isna(present):
        return "unsure"
    if present not in (0, 1):
        raise InputError(f'{where} is {present!r}. Give 1, 0, or NaN for "can\'t tell".')
    return "present" if present else "absent"
