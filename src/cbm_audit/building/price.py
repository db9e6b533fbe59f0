"""What a bottleneck of faithful concepts costs in class accuracy, on rows that chose nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.groups import groups_of
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.seeds import generator
from cbm_audit.data.samples import Samples
from cbm_audit.solvers.concept_vectors import random_directions
from cbm_audit.solvers.dense import fit_dense
from cbm_audit.solvers.elastic_net import fit_elastic_net, predict
from cbm_audit.stats.agreement import with_interval
from cbm_audit.stats.classes import share_of
from cbm_audit.stats.intervals import Estimate, mean_of_dependent
from cbm_audit.training.build import head_on
from cbm_audit.training.candidates import Candidate

NO_BOTTLENECK, ALL, FAITHFUL, RANDOM = "no bottleneck", "all concepts", "faithful concepts", "random directions"
_DRAWS = 5


def _accuracy(logits: np.ndarray, samples: Samples) -> Estimate:
    test = samples.tests_head
    return share_of(predict(logits[test]) == samples.codes[test], groups_of(samples.groups, test))


def _without_bottleneck(samples: Samples) -> Estimate:
    dense = fit_dense(*samples.class_problem(np.flatnonzero(samples.trains_head)))
    return _accuracy(map_rows(dense, samples.activations.values), samples)


def _with_concepts(candidate: Candidate, concepts: np.ndarray) -> tuple[Estimate, Estimate]:
    """Return the accuracy of one head from the scores, and from the concepts as yes or no."""
    if not len(concepts):
        return Estimate(), Estimate()
    head, samples = head_on(candidate, concepts), candidate.evidence.samples
    from_scores = _accuracy(head(candidate.scores[:, concepts]), samples)
    return from_scores, _accuracy(head(candidate.as_yes_or_no(concepts)), samples)


def _with_random_directions(samples: Samples, count: int, seed: int) -> Estimate:
    """Return the mean accuracy over a few draws, and the mean of their limits."""
    train, found = samples.trains_head, []
    for draw in range(_DRAWS if count else 0):
        directions = random_directions(count, samples.width, generator("random directions", seed, draw))
        scores = map_rows(directions, samples.activations.values)
        head = fit_elastic_net(scores[train], samples.codes[train], len(samples.class_names), tolerance=3e-4)
        found.append(_accuracy(head(scores), samples))
    return mean_of_dependent(found) if found else Estimate()


def options_and_price(
    candidates: Sequence[Candidate], chosen: Candidate, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each set of features that was tried, and the chosen one's accuracy with each bottleneck."""
    chosen.evidence.samples.require_classes()
    dense = {each: _without_bottleneck(each.evidence.samples) for each in candidates}
    faithful = {each: _with_concepts(each, each.kept("faithful")) for each in candidates}
    options = [
        {
            "features": each.name,
            "chosen": each is chosen,
            "n_features": each.evidence.samples.width,
            "n_faithful": int(each.passes.sum()),
            "mean_auroc": float(known_mean(each.aurocs)),
            "acc_head": faithful[each][0].value,
            "acc_no_bottleneck": dense[each].value,
        }
        for each in candidates
    ]
    samples, count, every = chosen.evidence.samples, int(chosen.passes.sum()), chosen.kept("all")

    def row(name: str, size: int, accuracy: Estimate, yes_or_no: Estimate | None = None) -> dict[str, Any]:
        accuracies = with_interval("accuracy", accuracy) | with_interval("accuracy_yes_no", yes_or_no or Estimate())
        return {"bottleneck": name, "size": size, **accuracies, "n_test": int(samples.tests_head.sum())}

    price = [
        row(NO_BOTTLENECK, samples.width, dense[chosen]),
        row(ALL, len(every), *_with_concepts(chosen, every)),
        row(FAITHFUL, count, *faithful[chosen]),
        row(RANDOM, count, _with_random_directions(samples, count, seed)),
    ]
    return pd.DataFrame(options), pd.DataFrame(price)
