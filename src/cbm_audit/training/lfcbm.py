"""LF-CBM: a projection that follows a labeller's scores, by the cos-cubed loss."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cbm_audit.core.thresholds import best_thresholds
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    labeller_of,
)
from cbm_audit.solvers.cos_cubed import fit_cos_cubed
from cbm_audit.training.method import (
    FromLabeller,
    Trained,
    Trainer,
    labelled_rows,
    linear_model,
    record_of,
    require_some,
)
from cbm_audit.training.sources import StudyInputs


class Lfcbm(FromLabeller):
    method: Literal["lfcbm"]
    min_top_score: float | None = None
    min_similarity: Annotated[float, Field(ge=-1, le=1)] | None = None

    def trainer(self, sources: StudyInputs, seed: int) -> Trainer:
        return partial(train_lfcbm, min_top_score=self.min_top_score, min_similarity=self.min_similarity, seed=seed)

    def describe(self, sources: StudyInputs, seed: int) -> dict[str, str]:
        rule = labeller_of(self.task(sources, seed)).threshold_rule
        return {"method": "lfcbm", "source": self.source, "threshold_rule": f"best agreement with labels: {rule}"}


def train_lfcbm(task: Evidence, *, min_top_score: float | None, min_similarity: float | None, seed: int) -> Trained:
    surrogate, (rows, validation) = labeller_of(task), labelled_rows(task, seed)
    values, targets = task.samples.read(rows), surrogate.scores[rows]
    layer, similarity = fit_cos_cubed(values, targets, task.samples.read(validation), surrogate.scores[validation])
    dropped = {}
    for name, column, fit in zip(task.concepts, targets.T, similarity, strict=True):
        ranked = np.sort(column[~np.isnan(column)])
        if not len(ranked) or ranked[0] == ranked[-1]:
            dropped[name] = "its scores are the same for every image"
        elif min_top_score is not None and ranked[-5:].mean() <= min_top_score:
            dropped[name] = f"its five highest scores average {ranked[-5:].mean():.3f}, not above {min_top_score}"
        elif min_similarity is not None and fit <= min_similarity:
            dropped[name] = f"its validation cos-cubed is {fit:.3f}, not above {min_similarity}"
    kept = np.array([name not in dropped for name in task.concepts])
    names = [name for name in task.concepts if name not in dropped]
    require_some(names, dropped, surrogate.name)
    # LF-CBM defines no threshold. This one agrees best with the labeller, so it needs no true labels.
    scores, labels = layer.select(kept)(values), surrogate.labels[rows][:, kept]
    cuts = best_thresholds(scores, labels)
    one_sided = np.where((labels == 1).any(axis=0), scores.min(axis=0), scores.max(axis=0))
    trained = linear_model(
        task,
        names,
        layer.select(kept),
        np.where(np.isnan(cuts), one_sided, cuts),
        dropped,
        record_of(task, surrogate.scores, from_labeller=True),
    )
    return replace(trained, model=replace(trained.model, scores_are_standardised=True))
