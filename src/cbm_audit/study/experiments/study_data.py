"""What an experiment is given: its part of the config, and its inputs, opened."""

import json
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.core.settings import Section
from cbm_audit.datasets.stored_images import Images
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel, load_saved
from cbm_audit.storage.csv_files import read_own_csv
from cbm_audit.training.head_settings import HeadSettings
from cbm_audit.training.kinds import AnyMethod
from cbm_audit.training.sources import Labelling, StudyInputs

# The columns that say which model a row is about.
MODEL_COLUMNS = ["backbone", "model", "method", "source", "concept_source", "negatives", "threshold_rule"]


def labelled(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """The table with constant columns in front."""
    return pd.concat([pd.DataFrame(columns, index=table.index), table], axis=1)


class Scope(Section):
    """The part of a study that one fit or experiment depends on."""

    task: str
    backbone: str
    seeds: list[int]
    datasets: list[str]
    labellers: dict[str, Labelling]
    models: dict[str, AnyMethod]
    concept_sources: dict[str, str]  # model -> the concept list or dataset that its concepts come from


@dataclass(frozen=True)
class StudyData:
    """The mappings go by the config's names, and hold what the experiment's `needs` asked for."""

    scope: Scope
    sources: StudyInputs
    fitted: dict[str, Path] = field(default_factory=dict)  # each model's folder
    images: dict[str, Images] = field(default_factory=dict)  # empty in a study that starts from arrays
    concepts: dict[str, Path] = field(default_factory=dict)
    reference: Path | None = None
    head: HeadSettings = field(default_factory=HeadSettings)
    hidden: Path | None = None  # the store of a locality experiment

    @property
    def task(self) -> Evidence:
        return self.sources.task

    @property
    def cases(self) -> list[tuple[str, int]]:
        """Each model with each seed."""
        return list(product(self.scope.models, self.scope.seeds))

    def model(self, name: str, seed: int) -> ConceptModel:
        return load_saved(self.fitted[name] / f"seed{seed}.safetensors")

    def concept_list(self, name: str) -> list[str]:
        return json.loads(self.concepts[name].read_bytes())

    def model_table(self, measured: list[dict[str, float]]) -> pd.DataFrame:
        """From one measurement for each of the `cases`."""
        pairs = zip(self.cases, measured, strict=True)
        rows = [self._describe(name) | {"seed": seed} | row for (name, seed), row in pairs]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*MODEL_COLUMNS, "seed"])

    def _describe(self, name: str) -> dict[str, Any]:
        own = self.scope.models[name].describe(self.sources, self.scope.seeds[0])
        known = {"backbone": self.scope.backbone, "model": name, "concept_source": self.scope.concept_sources[name]}
        return {column: (known | own).get(column) for column in MODEL_COLUMNS}

    def fit_record(self, name: str, table: str) -> pd.DataFrame:
        """A table that the model's fit wrote: "fits" or "dropped"."""
        return labelled(read_own_csv(self.fitted[name] / f"{table}.csv", text=("concept",)), model=name)

    def dropped_concepts(self) -> pd.DataFrame:
        """With `n_concepts`, the number that the model had to choose from."""
        tables = [pd.DataFrame(columns=["model", "seed", "concept", "reason", "n_concepts"])]
        for name, seed in self.cases:
            dropped = self.fit_record(name, "dropped").query(f"seed == {seed}")
            if len(dropped):
                tables.append(dropped.assign(n_concepts=len(dropped) + len(self.model(name, seed).concept_names)))
        return pd.concat(tables[1:] or tables)
