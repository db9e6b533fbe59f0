"""LF-CBM: a projection that follows a labeller's scores, by the cos-cubed loss."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cbm_audit.core.thresholds import best_thresholds
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.streaming import blocks_of, rows_to_stream
from cbm_audit.evidence.views import (
    labeller_of,
)
from cbm_audit.solvers.cos_cubed import fit_cos_cubed, fit_cos_cubed_streamed
from cbm_audit.solvers.streamed import Stream
from cbm_audit.training.method import (
    FromLabeller,
    Trained,
    Trainer,
    labelled_rows,
    linear_model,
    record_of,
    require_some,
    validation_mask,
    with_streamed_rows,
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


def _extremes(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's lowest score, and its (5, K) highest, which are -inf where it has fewer."""
    lowest: list[np.ndarray] = []
    highest: list[np.ndarray] = []
    for scores in blocks:
        lowest.append(np.fmin.reduce(scores, axis=0))
        highest = [np.sort(np.vstack([*highest, np.where(np.isnan(scores), -np.inf, scores)]), axis=0)[-5:]]
    return np.fmin.reduce(lowest, axis=0), highest[0]


def train_lfcbm(task: Evidence, *, min_top_score: float | None, min_similarity: float | None, seed: int) -> Trained:
    surrogate, (rows, validation) = labeller_of(task), labelled_rows(task, seed)
    values, targets = task.samples.read(rows), surrogate.scores[rows]
    if len(every_row := rows_to_stream(task, np.union1d(rows, validation))):
        validates = validation_mask(every_row, task.population.groups, surrogate.name, seed)
        train, held_out = (blocks_of(task, every_row[side]) for side in (~validates, validates))
        stream = Stream.of(train, values)
        layer, similarity = fit_cos_cubed_streamed(stream, Stream.along(held_out, stream.basis))
        lowest, highest = _extremes(block()[1] for block in train)
    else:
        layer, similarity = fit_cos_cubed(values, targets, task.samples.read(validation), surrogate.scores[validation])
        lowest, highest = _extremes([targets])
    dropped = {}
    for name, low, top, fit in zip(task.concepts, lowest, highest.T, similarity, strict=True):
        if not top.max() > low:
            dropped[name] = "its scores are the same for every image"
        elif min_top_score is not None and (mean := top[np.isfinite(top)].mean()) <= min_top_score:
            dropped[name] = f"its five highest scores average {mean:.3f}, not above {min_top_score}"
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
    model = replace(trained.model, scores_are_standardised=True)
    return replace(trained, model=with_streamed_rows(model, task, every_row))
