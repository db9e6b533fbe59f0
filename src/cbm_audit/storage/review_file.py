"""A review's file: the rows and scores that it draws from, each draw with its chance, and a person's answers.

Every change is one SQLite transaction, so a kill or a second writer loses nothing. docs/review.md has the format.
"""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cbm_audit.core.errors import InputError

FORMAT_VERSION = 1
FILE_NAME = "review.sqlite"
Answer = Literal["present", "absent", "unsure"]

_TABLES = (
    "CREATE TABLE about (content TEXT NOT NULL)",
    "CREATE TABLE images (image INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, class INTEGER NOT NULL)",
    """CREATE TABLE concepts (
        concept INTEGER PRIMARY KEY, name TEXT NOT NULL, reliance REAL, threshold REAL,
        scores BLOB NOT NULL, strata BLOB NOT NULL, visible INTEGER NOT NULL DEFAULT 1)""",
    """CREATE TABLE draws (
        draw INTEGER PRIMARY KEY, concept INTEGER NOT NULL, image INTEGER NOT NULL, stratum INTEGER NOT NULL,
        round INTEGER NOT NULL, chance REAL, answer TEXT CHECK (answer IN ('present', 'absent', 'unsure')),
        UNIQUE (concept, image))""",
)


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
class Draw:
    number: int
    concept: int
    image: int
    stratum: int
    round: int
    answer: Answer | None


def is_review(source: object) -> bool:
    """A review's folder, or its file."""
    return isinstance(source, str | Path) and ((Path(source) / FILE_NAME).is_file() or Path(source).name == FILE_NAME)


def _number(value: float | None) -> float:
    return np.nan if value is None else value  # SQLite stores NaN as NULL


def _draws(database: sqlite3.Connection, concept: int | None) -> list[Draw]:
    query = "SELECT draw, concept, image, stratum, round, answer FROM draws"
    if concept is None:
        return [Draw(*row) for row in database.execute(f"{query} ORDER BY draw")]
    return [Draw(*row) for row in database.execute(f"{query} WHERE concept = ? ORDER BY draw", (concept,))]


class AnswerFile:
    def __init__(self, location: Path) -> None:
        self.path = location if location.name == FILE_NAME else location / FILE_NAME

    @contextmanager
    def _transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as database, database:
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield database
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path}: can't be used as a review ({error}). Check the folder's permissions and free space; "
                "if the file is damaged, restore a copy."
            ) from error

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
            for table in _TABLES:
                database.execute(table)
            database.execute("INSERT INTO about VALUES (?)", (json.dumps(frame.about),))
            database.executemany("INSERT INTO images VALUES (?, ?, ?)", images)
            database.executemany("INSERT INTO concepts VALUES (?, ?, ?, ?, ?, ?, 1)", concepts)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def frame(self) -> SamplingFrame:
        if not self.exists():
            raise InputError(f"{self.path}: no such review. Start one by giving scores, or activations and a model.")
        with self._transaction() as database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise InputError(f"{self.path}: was saved by a later release (format {version}). Upgrade cbm-audit.")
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

    def draws(self) -> dict[int, list[Draw]]:
        """By concept, in the order in which they are shown."""
        by_concept: dict[int, list[Draw]] = {}
        with self._transaction() as database:
            for draw in _draws(database, None):
                by_concept.setdefault(draw.concept, []).append(draw)
        return by_concept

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

    def add_rounds(self, strata: dict[int, np.ndarray], choose: Callable[[int, list[Draw]], np.ndarray]) -> None:
        """A round for each of those concepts, unless it has open questions, which another tab may just have drawn."""
        with self._transaction(writes=True) as database:
            for concept, of_images in strata.items():
                earlier = _draws(database, concept)
                if any(draw.answer is None for draw in earlier):
                    continue
                images, number = choose(concept, earlier), earlier[-1].round + 1 if earlier else 0
                database.executemany(
                    "INSERT INTO draws (concept, image, stratum, round) VALUES (?, ?, ?, ?)",
                    [(concept, int(image), int(of_images[image]), number) for image in images],
                )
                sizes = np.bincount(of_images[of_images >= 0])
                counts = np.bincount([*(draw.stratum for draw in earlier), *of_images[images]], minlength=len(sizes))
                database.executemany(
                    "UPDATE draws SET chance = ? WHERE concept = ? AND stratum = ?",
                    [(chance, concept, stratum) for stratum, chance in enumerate((counts / sizes).tolist())],
                )

    def save_answers(self, answers: Iterable[tuple[int, Answer | None]]) -> None:
        """All of them or none. None takes an answer back."""
        with self._transaction(writes=True) as database:
            database.executemany("UPDATE draws SET answer = ? WHERE draw = ?", [(a, draw) for draw, a in answers])
