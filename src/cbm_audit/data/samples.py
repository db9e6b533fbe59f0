"""A set of images as rows, and what is known of each apart from concepts. N rows, d features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import Groups, group_numbers, groups_of
from cbm_audit.core.parallel import take_rows
from cbm_audit.data.given import Activations


@dataclass(frozen=True, eq=False)
class Samples:
    name: str
    activations: Activations  # (N, d); d is 0 if only scores were given
    positions: np.ndarray  # (N,) each row's number in the input
    codes: np.ndarray  # (N,) each row's class; -1 is unknown
    class_names: list[str]
    is_train: np.ndarray  # (N,); without a split, every row is both a training and a test row
    is_test: np.ndarray
    has_split: bool = False
    groups: Groups = None
    predictions: np.ndarray | None = None  # (N,) the model's classes, numbered like `codes`
    log_odds: np.ndarray | None = None  # (N, C) of each class, if the predictions came as logits
    sites: np.ndarray | None = None  # (N,) the name of each row's site or subgroup

    @classmethod
    def of(cls, name: str, activations: Activations, **known: Any) -> "Samples":
        """Any field can be given; the others are unknown."""
        count = activations.values.shape[0]
        blank: dict[str, Any] = {
            "positions": np.arange(count),
            "codes": np.full(count, -1),
            "class_names": [],
            "is_train": np.ones(count, dtype=bool),
            "is_test": np.ones(count, dtype=bool),
        }
        return cls(name, activations, **(blank | known))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def width(self) -> int:
        return self.activations.values.shape[1]

    @cached_property
    def ids(self) -> list[str]:
        """Rows without ids go by their number."""
        return self.activations.ids or [str(position) for position in self.positions]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Those rows' activations, in memory."""
        return take_rows(self.activations.values, rows)

    def class_problem(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, int, Groups]:
        """Return what a classifier learns from those rows: activations, classes, the number of classes, and groups."""
        return self.read(rows), self.codes[rows], len(self.class_names), groups_of(self.groups, rows)

    def subset(self, rows: np.ndarray) -> "Samples":
        """Those rows in that order, in memory."""
        ids = self.activations.ids
        return replace(
            self,
            activations=replace(self.activations, values=self.read(rows), ids=ids and [ids[row] for row in rows]),
            positions=self.positions[rows],
            codes=self.codes[rows],
            is_train=self.is_train[rows],
            is_test=self.is_test[rows],
            groups=None if self.groups is None else group_numbers(self.groups[rows]),
            predictions=None if self.predictions is None else self.predictions[rows],
            log_odds=None if self.log_odds is None else self.log_odds[rows],
            sites=None if self.sites is None else self.sites[rows],
        )

    @property
    def trains_head(self) -> np.ndarray:
        """(N,) whether each row is a training row with a class."""
        return self.is_train & (self.codes >= 0)

    @property
    def tests_head(self) -> np.ndarray:
        return self.is_test & (self.codes >= 0)

    def require_classes(self) -> None:
        if len(self.class_names) < 2 or not self.trains_head.any() or not self.tests_head.any():
            raise InputError(
                f"The dataset {self.name!r} needs two classes or more, in training and in test rows. "
                "Use class folders, or add a 'class' column to its label table."
            )
