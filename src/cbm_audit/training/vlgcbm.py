"""VLG-CBM: a logistic regression for each concept, on a labeller's labels."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import Positive
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.streaming import blocks_of, rows_to_stream
from cbm_audit.evidence.views import (
    labeller_of,
)
from cbm_audit.solvers.classifiers import fit_logistic, refine_logistic
from cbm_audit.solvers.streamed import Stream
from cbm_audit.training.method import (
    FromLabeller,
    Trained,
    Trainer,
    labelled_rows,
    linear_model,
    record_of,
    require_some,
    with_streamed_rows,
)
from cbm_audit.training.sources import StudyInputs


class Vlgcbm(FromLabeller):
    method: Literal["vlgcbm"]
    soft_labels: bool = False
    positive_weight: Positive = 1.0
    l2: Positive = 1e-3

    def trainer(self, sources: StudyInputs, seed: int) -> Trainer:
        return partial(
            train_vlgcbm, soft_labels=self.soft_labels, positive_weight=self.positive_weight, l2=self.l2, seed=seed
        )

    def describe(self, sources: StudyInputs, seed: int) -> dict[str, str]:
        rule = "soft" if self.soft_labels else labeller_of(self.task(sources, seed)).threshold_rule
        return {
            "method": "vlgcbm",
            "source": self.source,
            "threshold_rule": f"probability 0.5, trained on labels: {rule}",
        }


def train_vlgcbm(task: Evidence, *, soft_labels: bool, positive_weight: float, l2: float, seed: int) -> Trained:
    surrogate, (rows, validation) = labeller_of(task), labelled_rows(task, seed)

    def as_targets(scores: np.ndarray) -> np.ndarray:
        if soft_labels and ((scores < 0) | (scores > 1)).any():
            raise InputError(f"The scores of {surrogate.name!r} aren't probabilities. Set soft_labels to false.")
        return scores if soft_labels else presence(scores, surrogate.thresholds)

    values, targets = task.samples.read(rows), as_targets(surrogate.scores[rows])
    every_row = rows_to_stream(task, rows, left_out=validation)
    stream = Stream.of(blocks_of(task, every_row, as_targets), values) if len(every_row) else None
    kept = stream.counts > 0 if stream else ~np.isnan(targets).all(axis=0)
    names = [name for name, keep in zip(task.concepts, kept, strict=True) if keep]
    dropped = dict.fromkeys(sorted(set(task.concepts) - set(names)), "no training image has a label for it")
    require_some(names, dropped, surrogate.name)
    layer = fit_logistic(values, targets if stream else targets[:, kept], l2=l2, positive_weight=positive_weight)
    if stream:
        layer = refine_logistic(layer, values, stream, l2=l2, positive_weight=positive_weight).select(kept)
    record = record_of(task, surrogate.scores, from_labeller=True)
    trained = linear_model(task, names, layer, np.zeros(len(names)), dropped, record)
    return replace(trained, model=with_streamed_rows(trained.model, task, every_row))
