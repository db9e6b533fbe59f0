"""Shift repairs of PCBMs on three Elements ConvNets, by balanced accuracy on the task's test rows."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import Result, mean_with_interval, study_data, study_path
from cbm_audit import load_model, repair_shift
from cbm_audit.core.thresholds import best_thresholds, two_modes
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.classifiers import fit_logistic
from cbm_audit.solvers.concept_vectors import concept_vector, stack
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.agreement import rates

BACKBONES = (("elements", "convnet"), ("elements_labellers", "convnet_seed1"), ("elements_labellers", "convnet_seed2"))
DOMAINS = ("task", "near_all", "near_some", "ood")
Scorer = Callable[[np.ndarray], np.ndarray]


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


def _repairs(
    model: ConceptModel, source: np.ndarray, labels: np.ndarray, target: np.ndarray, seed: int
) -> dict[str, Scorer]:
    def aligned(values: np.ndarray) -> np.ndarray:
        standardised = (values - target.mean(axis=0)) / target.std(axis=0)
        return model.concept_scores(standardised * source.std(axis=0) + source.mean(axis=0))

    def refitted(scorer: Scorer) -> Scorer:
        return lambda values: scorer(values) - two_modes(scorer(target))[0]

    return {
        "unrepaired": model.concept_scores,
        "importance weighting": _importance_weighted(source, labels, target, seed),
        "moment alignment": aligned,
        "moment alignment, then thresholds": refitted(aligned),
        "all thresholds re-fitted": refitted(model.concept_scores),
        "repair_shift": repair_shift(model, source, target, auxiliary_labels=labels, seed=seed).concept_scores,
        "repair_shift, no auxiliary labels": repair_shift(model, source, target, seed=seed).concept_scores,
    }


def _rows(study: str, backbone: str, dataset: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    values, known = study_data(study, backbone, dataset)
    rows = (known.rows["split"] == split).to_numpy()
    return values[rows], known.concepts[rows].to_numpy()


def _case(study: str, backbone: str, domain: str) -> list[Result]:
    source, labels = _rows(study, backbone, domain, "train")
    target, target_truth = _rows(study, backbone, "task", "train")
    test, truth = _rows(study, backbone, "task", "test")
    found = defaultdict(list)
    for seed in range(5):
        model = load_model(study_path(study, f"models/{backbone}.pcbm_{domain}/seed{seed}.safetensors"))
        scores = {name: scorer(test) for name, scorer in _repairs(model, source, labels, target, seed).items()}
        ceiling = best_thresholds(model.concept_scores(target), target_truth)
        scores["thresholds from true labels"] = scores["unrepaired"] - ceiling
        for method, score in scores.items():
            found[method].append(rates(score > 0, truth)["balanced_accuracy"].mean())
    about = {"backbone": backbone, "source": domain}
    return [about | {"method": method} | mean_with_interval("balanced_accuracy", v) for method, v in found.items()]


def run() -> pd.DataFrame:
    return pd.DataFrame([row for place in BACKBONES for domain in DOMAINS for row in _case(*place, domain)])
