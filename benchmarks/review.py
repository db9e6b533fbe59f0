"""What a review costs, and how often it is wrong. Its answers are simulated from the datasets' true labels."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import planted
from benchmarks.harness import study_data
from cbm_audit import Review
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.review.progress import remaining_cost

SEEDS = range(5)
_CONCEPTS = 30  # a seed, drawn at random
_RARE, _RARE_ROWS = 0.02, 1200
_HARD_SHARE, _ON_HARD, _ON_EASY = 0.2, 0.4, 0.025  # 10% of all answers are then wrong
_FIRST_CONCEPTS = 3


class _UniformReview(Review):
    _TOP_SHARES = (1.0,)


@dataclass(frozen=True)
class Design:
    kind: type[Review]
    rounds: int  # of up to 24 judgements a concept
    slips: float = 0.0
    has_hard_images: bool = False
    seeds: range = SEEDS


DESIGNS = {
    "stratified": Design(Review, 4),
    "uniform": Design(_UniformReview, 4),
    "stratified, 10% wrong": Design(Review, 7, slips=0.1, seeds=SEEDS[:3]),
    "stratified, 10% wrong, on hard images": Design(Review, 7, has_hard_images=True, seeds=SEEDS[:3]),
}


def _models(study: str, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Test scores and truth of projections trained on true labels, and on two simulated labellers."""
    values, known = study_data(study, "resnet18")
    truth, train = known.concepts.to_numpy() == 1, (known.rows["split"] == "train").to_numpy()
    chosen = rng.permutation(truth.shape[1])[:_CONCEPTS]
    for name, confusion in (("true labels", 0), ("half confused", 0.5), ("mostly confused", 0.8)):
        other = truth[:, np.roll(np.arange(truth.shape[1]), rng.integers(1, truth.shape[1]))]
        labels = np.where(rng.random(truth.shape) < confusion, other, truth)[:, chosen]
        yield f"{study}, {name}", planted.fit(values[train], labels[train])(values[~train]), truth[~train][:, chosen]


def _error_chances(design: Design, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Hard images are those that the score under review also finds hardest: the worst case for a correction."""
    if not design.has_hard_images:
        return np.full(truth.shape, design.slips)
    is_hard = np.zeros(truth.shape, dtype=bool)
    for side, sign in ((truth, 1), (~truth, -1)):
        is_hard |= side & (rankdata(np.where(side, sign * scores, np.inf), axis=0) <= _HARD_SHARE * side.sum(axis=0))
    return np.where(is_hard, _ON_HARD, _ON_EASY)


def _answer(review: Review, truth: np.ndarray, chances: np.ndarray, rounds: int, rng: np.random.Generator) -> None:
    """Each answer errs anew, also to a question that is asked again."""
    for _ in range(rounds):
        if (questions := review.questions()).empty:
            return
        cells = questions["id"].astype(int), questions["concept"].str.removeprefix("concept_").astype(int)
        review.answer(questions.assign(present=truth[cells] ^ (rng.random(len(questions)) < chances[cells])))


def _reviewed(name: str, scores: np.ndarray, truth: np.ndarray, seed: int) -> pd.DataFrame:
    design = DESIGNS[name]
    with tempfile.TemporaryDirectory() as folder:
        review = design.kind(folder, scores=scores, seed=seed)
        _answer(review, truth, _error_chances(design, scores, truth), design.rounds, np.random.default_rng(seed))
        table = review.report().concepts
    rules, pairs = VerdictRules(), list(zip(truth.T, scores.T, strict=True))
    area, precision = (
        np.array([measure(*pair) for pair in pairs]) for measure in (roc_auc_score, average_precision_score)
    )
    is_good = (area >= rules.good_auroc) & (precision >= rules.good_average_precision)
    passed, refuted = table["verdict"] == "faithful", table["verdict"] == "unfaithful"
    settled = ~table["cause"].isin(["few_labels", "noisy_labels"])
    return pd.DataFrame(
        {
            "full_auroc": area,
            "settled": settled,
            "judgements": table["n_judgements"],
            "to_refute": table["n_judgements"].where(refuted, np.inf),
            "wrongly_passed": passed & ~is_good,
            "wrongly_failed": settled & ~passed & is_good,
            "auroc_covered": (table["auroc_low"] <= area) & (area <= table["auroc_high"]),
            "precision_covered": table["average_precision_low"].le(precision)
            & table["average_precision_high"].ge(precision),
            "passed_of_wrong": passed.astype(float).where(~is_good),
            "passed_of_good": passed.astype(float).where(is_good),
            "unfaithful_of_good": refuted.astype(float).where(is_good),
        }
    )


def _whole_review(scores: np.ndarray, truth: np.ndarray, seed: int) -> dict[str, float]:
    """Without a limit on rounds: its cost, and the page's estimate once three concepts have had their first pass."""
    no_errors, rng = np.zeros(truth.shape), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        _answer(Review(folder, scores=scores, seed=seed, top=_FIRST_CONCEPTS), truth, no_errors, 4, rng)
        review = Review(folder)
        progress = review._asking.progress()
        estimate = sum(found.answered for found in progress.values()) + remaining_cost(progress)
        _answer(review, truth, no_errors, 1000, rng)
        table = review.report().concepts
    return {
        "settled": (table["review_state"] == "settled").mean(),
        "judgements": table["n_judgements"].mean(),
        "estimate_over_total": estimate / table["n_judgements"].sum(),
        "concepts": len(table),
    }


def run() -> pd.DataFrame:
    real, rare, whole = [], [], []
    for seed in SEEDS:
        rng, designs = np.random.default_rng(seed), [name for name, design in DESIGNS.items() if seed in design.seeds]
        for name, scores, truth in (case for study in ("birds", "wbcatt") for case in _models(study, rng)):
            real += [_reviewed(design, scores, truth, seed).assign(design=design, model=name) for design in designs]
            if seed in SEEDS[:2]:
                whole.append({"model": name, "design": "stratified, to the end"} | _whole_review(scores, truth, seed))
        truth, scores = rng.random((_RARE_ROWS, _CONCEPTS)) < _RARE, rng.normal(size=(_RARE_ROWS, _CONCEPTS))
        name, designs = "useless, 2% prevalence (simulated)", [d for d in designs if not DESIGNS[d].has_hard_images]
        rare += [_reviewed(design, scores, truth, seed).assign(design=design, model=name) for design in designs]
    each = pd.concat(real)
    by_dataset = each.assign(model=each["model"].str.partition(",")[0] + ", all three")
    grouped = pd.concat([each, by_dataset, each.assign(model="all six"), *rare]).groupby(
        ["model", "design"], sort=False
    )
    found = grouped.mean().drop(columns="to_refute")
    median = grouped["to_refute"].median().replace(np.inf, np.nan)
    return pd.concat(
        [found.assign(median_to_refute=median, concepts=grouped.size()).reset_index(), pd.DataFrame(whole)]
    )
