"""An example experiment, for study/experiments. It gets a rule, a table, a figure and a part of the report.

It could also define `check`, which sees the labels before any long job, and raises InputError if they can't support it.
"""

from pathlib import Path
from typing import ClassVar, Literal

import pandas as pd
from matplotlib.figure import Figure

from cbm_audit.core.arrays import known_mean
from cbm_audit.study.experiments.experiment import Needs, OnActivations, Saved, Tables
from cbm_audit.study.experiments.study_data import StudyData


class Prevalence(OnActivations):
    kind: Literal["prevalence"]

    rule: ClassVar = "measure_prevalence"
    title: ClassVar = "Prevalence"
    about: ClassVar = "How common each concept is."
    tables: ClassVar = ("prevalence",)
    shown: ClassVar = ("prevalence",)

    def needs(self, task: str) -> Needs:
        return Needs(datasets=[task])

    def run(self, data: StudyData, folder: Path) -> Tables:
        shares = known_mean(data.task.truth.labels, axis=0)
        return {"prevalence": pd.DataFrame({"concept": data.task.concepts, "share": shares})}

    def figures(self, has_images: bool) -> dict[str, str]:
        return {"": "The share of labelled images that have each concept."}

    def draw(self, ending: str, saved: Saved) -> Figure:
        figure, table = Figure(figsize=(5, 3)), saved.table("prevalence")
        figure.subplots().barh(table["concept"], table["share"])
        return figure
