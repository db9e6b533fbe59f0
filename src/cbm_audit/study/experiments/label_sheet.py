"""A sheet of images for a person to label."""

from pathlib import Path
from typing import ClassVar, Literal

from cbm_audit.core.settings import Count, Name
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.concept_lists import TASK_CONCEPTS
from cbm_audit.review import sheet
from cbm_audit.study.experiments.experiment import Experiment, Needs, Saved, Tables
from cbm_audit.study.experiments.study_data import StudyData


class LabelSheet(Experiment):
    kind: Literal["label_sheet"]
    budget: Count
    concepts: Name | None = None

    refers_to: ClassVar = {"concepts": "concept list"}
    rule: ClassVar = "label_sheet"
    title: ClassVar = "What to label"
    about: ClassVar = "A uniform sample of the task's images, to be given true labels."
    tables: ClassVar = ()
    # The sheets themselves aren't listed: Snakemake may delete the files that it knows.
    other_files: ClassVar = ("budget.txt",)

    def needs(self, task: str) -> Needs:
        return Needs(images=[task], concepts=[self.concepts or TASK_CONCEPTS])

    def check(self, data: StudyData) -> None:
        sheet.draw_rows(len(data.task.population), self.budget, 0)

    def run(self, data: StudyData, folder: Path) -> Tables:
        ids = Annotations.load(data.sources.truth[data.scope.task]).rows.index
        rows, images = sheet.draw_rows(len(ids), self.budget, data.scope.seeds[0]), data.images.get(data.scope.task)
        concepts = data.concept_list(self.concepts or TASK_CONCEPTS)
        sheet.write_sheet(folder, list(ids[rows]), concepts, images.select(rows).load if images else None)
        return {}

    def text(self, saved: Saved) -> str:
        budget = (saved.folder / "budget.txt").read_text()
        return f"Fill in experiments/{saved.folder.name}/labels.xlsx, where it is or in a copy. {budget}"
