"""What a review costs, and how often it is wrong. Its answers are simulated from the datasets' true labels."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import planted
from benchmarks.harness import study_data
from cbm_audit import Review
from cbm_audit.core.verdict_rules import VerdictRules

SEEDS = range(5)
_ROUNDS = 4  # 96 judgements
_CONCEPTS = 30  # a seed, drawn at random
_RARE, _RARE_ROWS = 0.02, 1200


class _UniformReview(Review):
    _TOP_SHARES = (1.0,)


DESIGNS = {"stratified": (Review, 0.0), "uniform": (_UniformReview, 0.0), "stratified, 10% wrong": (Review, 0.1)}


def _models(study: str, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Test scores and truth of projections trained on true labels, and on two simulated labellers."""
    values, known = study_data(study, "resnet18")
    truth, train = known.concepts.to_numpy() == 1, (known.rows["split"] == "train").to_numpy()
    chosen = rng.permutation(truth.shape[1])[:_CONCEPTS]
    for name, confusion in (("true labels", 0), ("half confused", 0.5), ("mostly confused", 0.8)):
        other = truth[:, np.roll(np.arange(truth.shape[1]), rng.integers(1, truth.shape[1]))]
        labels = np.where(rng.random(truth.shape) < confusion, other, truth)[:, chosen]
        yield f"{study}, {name}", planted.fit(values[train], labels[train])(values[~train]), truth[~train][:, chosen]


def _reviewed(design: str, scores: np.ndarray, truth: np.ndarray, seed: int) -> pd.DataFrame:
    kind, wrong = DESIGNS[design]
    answers = truth ^ (np.random.default_rng(seed).random(truth.shape) < wrong)
    with tempfile.TemporaryDirectory() as folder:
        review = kind(folder, scores=scores, seed=seed)
        for _ in range(_ROUNDS):
            questions = review.questions()
            columns = questions["concept"].str.removeprefix("concept_").astype(int)
            review.answer(questions.assign(present=answers[questions["id"].astype(int), columns]))
        table = review.report().concepts
    rules, pairs = VerdictRules(), list(zip(truth.T, scores.T, strict=True))
    area, precision = (
        np.array([measure(*pair) for pair in pairs]) for measure in (roc_auc_score, average_precision_score)
    )
    is_good = (area >= rules.good_auroc) & (precision >= rules.good_average_precision)
    passed, settled = table["verdict"] == "faithful", table["cause"] != "few_labels"
    return pd.DataFrame(
        {
            "full_auroc": area,
            "settled": settled,
            "judgements": table["n_truth"],
            "to_refute": table["n_truth"].where(table["verdict"] == "unfaithful", np.inf),
            "wrongly_passed": passed & ~is_good,
            "wrongly_failed": settled & ~passed & is_good,
            "auroc_covered": (table["auroc_low"] <= area) & (area <= table["auroc_high"]),
            "precision_covered": table["average_precision_low"].le(precision)
            & table["average_precision_high"].ge(precision),
        }
    )


def run() -> pd.DataFrame:
    real, rare = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        for name, scores, truth in (case for study in ("birds", "wbcatt") for case in _models(study, rng)):
            real += [_reviewed(design, scores, truth, seed).assign(design=design, model=name) for design in DESIGNS]
        truth, scores = rng.random((_RARE_ROWS, _CONCEPTS)) < _RARE, rng.normal(size=(_RARE_ROWS, _CONCEPTS))
        name = "useless, 2% prevalence (simulated)"
        rare += [_reviewed(design, scores, truth, seed).assign(design=design, model=name) for design in DESIGNS]
    table = pd.concat([*real, pd.concat(real).assign(model="all six"), *rare])
    grouped = table.groupby(["model", "design"], sort=False)
    found = grouped.mean().drop(columns="to_refute")
    median = grouped["to_refute"].median().replace(np.inf, np.nan)
    return found.assign(median_to_refute=median, concepts=grouped.size()).reset_index()
