"""A review's file: the rows and scores that it draws from, each draw with its chance, and the history of its answers.

docs/review.md has the format.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.storage.database import UNNAMED, Outdated, now, transaction

FORMAT_VERSION = 2
EXPORT_NAME = "review-answers.csv"
FILE_NAME = "review.sqlite"
Answer = Literal["present", "absent", "unsure"]
Purpose = Literal["new", "repeat", "rival"]

_TABLES = (
    "CREATE TABLE about (content TEXT NOT NULL)",
    "CREATE TABLE images (image INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, class INTEGER NOT NULL)",
    """CREATE TABLE concepts (
        concept INTEGER PRIMARY KEY, name TEXT NOT NULL, reliance REAL, threshold REAL,
        scores BLOB NOT NULL, strata BLOB NOT NULL, visible INTEGER NOT NULL DEFAULT 1)""",
)
_ANSWER_TABLES = (
    """CREATE TABLE draws (
        draw INTEGER PRIMARY KEY, concept INTEGER NOT NULL, image INTEGER NOT NULL, stratum INTEGER NOT NULL,
        round INTEGER NOT NULL, chance REAL, purpose TEXT NOT NULL CHECK (purpose IN ('new', 'repeat', 'rival')),
        serves INTEGER, skipped INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE answers (
        entry INTEGER PRIMARY KEY, draw INTEGER NOT NULL, rater TEXT NOT NULL,
        answer TEXT CHECK (answer IN ('present', 'absent', 'unsure')), time TEXT)""",
    "CREATE INDEX answers_by_draw ON answers (draw)",
)
# Those two tables, from version 1's one table of draws.
_FROM_VERSION_1 = {
    "draws": "SELECT draw, concept, image, stratum, round, chance, 'new' AS purpose, NULL AS serves, 0 AS skipped "
    "FROM {table}",
    "answers": f"SELECT draw AS entry, draw, '{UNNAMED}' AS rater, answer, NULL AS time "
    "FROM {table} WHERE answer IS NOT NULL",
}


@dataclass(frozen=True)
class Concept:
    name: str
    reliance: float
    threshold: float
    scores: np.ndarray  # (M,) for the review's M images
    strata: np.ndarray  # (M,); -1 can't be drawn


@dataclass(frozen=True)
class SamplingFrame:
    """What a review draws from. It never changes."""

    about: dict[str, Any]
    ids: list[str]
    codes: np.ndarray
    concepts: list[Concept]


@dataclass(frozen=True)
class Question:
    concept: int
    image: int
    purpose: Purpose = "new"
    chance: float | None = None  # that of a new image follows from its stratum
    serves: int | None = None  # the concept whose rival this one may be


class Draw(NamedTuple):
    """A question that was asked."""

    number: int
    concept: int
    image: int
    stratum: int
    round: int
    purpose: Purpose
    serves: int | None
    skipped: bool  # its image couldn't be read
    answers: dict[str, Answer]  # each rater's latest

    @property
    def is_open(self) -> bool:
        return not self.answers and not self.skipped

    def waits_for(self, rater: str | None) -> bool:
        """Whether that rater has yet to answer it. With None, any rater's answer will do."""
        return self.is_open if rater is None else rater not in self.answers and not self.skipped


class Entry(NamedTuple):
    """One answer in a review's history."""

    draw: int
    rater: str
    answer: Answer | None  # None took the answer back
    time: str | None


Draws = Mapping[int, list[Draw]]  # by concept, in the order in which they are shown


def reached_by_correction(draws: Iterable[Draw], image: int, rater: str) -> list[Draw]:
    """Return those of a concept's draws in which the rater has judged the image."""
    return [draw for draw in draws if draw.image == image and rater in draw.answers]


def is_review(source: object) -> bool:
    """Whether the source is a review's folder or its file."""
    return isinstance(source, str | Path) and ((Path(source) / FILE_NAME).is_file() or Path(source).name == FILE_NAME)


def is_export(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).name == EXPORT_NAME


def _number(value: float | None) -> float:
    return np.nan if value is None else value  # SQLite stores NaN as NULL


def _spellings(database: sqlite3.Connection, given: Iterable[str] = ()) -> dict[str, str]:
    """Map each rater's name, stored or given, to its first spelling. Letter case doesn't make another rater."""
    stored = [name for (name,) in database.execute("SELECT rater FROM answers GROUP BY rater ORDER BY min(entry)")]
    first: dict[str, str] = {}
    return {name: first.setdefault(name_key(name), name) for name in dict.fromkeys((*stored, *given))}


def _history(database: sqlite3.Connection) -> list[Entry]:
    names = _spellings(database)
    entries = database.execute("SELECT draw, rater, answer, time FROM answers ORDER BY entry")
    return [Entry(draw, names[rater], answer, time) for draw, rater, answer, time in entries]


def _draws(database: sqlite3.Connection) -> Draws:
    query = "SELECT draw, concept, image, stratum, round, purpose, serves, skipped FROM draws ORDER BY draw"
    draws = {row[0]: Draw._make((*row, {})) for row in database.execute(query)}
    for number, rater, answer, _ in _history(database):
        if answer:
            draws[number].answers[rater] = answer
        else:
            draws[number].answers.pop(rater, None)
    by_concept: dict[int, list[Draw]] = {}
    for draw in draws.values():
        by_concept.setdefault(draw.concept, []).append(draw)
    return by_concept


def _migrate(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE draws RENAME TO old_draws")
    for table in _ANSWER_TABLES:
        database.execute(table)
    for name, query in _FROM_VERSION_1.items():
        database.execute(f"INSERT INTO {name} {query.format(table='old_draws')}")
    database.execute("DROP TABLE old_draws")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _add_round(database: sqlite3.Connection, strata: np.ndarray, earlier: list[Draw], asked: list[Question]) -> None:
    concept, number = asked[0].concept, earlier[-1].round + 1 if earlier else 0
    database.executemany(
        "INSERT INTO draws (concept, image, stratum, round, chance, purpose, serves) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(concept, q.image, int(strata[q.image]), number, q.chance, q.purpose, q.serves) for q in asked],
    )
    sizes = np.bincount(strata[strata >= 0])
    drawn = [draw.image for draw in earlier if draw.purpose == "new"] + [q.image for q in asked if q.purpose == "new"]
    chances = np.bincount(strata[drawn], minlength=len(sizes)) / sizes
    database.executemany(
        "UPDATE draws SET chance = ? WHERE concept = ? AND stratum = ? AND purpose = 'new'",
        [(chance, concept, stratum) for stratum, chance in enumerate(chances.tolist())],
    )


class AnswerFile:
    def __init__(self, location: Path) -> None:
        self.path = location if location.name == FILE_NAME else location / FILE_NAME

    @contextmanager
    def _transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a transaction. A file of version 1 is read through views, until the first change migrates it."""
        with transaction(self.path, FORMAT_VERSION, writes=writes) as (database, version):
            if version == 1 and writes:
                _migrate(database)
            elif version == 1:
                for name, query in _FROM_VERSION_1.items():
                    database.execute(f"CREATE TEMP VIEW {name} AS {query.format(table='main.draws')}")
            yield database

    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def create(self, frame: SamplingFrame) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        concepts = [
            (number, c.name, c.reliance, c.threshold, c.scores.astype("<f4").tobytes(), c.strata.astype("i1").tobytes())
            for number, c in enumerate(frame.concepts)
        ]
        images = zip(range(len(frame.ids)), frame.ids, frame.codes.tolist(), strict=True)
        with self._transaction(writes=True) as database:
            for table in (*_TABLES, *_ANSWER_TABLES):
                database.execute(table)
            database.execute("INSERT INTO about VALUES (?)", (json.dumps(frame.about),))
            database.executemany("INSERT INTO images VALUES (?, ?, ?)", images)
            database.executemany("INSERT INTO concepts VALUES (?, ?, ?, ?, ?, ?, 1)", concepts)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def frame(self) -> SamplingFrame:
        if not self.exists():
            raise InputError(f"{self.path}: no such review. Start one by giving scores, or activations and a model.")
        with self._transaction() as database:
            about = json.loads(database.execute("SELECT content FROM about").fetchone()[0])
            ids, codes = zip(*database.execute("SELECT id, class FROM images ORDER BY image"), strict=True)
            rows = database.execute("SELECT name, reliance, threshold, scores, strata FROM concepts ORDER BY concept")
            concepts = [
                Concept(
                    name, _number(reliance), _number(cut), np.frombuffer(scores, "<f4"), np.frombuffer(strata, "i1")
                )
                for name, reliance, cut, scores, strata in rows
            ]
        return SamplingFrame(about, list(ids), np.array(codes), concepts)

    def draws(self) -> Draws:
        with self._transaction() as database:
            return _draws(database)

    def history(self) -> list[Entry]:
        with self._transaction() as database:
            return _history(database)

    def spellings(self, raters: Iterable[str]) -> dict[str, str]:
        with self._transaction() as database:
            return _spellings(database, raters)

    def known_as(self, rater: str) -> str:
        """Return the rater's name as the answers spell it, or as given if none is theirs."""
        return self.spellings([rater])[rater]

    def image_of(self, draw: int) -> int | None:
        with self._transaction() as database:
            found = database.execute("SELECT image FROM draws WHERE draw = ?", (draw,)).fetchone()
        return found[0] if found else None

    def invisible(self) -> set[int]:
        with self._transaction() as database:
            return {concept for (concept,) in database.execute("SELECT concept FROM concepts WHERE NOT visible")}

    def set_visible(self, concept: int, visible: bool) -> None:
        with self._transaction(writes=True) as database:
            database.execute("UPDATE concepts SET visible = ? WHERE concept = ?", (visible, concept))

    def set_skipped(self, draws: Iterable[int], skipped: bool) -> None:
        with self._transaction(writes=True) as database:
            database.executemany("UPDATE draws SET skipped = ? WHERE draw = ?", [(skipped, draw) for draw in draws])

    def add_rounds(self, frame: SamplingFrame, choose: Callable[[Draws], Iterable[list[Question]]]) -> None:
        """Add the rounds that `choose` gives, at most one a concept. No other tab can draw or answer meanwhile."""
        with self._transaction(writes=True) as database:
            earlier = _draws(database)
            for asked in filter(None, choose(earlier)):
                concept = asked[0].concept
                _add_round(database, frame.concepts[concept].strata, earlier.get(concept, []), asked)

    def save_answers(
        self, answers: Mapping[tuple[int, str], Answer | None], seen: Mapping[int, Answer | None] | None = None
    ) -> None:
        """Add all the answers to the history or none, by draw and rater. None takes an answer back.

        `seen` is what the sender took each draw's answer to be. If it is another by now, this raises Outdated.
        """
        with self._transaction(writes=True) as database:
            names = _spellings(database, (rater for _, rater in answers))
            latest = {(entry.draw, entry.rater): entry.answer for entry in _history(database)}
            for (draw, rater), answer in answers.items():
                saved = latest.get((draw, names[rater]))
                if seen is not None and saved != seen[draw]:
                    raise Outdated
                if saved != answer:
                    database.execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?)", (draw, rater, answer, now()))
