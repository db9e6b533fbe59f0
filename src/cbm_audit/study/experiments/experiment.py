"""What every kind of experiment has. The workflow makes a rule, tables, figures and a part of the report from it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pandas as pd
from matplotlib.figure import Figure

from cbm_audit.core.settings import Name, Names, Section
from cbm_audit.storage.csv_files import read_own_csv
from cbm_audit.study.experiments.study_data import MODEL_COLUMNS, StudyData

Tables = dict[str, pd.DataFrame]
# Columns of names, which stay text even if they look like numbers.
_TEXT = ("experiment", "concept", "target", "labeller", "subject", "confused_with", "rival", "classes_affected")


@dataclass(frozen=True)
class Needs:
    """An experiment's inputs, by the config's names. It reruns when one of them changes, and only then."""

    datasets: Sequence[str] = ()  # their activations and truth
    models: Sequence[str] = ()  # with whatever they learnt from
    labellers: Sequence[str] = ()
    images: Sequence[str] = ()  # of these datasets, with their truth
    concepts: Sequence[str] = ()  # concept lists
    reference: bool = False  # directions fitted on the task's true labels
    hidden: bool = False  # the backbone's activations of the task's images with areas hidden
    head: bool = False  # the settings of the study's head


@dataclass(frozen=True)
class Saved:
    """The folder that an experiment wrote."""

    folder: Path

    def table(self, name: str) -> pd.DataFrame:
        return read_own_csv(
            self.folder / f"{name}.csv",
            (*_TEXT, "inseparable_from", "region", "elsewhere", "relies_on", *MODEL_COLUMNS),
        )


class Experiment(Section):
    rule: ClassVar[str]  # its name in Snakemake
    title: ClassVar[str]
    about: ClassVar[str]  # what to read from it
    tables: ClassVar[tuple[str, ...]]  # those that `run` returns; "dropped_concepts" is added for it if listed
    other_files: ClassVar[tuple[str, ...]] = ()  # that `run` always writes
    summaries: ClassVar[dict[str, list[str]]] = {}  # table -> the columns that tell its rows apart, seeds aside
    shown: ClassVar[tuple[str, ...]] = ()  # the tables in the report

    @abstractmethod
    def needs(self, task: str) -> Needs: ...

    @abstractmethod
    def run(self, data: StudyData, folder: Path) -> Tables:
        """Whatever isn't a table, it writes into the folder."""

    def misfits(self) -> Iterator[str]:
        """What is wrong with the settings taken together."""
        return iter(())

    def check(self, data: StudyData) -> None:
        """Raise InputError if the labels can't support it. There are no activations, scores or models yet."""

    def figures(self, has_images: bool) -> dict[str, str]:
        """The caption of each, by what its file's name adds to the experiment's: "" or ".something"."""
        return {}

    def draw(self, ending: str, saved: Saved) -> Figure:
        raise TypeError(f"{type(self).__name__} lists the figure {ending!r}, so it must define `draw`.")

    def text(self, saved: Saved) -> str:
        return self.about

    def findings(self, saved: Saved) -> list[str]:
        """The main results in words, which open the study's page."""
        return []

    def warnings(self, saved: Saved) -> list[str]:
        return []

    def audited(self) -> list[str]:
        """The subfolders that hold an audit. The report shows those in place of tables and figures."""
        return []


class OnActivations(Experiment):
    backbone: Name | None = None

    refers_to: ClassVar = {"backbone": "backbone"}


class OnModels(OnActivations):
    models: Names | None = None  # None: all of them, which the study fills in

    refers_to: ClassVar = OnActivations.refers_to | {"models": "model"}

    def needs(self, task: str) -> Needs:
        return Needs(datasets=[task], models=self.models or [])

    def misfits(self) -> Iterator[str]:
        if not self.models:
            yield "has no model to work on. Define one under `models`"
