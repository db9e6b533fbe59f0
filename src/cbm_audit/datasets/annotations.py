"""What is known about a dataset's images."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.groups import Groups, group_numbers
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import derive_seed
from cbm_audit.storage.csv_files import read_own_csv, write_csv


@dataclass(frozen=True)
class Annotations:
    """Everything is indexed by image id, in the order of the images."""

    concepts: pd.DataFrame  # 1, 0, or NaN for unknown. In a large dataset, images without any label may be left out.
    rows: pd.DataFrame  # columns `class`, `split` and optionally `group`; missing where unknown

    @classmethod
    def of(
        cls, ids: list[str], classes: object = None, split: object = None, concepts: pd.DataFrame | None = None
    ) -> "Annotations":
        index = pd.Index(ids, name="id", dtype=object)
        rows = pd.DataFrame({"class": classes, "split": split}, index=index, dtype=object)
        return cls(pd.DataFrame(index=index) if concepts is None else concepts.set_axis(index).astype("float32"), rows)

    def with_split(self, test_share: float) -> "Annotations":
        """If the dataset has no split of its own, draw one from the groups or ids, so new images move no others."""
        if self.rows["split"].notna().any():
            return self
        ids = self.rows.index.to_series()
        names = self.rows["group"].fillna(ids) if "group" in self.rows else ids
        is_test = np.array([derive_seed("split", name) / 2**63 < test_share for name in names])
        return replace(self, rows=self.rows.assign(split=np.where(is_test, "test", "train")))

    def with_groups(self, names: np.ndarray) -> "Annotations":
        return replace(self, rows=self.rows.assign(group=names))

    def groups(self) -> Groups:
        return group_numbers(self.rows["group"].to_numpy()) if "group" in self.rows else None

    def with_concept_map(self, mapping: dict[str, list[str]], origin: str) -> "Annotations":
        """Keep only the mapped concepts. Each is present where any concept that matches its patterns is."""
        mapped = {}
        for name, patterns in mapping.items():
            columns: list[str] = []
            for pattern in patterns:
                found = [column for column in self.concepts if fnmatchcase(name_key(column), name_key(pattern))]
                if not found:
                    raise InputError(f"{origin}: no concept matches {pattern!r}. {choices(pattern, self.concepts, 20)}")
                columns += found
            mapped[name] = self.concepts[columns].max(axis=1)
        return replace(self, concepts=pd.DataFrame(mapped)) if mapping else self

    def class_table(self) -> pd.DataFrame:
        """The oracle's table: whether most training images of each class have each concept."""
        rows = self.rows.loc[self.concepts.index]
        train = rows["split"] == "train"
        shares = self.concepts[train].groupby(rows["class"][train]).mean()
        return (shares >= 0.5).astype("float32").where(shares.notna())

    def save(self, folder: Path) -> None:
        write_csv(self.concepts.reset_index(), folder / "concepts.csv")
        write_csv(self.rows.reset_index(), folder / "rows.csv")

    @staticmethod
    def count_concepts(folder: Path) -> int:
        return len(pd.read_csv(folder / "concepts.csv", nrows=0).columns) - 1

    @classmethod
    def load(cls, folder: Path) -> "Annotations":
        concepts = read_own_csv(folder / "concepts.csv", text=("id",)).set_index("id").astype("float32")
        return cls(concepts, read_own_csv(folder / "rows.csv", text=("id", "class", "split", "group")).set_index("id"))


def find_root(folder: Path, marker: str, what: str) -> Path:
    """The folder that holds `marker`: this one, or one up to two levels down, as archives unpack."""
    for pattern in (marker, f"*/{marker}", f"*/*/{marker}"):
        if found := sorted(folder.glob(pattern)):
            return found[0].parent
    raise InputError(f"{folder}: holds no {marker}, so it isn't {what}. Check the path (see docs/own-images.md).")
