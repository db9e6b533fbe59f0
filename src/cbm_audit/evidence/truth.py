"""The raters' tables, joined into one sample of true labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import attribute_of, name_key, split_value
from cbm_audit.data.given import Labels
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.consensus import by_turn, of_raters
from cbm_audit.inputs.joins import RowJoin

_MOST_RATERS = 20  # who are told apart


def _middle_cut(grades: np.ndarray) -> float:
    """Return the value above which lie closest to half of the known grades."""
    levels, counts = np.unique(grades[~np.isnan(grades)], return_counts=True)
    if len(levels) < 2:
        return np.inf
    return levels[np.abs(np.cumsum(counts)[:-1] / counts.sum() - 0.5).argmin()]


def joined_truth(ratings: dict[str, Labels], join: RowJoin, concepts: list[str], held: np.ndarray) -> LabelSample:
    """Return the raters' majority for the `held` rows. Grades are their mean, and as labels they are cut in half."""

    def grades_of(own: Labels) -> np.ndarray:
        values = np.full(own.values.shape, np.nan) if own.grades is None else own.grades
        return join.labels(replace(own, values=values, categorical={}), "truth", concepts, held)

    def tables() -> Iterator[np.ndarray]:
        for own in ratings.values():
            labels = join.labels(own, "truth", concepts, held)
            yield labels if own.grades is None else np.where(np.isnan(given := grades_of(own)), labels, given > cuts)

    grades = None
    if any(own.grades is not None for own in ratings.values()):
        totals, counts = np.zeros((2, len(held), len(concepts)))
        for given in map(grades_of, ratings.values()):
            totals, counts = totals + np.nan_to_num(given), counts + ~np.isnan(given)
        grades = ratio(totals, counts)
        cuts = np.array([_middle_cut(column) for column in grades.T])
    if len(ratings) > _MOST_RATERS:
        join.notes.append(f"The {len(ratings):,} raters were taken as a pool, so `n_raters` counts an image's votes.")
    truth = of_raters(by_turn(tables()) if len(ratings) > _MOST_RATERS else dict(zip(ratings, tables(), strict=True)))
    return truth if grades is None else replace(truth, grades=grades[truth.rows])


def declared_categorical(types: Mapping[str, str], concepts: list[str]) -> frozenset[str]:
    """Return the attributes that `types` gives as categorical, and refuse a name that would silently do nothing."""
    attributes = {attribute_of(name) for name in concepts if split_value(name)[1]}
    for key, kind in types.items():
        if key not in (attributes if kind == "categorical" else set(map(name_key, concepts))):
            wanted = f"values such as '{key}=a'" if kind == "categorical" else f"column of numbers for {key!r}"
            raise InputError(f"--type (types): the inputs have no {wanted}. {choices(key, concepts, 20)}")
    return frozenset(key for key, kind in types.items() if kind == "categorical")
