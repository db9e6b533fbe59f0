"""Shift repairs of the default study's PCBMs, by balanced accuracy on the task's test rows."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import mean_with_interval, study_data, study_path
from cbm_audit import load_model, repair_shift
from cbm_audit.core.thresholds import two_modes
from cbm_audit.metrics.agreement import rates
from cbm_audit.models.classifiers import fit_logistic
from cbm_audit.models.concept_model import Linear
from cbm_audit.models.concept_vectors import concept_vector, stack


def _importance_weighted(source: np.ndarray, labels: np.ndarray, target: np.ndarray, seed: int) -> Linear:
    """Fit the concept vectors again, with examples weighted by a discriminator's odds of being target rows."""
    is_target = np.repeat([0.0, 1.0], [len(source), len(target)])[:, None]
    chance = expit(fit_logistic(np.vstack([source, target]), is_target, l2=0.1)(source))[:, 0]
    odds, rng, vectors = chance / (1 - chance) + 1e-12, np.random.default_rng(seed), []
    for column in labels.T:
        sides = [rng.permutation(np.flatnonzero(column == value))[:100] for value in (1, 0)]
        weights = np.concatenate([odds[rows] / odds[rows].mean() for rows in sides])
        vectors.append(concept_vector(source[sides[0]], source[sides[1]], 0.1, weights))
    return stack(vectors)


def run() -> pd.DataFrame:
    values, known = study_data("elements", "convnet")
    is_train = (known.rows["split"] == "train").to_numpy()
    target, test, truth = values[is_train], values[~is_train], known.concepts[~is_train].to_numpy()
    found = defaultdict(list)
    for domain in ("task", "near_all", "near_some", "ood"):
        source, about = study_data("elements", "convnet", domain)
        rows = (about.rows["split"] == "train").to_numpy()
        source, labels = source[rows], about.concepts[rows].to_numpy()
        for seed in range(5):
            model = load_model(study_path("elements", f"models/convnet.pcbm_{domain}/seed{seed}.safetensors"))
            aligned = (test - target.mean(axis=0)) / target.std(axis=0) * source.std(axis=0) + source.mean(axis=0)
            scores = {
                "unrepaired": model.concept_scores(test),
                "moment alignment": model.concept_scores(aligned),
                "importance weighting": _importance_weighted(source, labels, target, seed)(test),
                "all thresholds re-fitted": model.concept_scores(test) - two_modes(model.concept_scores(target))[0],
                "repair_shift": repair_shift(model, source, target, auxiliary_labels=labels, seed=seed).concept_scores(
                    test
                ),
                "repair_shift, no auxiliary labels": repair_shift(model, source, target, seed=seed).concept_scores(
                    test
                ),
            }
            for method, score in scores.items():
                found[method, domain].append(rates(score > 0, truth)["balanced_accuracy"].mean())
    return pd.DataFrame(
        [{"method": m, "source": d} | mean_with_interval("balanced_accuracy", v) for (m, d), v in found.items()]
    )
