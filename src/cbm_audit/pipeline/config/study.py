"""A whole study, and the check that every name in it refers to something."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from cbm_audit.core.errors import choices
from cbm_audit.core.settings import Distinct, Name, Section, Seed
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.pipeline.config import sections as s


def _require(place: str, name: str | None, what: str, valid: Iterable[str]) -> None:
    if name is not None and name not in valid:
        raise ValueError(f"{place}: there is no {what} named {name!r}. {choices(name, valid)}")


class Study(Section):
    study: Name
    credit: str = ""
    task: Name = "task"
    seeds: Annotated[list[Seed], Field(min_length=1), Distinct] = Field(default=[0, 1, 2, 3, 4])
    datasets: dict[Name, s.Dataset]
    backbones: Annotated[dict[Name, s.Backbone], Field(min_length=1)]
    concepts: dict[Name, s.ConceptSource] = Field(default_factory=dict)
    labellers: dict[Name, s.Labeller] = Field(default_factory=dict)
    models: dict[Name, s.Model] = Field(default_factory=dict)
    head: s.Head = s.Head()
    experiments: Annotated[dict[Name, s.Experiment], Field(min_length=1)]
    runtime: s.Runtime = s.Runtime()

    def backbone_of(self, experiment: s.BaseExperiment) -> str:
        return experiment.backbone or next(iter(self.backbones))

    def models_of(self, experiment: s.OnModels) -> list[str]:
        return sorted(self.models) if experiment.models is None else experiment.models

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.study.lower() == "reference":
            raise ValueError("study: results/reference holds the published results. Choose another name")
        _require("task", self.task, "dataset", self.datasets)
        for name, source in self.concepts.items():
            _require(f"concepts.{name}.dataset", source.dataset, "dataset", self.datasets)
        for name, backbone in self.backbones.items():
            if isinstance(backbone, s.ConvNet):
                scenes = [n for n, d in self.datasets.items() if isinstance(d, s.Elements) and d.domain != "ood"]
                _require(f"backbones.{name}.trained_on", backbone.trained_on, "Elements dataset of objects", scenes)
                layers = [f"block{number}" for number in range(1, 6)] + ["pool", "output"]
                _require(f"backbones.{name}.layer", backbone.layer, "layer", layers)
        for section in ("labellers", "models", "experiments"):
            for name, spec in getattr(self, section).items():
                _require(f"{section}.{name}.concepts", getattr(spec, "concepts", None), "concept list", self.concepts)
        for name, model in self.models.items():
            if isinstance(model, s.Pcbm):
                _require(f"models.{name}.source", model.source, "dataset", self.datasets)
            elif not isinstance(model, s.TextPcbm):
                _require(f"models.{name}.source", model.source, "labeller", self.labellers)
        for name, experiment in self.experiments.items():
            if isinstance(experiment, s.BaseExperiment):
                self._check_experiment(f"experiments.{name}", experiment)
        return self

    def _check_experiment(self, place: str, experiment: s.BaseExperiment) -> None:
        _require(f"{place}.backbone", experiment.backbone, "backbone", self.backbones)
        if experiment.backbone is None and len(self.backbones) > 1:
            raise ValueError(f"{place}.backbone: is needed when there are several. {choices('', self.backbones)}")
        for key, what, valid in (
            ("models", "model", self.models),
            ("labellers", "labeller", self.labellers),
            ("domains", "dataset", self.datasets),
        ):
            for name in getattr(experiment, key, None) or []:
                _require(f"{place}.{key}", name, what, valid)
        if isinstance(experiment, s.Audit):
            VerdictRules.of(experiment.rules, f"{place}.rules")
            if both := set(experiment.labellers) & set(self.models_of(experiment)):
                raise ValueError(f"{place}: {both.pop()!r} names both a model and a labeller. Rename one")
        if not isinstance(experiment, s.OnModels):
            return
        models = self.models_of(experiment)
        if not models and not isinstance(experiment, s.RandomBaseline) and not getattr(experiment, "labellers", None):
            raise ValueError(f"{place}: has no model to work on. Define one under `models`")
        backbone = self.backbones[self.backbone_of(experiment)]
        has_text = isinstance(backbone, s.OpenClipBackbone | s.Dinov3Backbone) and backbone.layer == "output"
        if not has_text and (text := [name for name in models if isinstance(self.models[name], s.TextPcbm)]):
            raise ValueError(
                f"{place}: the model {text[0]!r} needs an open_clip or dinov3 backbone with layer 'output'"
            )
