"""Opening an analysis job's activations, labels and models."""

from functools import cache
from typing import Any

import numpy as np

from cbm_audit.core.errors import StoreError
from cbm_audit.core.thresholds import parse_rule
from cbm_audit.core.types import Activations, Labels
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.io.inputs import class_codes
from cbm_audit.io.store import open_store
from cbm_audit.methods.concept_model import ConceptModel, load_saved
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import parse

# Smaller stores are read once; larger ones are streamed block by block.
IN_MEMORY_CELLS = 2**26


class StudyData:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.seeds: list[int] = job.settings.get("seeds", [])
        self.specs: dict[str, s.Model] = {n: parse(s.Model, spec) for n, spec in job.settings.get("models", {}).items()}
        self.domain, self._scored = cache(self._domain), cache(self._score)

    @property
    def task(self) -> Evidence:
        return self.domain(self.job.settings["task"])

    def _domain(self, name: str) -> Evidence:
        store = open_store(self.job.input(f"activations.{name}"))
        known = Annotations.load(self.job.input(f"truth.{name}"))
        if len(store.ids) != len(known.rows) or (known.rows.index != store.ids).any():
            raise StoreError(f"{store.path}: its ids aren't those of the dataset {name!r}. Run the workflow again.")
        values = store.read() if np.prod(store.values.shape) <= IN_MEMORY_CELLS else store.values
        concepts, classes = list(known.concepts.columns), known.rows["class"]
        class_names, codes = class_codes(classes.astype(object).where(classes.notna(), None).to_numpy())
        evidence = Evidence.of(
            name,
            Activations(values, store.ids, store.details["space"], f"activations/{store.path.name}"),
            concepts,
            truth=known.concepts.to_numpy(np.float32),
            is_train=(known.rows["split"] == "train").to_numpy(),
            is_test=(known.rows["split"] == "test").to_numpy(),
            has_split=True,
            class_names=class_names,
            codes=codes,
            class_table=known.class_table().reindex(class_names).to_numpy(np.float32),
        )
        return evidence.with_groups(known.groups())

    def _score(self, name: str) -> Evidence:
        store = open_store(self.job.input(f"scores.{name}"))
        row_of = {i: r for r, i in enumerate(self.task.activations.ids or [])}
        scores = np.full((len(row_of), store.values.shape[1]), np.nan, dtype=np.float32)
        scores[[row_of[row_id] for row_id in store.ids]] = store.read()
        rule = parse_rule(self.job.settings["labellers"][name]["threshold"])
        return self.task.with_labeller(name, Labels(scores, names=store.details["concepts"]), rule)

    def labelled_task(self, name: str, seed: int) -> Evidence:
        """The task with that labeller's scores, seen through its concepts."""
        rate = self.job.settings["labellers"][name].get("rate")
        return self._scored(name) if rate is None else self.task.with_flips(name, rate, seed)

    def task_of(self, spec: s.Model, seed: int) -> Evidence:
        """The task, with the labeller that the model learns from, if any."""
        return self.labelled_task(spec.source, seed) if isinstance(spec, s.Lfcbm | s.Vlgcbm) else self.task

    def model(self, name: str, seed: int) -> ConceptModel:
        return load_saved(self.job.input(f"model.{name}") / f"seed{seed}.safetensors")

    def describe(self, name: str) -> dict[str, Any]:
        """The columns that say which model a row is about."""
        spec = self.specs[name]
        if isinstance(spec, s.Pcbm | s.TextPcbm):
            rule = str(parse_rule(spec.threshold)) if isinstance(spec, s.TextPcbm) else "decision boundary"
        else:
            own = "best agreement with" if isinstance(spec, s.Lfcbm) else "probability 0.5, trained on"
            soft = isinstance(spec, s.Vlgcbm) and spec.soft_labels
            labeller = self.labelled_task(spec.source, self.seeds[0]).labeller()
            rule = f"{own} labels: {'soft' if soft else labeller.threshold_rule}"
        return {
            "backbone": self.job.settings["backbone"],
            "model": name,
            "method": spec.method.removesuffix("_text"),
            "source": getattr(spec, "source", "text"),
            "concept_source": self.job.settings["concept_sources"][name],
            "negatives": getattr(spec, "negatives", None),
            "threshold_rule": rule,
        }
