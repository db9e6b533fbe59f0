"""Names that a labeller suggests, and the file that takes them into a review."""

import os
import shlex
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.seeds import at_most, generator
from cbm_audit.data.samples import Samples
from cbm_audit.naming.inputs import Inputs, Vocabulary
from cbm_audit.naming.partition import Partition
from cbm_audit.naming.search import NONE, best_words, paired_correlations
from cbm_audit.naming.units import Units
from cbm_audit.storage.atomic import unused_name

FILE_NAME = "suggestions.npz"
_VERSION_KEY, _FORMAT_VERSION = "cbm_audit_suggestions_version", 1
_MAX_CELLS = 2**27  # of a labeller's scores in memory
_MOST_UNITS, _MOST_ROWS = 200, 20_000  # in the file for a review
_REVIEW_IT = "Judge a few of its images in a review."


def suggested_units(inputs: Inputs, vocabulary: Vocabulary, parts: Partition, seed: int) -> tuple[pd.DataFrame, str]:
    """A row for each unit that follows a word, indexed by its number, and a note if only a sample was read.

    The column `strength` is its correlation on the choosing rows.
    """
    positions, rng = inputs.evidence.samples.positions, generator("labeller rows", seed)
    scored = [np.flatnonzero(part & (vocabulary.positions >= 0)) for part in (parts.chooses, parts.judges)]
    choosing, judging = (at_most(rows, _MAX_CELLS // len(vocabulary.words), rng) for rows in scored)
    choice = best_words(inputs.units, positions[choosing], vocabulary.read(choosing), vocabulary.words)
    held_out = paired_correlations(inputs.units, positions[judging], vocabulary.read(judging), choice.column)
    named = np.flatnonzero(choice.column != NONE)
    table = {
        "concept": [vocabulary.words[word] for word in choice.column[named]],
        "verdict": "not measurable",
        "reason": "Only the labeller suggests this name, and it may share the unit's errors.",
        "cause": "few_labels",
        "next_step": _REVIEW_IT,
        "correlation": held_out[named],
        "strength": choice.correlation[named],
    }
    note = ""
    if len(choosing) < len(scored[0]):
        note = f"The labeller's scores are too many to hold, so its names were chosen on {len(choosing):,} random rows."
    return pd.DataFrame(table, index=named), note


def names_in_review(suggested: pd.DataFrame) -> pd.Series:
    """In the order to ask: each name's best unit, and then each name's second. A name that repeats gets a number."""
    ordered = suggested.sort_values("strength", ascending=False, kind="stable")["concept"]
    turn = (ordered.groupby(ordered).cumcount() + 1).sort_values(kind="stable").iloc[:_MOST_UNITS]
    names = [ordered[unit] if number == 1 else f"{ordered[unit]} ({number})" for unit, number in turn.items()]
    return pd.Series(names, index=turn.index, dtype=object)


@dataclass(frozen=True, eq=False)
class ToReview:
    """Some units under their suggested names, on judging rows alone, as the arrays that a review reads."""

    arrays: dict[str, np.ndarray]
    images: str | os.PathLike[str] | None

    @classmethod
    def of(
        cls, units: Units, names: pd.Series, judging: Samples, images: str | os.PathLike[str] | None, seed: int
    ) -> "ToReview":
        rows = judging.subset(at_most(np.arange(len(judging)), _MOST_ROWS, generator("rows to review", seed)))
        arrays = {
            "scores": units.columns(rows.positions, names.index.to_numpy()),
            "names": names.to_numpy(str),
            "ids": np.array(rows.ids),
            "split": np.full(len(rows), "test"),
            _VERSION_KEY: np.array(_FORMAT_VERSION),
        }
        if rows.class_names:
            arrays["classes"] = np.array([*rows.class_names, ""])[rows.codes]
        if rows.groups is not None:
            arrays["groups"] = rows.groups
        return cls(arrays, images)

    def write(self, folder: Path) -> None:
        np.savez_compressed(folder / FILE_NAME, **self.arrays)  # type: ignore[arg-type]

    def command(self, folder: Path) -> str:
        """For a report saved in that folder. Images that weren't given get a placeholder."""
        words = ["cbm-audit", "review", "--images", os.fspath(self.images or "IMAGES")]
        for role in ("scores", "split", "classes", "groups"):
            if role in self.arrays:
                words += [f"--{role}", str(folder / FILE_NAME)]
        return shlex.join([*words, "--out", str(unused_name(folder / "review"))])


def is_suggestions_file(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return f"{_VERSION_KEY}.npy" in archive.namelist()
