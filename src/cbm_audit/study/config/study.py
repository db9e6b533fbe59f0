"""A whole study, the check that every name in it refers to something, and the parts of it that single jobs read."""

from collections.abc import Collection, Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from cbm_audit.core.errors import choices
from cbm_audit.core.settings import Distinct, Name, Section, Seed
from cbm_audit.datasets.arrays import Arrays
from cbm_audit.datasets.concept_lists import TASK_CONCEPTS, ConceptSource
from cbm_audit.datasets.elements import Elements
from cbm_audit.datasets.kinds import AnyDataset
from cbm_audit.study.experiments.experiment import Needs, OnActivations, OnModels
from cbm_audit.study.experiments.kinds import AnyExperiment
from cbm_audit.study.experiments.study_data import Scope
from cbm_audit.study.labellers.kinds import AnyLabeller
from cbm_audit.study.stages.arguments import Runtime
from cbm_audit.training.flips import Flips
from cbm_audit.training.head_settings import HeadSettings
from cbm_audit.training.kinds import AnyMethod
from cbm_audit.training.pcbm_text import TextPcbm
from cbm_audit.training.sources import Labelling
from cbm_audit.vision.backbones import convnet
from cbm_audit.vision.backbones.kinds import AnyBackbone
from cbm_audit.vision.labellers.labeller import NetworkSettings

ARRAYS = "arrays"  # stands for the backbone in a study that starts from arrays
_PARTS = ("concepts", "backbones", "labellers", "models", "experiments")


class Study(Section):
    study: Name
    credit: str = ""
    task: Name = "task"
    seeds: Annotated[list[Seed], Field(min_length=1), Distinct] = Field(default=[0, 1, 2, 3, 4])
    datasets: dict[Name, AnyDataset]
    backbones: dict[Name, AnyBackbone] = Field(default_factory=dict)
    concepts: dict[Name, ConceptSource] = Field(default_factory=dict)
    labellers: dict[Name, AnyLabeller] = Field(default_factory=dict)
    models: dict[Name, AnyMethod] = Field(default_factory=dict)
    head: HeadSettings = HeadSettings()
    experiments: Annotated[dict[Name, AnyExperiment], Field(min_length=1)]
    runtime: Runtime = Runtime()

    @property
    def has_images(self) -> bool:
        return not any(isinstance(dataset, Arrays) for dataset in self.datasets.values())

    def experiment(self, name: str) -> AnyExperiment:
        """With `models` filled in."""
        experiment = self.experiments[name]
        if isinstance(experiment, OnModels) and experiment.models is None:
            return experiment.model_copy(update={"models": sorted(self.models)})
        return experiment

    def needs(self, experiment: str) -> Needs:
        return self.experiment(experiment).needs(self.task)

    def backbone_of(self, name: str) -> str:
        experiment = self.experiments[name]
        chosen = experiment.backbone if isinstance(experiment, OnActivations) else None
        return chosen or next(iter(self.backbones), ARRAYS)

    def read_together(self) -> dict[str, str]:
        """Map each backbone that needs no pass of its own to the one that reads its layer among several."""
        return {
            name: other
            for name, backbone in self.backbones.items()
            for other, whole in self.backbones.items()
            if backbone.is_part_of(whole)
        }

    def concept_source(self, name: str) -> ConceptSource:
        return ConceptSource(dataset=self.task) if name == TASK_CONCEPTS else self.concepts[name]

    def scope_of(self, experiment: str) -> Scope:
        return self.scope(self.backbone_of(experiment), self.needs(experiment))

    def scope(self, backbone: str, needs: Needs) -> Scope:
        """What is needed, and whatever the needed models learn from."""
        models = {name: self.models[name] for name in needs.models}
        datasets = {*needs.datasets, *filter(None, (model.dataset for model in models.values()))}
        labellers = {*needs.labellers, *filter(None, (model.labeller for model in models.values()))}
        return Scope(
            task=self.task,
            backbone=backbone,
            seeds=self.seeds,
            datasets=sorted(datasets),
            labellers={name: self._labelling(name) for name in sorted(labellers)},
            models=models,
            concept_sources={name: self._concepts_of(model) for name, model in models.items()},
        )

    def _labelling(self, name: str) -> Labelling:
        labeller = self.labellers[name]
        return labeller if isinstance(labeller, Flips) else labeller.threshold

    def _concepts_of(self, model: AnyMethod) -> str:
        """The concept list or dataset that a model's concepts come from."""
        prompting = self.labellers[model.labeller] if model.labeller else model
        return model.dataset or getattr(prompting, "concepts", None) or self.task

    @model_validator(mode="after")
    def _check(self) -> Self:
        problems = list(self._unknown_names())
        problems += self._misfits() if not problems else []
        if problems:
            raise ValueError("\n  ".join(problem.rstrip(".") + "." for problem in problems))
        return self

    def _unknown_names(self) -> Iterator[str]:
        scenes = [n for n, data in self.datasets.items() if isinstance(data, Elements) and data.domain != "ood"]
        valid: dict[str, Collection[str]] = {
            "dataset": self.datasets,
            "backbone": self.backbones,
            "concept list": self.concepts,
            "labeller": self.labellers,
            "model": self.models,
            "Elements dataset of objects": scenes,
            "ConvNet layer": convnet.LAYERS,
        }
        references = [("task", self.task, "dataset")]
        for part in _PARTS:
            for name, entry in getattr(self, part).items():
                for key, what in entry.refers_to.items():
                    given = getattr(entry, key)
                    names = [given] if isinstance(given, str) else given or []
                    references += [(f"{part}.{name}.{key}", each, what) for each in names]
        for place, name, what in references:
            if name not in valid[what]:
                yield f"{place}: there is no {what} named {name!r}. {choices(name, valid[what])}"

    def _misfits(self) -> Iterator[str]:
        if self.study.lower() == "reference":
            yield "study: results/reference holds the published results. Choose another name"
        if self.has_images and not self.backbones:
            yield "backbones: is missing. Images need one; only datasets of the kind `arrays` don't"
        if not self.has_images:
            yield from self._needs_images()
        for name in self.experiments:
            place, experiment = f"experiments.{name}", self.experiment(name)
            if isinstance(experiment, OnActivations) and experiment.backbone is None and len(self.backbones) > 1:
                yield f"{place}.backbone: is needed when there are several. {choices('', self.backbones)}"
            yield from (f"{place}: {problem}" for problem in experiment.misfits())
            backbone = self.backbones.get(self.backbone_of(name))
            for model in self.needs(name).models:
                if isinstance(self.models[model], TextPcbm) and not (backbone and backbone.embeds_text()):
                    yield f"{place}: the model {model!r} needs a backbone with a text tower, at layer 'output'"

    def _needs_images(self) -> Iterator[str]:
        cause = "and this study starts from arrays"
        for name, dataset in self.datasets.items():
            if not isinstance(dataset, Arrays):
                yield f"datasets.{name}: holds images, {cause}. Give its activations too"
        for name in self.backbones:
            yield f"backbones.{name}: needs images, {cause}. Remove it"
        for name in self.experiments:
            if self.needs(name).hidden:
                yield f"experiments.{name}: needs images, {cause}. Remove it"
        for name, labeller in self.labellers.items():
            if isinstance(labeller, NetworkSettings):
                yield f"labellers.{name}: needs images, {cause}. Give its scores with `kind: file`"
