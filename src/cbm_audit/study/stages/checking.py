"""Finds, before any long job, every model and experiment that the datasets' labels can't support."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import generator, sample_by_id
from cbm_audit.data.given import Activations, Labels
from cbm_audit.data.samples import Samples
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.concept_lists import TASK_CONCEPTS
from cbm_audit.storage.atomic import write_text
from cbm_audit.study.experiments.kinds import AnyExperiment
from cbm_audit.study.experiments.study_data import Scope, StudyData
from cbm_audit.study.labellers.file import FileLabeller
from cbm_audit.study.labellers.kinds import NetworkLabeller
from cbm_audit.study.stages.arguments import Folder
from cbm_audit.training.sources import Scored, StudyInputs


@dataclass
class _Outline(StudyInputs):
    """The real labels, classes and splits, without the activations and scores that are yet to be computed."""

    scoring: dict[str, NetworkLabeller | FileLabeller] = field(default_factory=dict)
    concepts: dict[str, Path] = field(default_factory=dict)

    def _activations_of(self, name: str, ids: list[str]) -> Activations:
        return Activations(np.empty((len(ids), 0)), ids)

    def _all_scores(self, task: Samples) -> Iterator[Scored]:
        for name in self.scoring:
            with suppress(InputError):  # the labeller's own check reports it
                yield self._open_scores(name, task)

    def _scores_of(self, name: str, ids: list[str]) -> Labels:
        labeller = self.scoring[name]
        if isinstance(labeller, FileLabeller):
            return labeller.scores(Annotations.load(self.truth[self.task_name]))
        names = json.loads(self.concepts[labeller.concepts or TASK_CONCEPTS].read_bytes())
        scored = [ids[row] for row in sample_by_id(ids, labeller.images, "labelled")]
        column = generator("outline").random((len(scored), 1), np.float32)
        return Labels(np.broadcast_to(column, (len(scored), len(names))), scored, names)


def check_study(
    scope: Scope,
    experiments: dict[str, AnyExperiment],
    labellers: dict[str, NetworkLabeller | FileLabeller],
    truth: dict[str, Folder],
    concepts: dict[str, Path],
    out: Path,
) -> None:
    outline = _Outline(scope.task, scope.labellers, truth, {}, {}, scoring=labellers, concepts=concepts)
    data = StudyData(scope, outline, concepts=concepts)
    checks: dict[str, Callable[[], object]] = {}
    checks |= {f"labellers.{name}": partial(outline.labelled_task, name, 0) for name in scope.labellers}
    checks |= {f"models.{name}": partial(model.check, outline) for name, model in scope.models.items()}
    checks |= {f"experiments.{name}": partial(experiment.check, data) for name, experiment in experiments.items()}
    problems: dict[str, list[str]] = {}
    for place, check in checks.items():
        try:
            check()
        except InputError as error:
            problems.setdefault(str(error), []).append(place)
    if problems:
        raise InputError("\n  ".join(f"{', '.join(places)}: {problem}" for problem, places in problems.items()))
    write_text(out, "\n".join(checks) + "\n")
