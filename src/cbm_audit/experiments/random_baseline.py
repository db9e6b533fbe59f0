"""Figs. 4 and 8: heads on random directions, and how much of the activations those keep."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

from cbm_audit.core.parallel import map_rows, parallel_map
from cbm_audit.core.seeds import generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.methods.concept_vectors import random_directions
from cbm_audit.methods.head import Head
from cbm_audit.metrics import reconstruction
from cbm_audit.metrics.classes import accuracy

FitHead = Callable[[np.ndarray, np.ndarray, int], Head]


def random_baseline(task: Evidence, sizes: list[int], seeds: list[int], fit_head: FitHead) -> pd.DataFrame:
    (train, test), values = task.classified(), task.activations.values
    moments = reconstruction.Moments.of(values, train), reconstruction.Moments.of(values, test)
    span = reconstruction.subspace(moments[0])
    baseline = fit_head(task.rows(np.flatnonzero(train)), task.codes[train], len(task.class_names))
    baseline_accuracy = accuracy(map_rows(baseline, values)[test], task.codes[test])

    def measure(case: tuple[int, int]) -> dict[str, object]:
        size, seed = case
        projection = random_directions(size, values.shape[1], generator("random directions", seed))
        scores, directions = map_rows(projection, values), projection.weights
        head = fit_head(scores[train], task.codes[train], len(task.class_names))
        decoder = reconstruction.least_squares_decoder(directions, moments[0])
        exact = reconstruction.constructive_decoder(directions, span)
        print(f"Fitted a head on {size} of up to {max(sizes)} random directions, for seed {seed}.", flush=True)
        return {
            "k": size,
            "seed": seed,
            "acc_head": accuracy(head(scores[test]), task.codes[test]),
            "reconstruction_mse": reconstruction.reconstruction_mse(decoder, directions, moments[1]),
            "acc_baseline": baseline_accuracy,
            "acc_constructive": accuracy(baseline(exact(scores[test])), task.codes[test]),
            "constructive_mse": reconstruction.reconstruction_mse(exact, directions, moments[1]),
            "activation_variance": np.diag(moments[1].covariance).mean(),
            "activation_rank": span.shape[1],
            "nec": head.nec,
            "head_converged": head.converged and baseline.converged,
        }

    return pd.DataFrame(parallel_map(measure, product(sorted(sizes), seeds)))
