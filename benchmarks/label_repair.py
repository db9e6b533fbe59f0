"""Label repair on WBCAtt: mean test AUROC over the attribute values with a prevalence between 0.1 and 0.9."""

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import mean_with_interval, study_data, study_path
from cbm_audit import repair
from cbm_audit.stats.agreement import auroc
from cbm_audit.storage.store import open_store

SEEDS, BUDGETS = range(5), (50, 100, 200, 400)


def _ridge(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The baseline is scikit-learn's, with a penalty for each concept by leave-one-out."""
    rows, scaler = ~np.isnan(labels).any(axis=1), StandardScaler().fit(train)
    model = RidgeCV(np.geomspace(1, 1e6, 13), alpha_per_target=True).fit(
        scaler.transform(train[rows]).astype(float), labels[rows]
    )
    return model.predict(scaler.transform(test))


def _labellers(truth: pd.DataFrame, classes: pd.Series, rng: np.random.Generator) -> dict[str, np.ndarray]:
    values, store = truth.to_numpy(), open_store(study_path("wbcatt", "scores/smolvlm.zarr"))
    real = pd.DataFrame(store.read(), store.ids, store.details["concepts"]).reindex(
        index=truth.index, columns=truth.columns
    )
    return {
        "confounded (simulated)": np.where(rng.random(values.shape) < 0.5, np.roll(values, 7, axis=1), values),
        "class majority (simulated)": (truth.groupby(classes).transform("mean") >= 0.5).to_numpy(float),
        "coin flip (simulated)": (rng.random(values.shape) < 0.5).astype(float),
        "SmolVLM": real.to_numpy(),
    }


def run() -> pd.DataFrame:
    values, known = study_data("wbcatt", "resnet18")
    concepts = known.concepts.loc[:, known.concepts.mean().between(0.1, 0.9)]
    is_train = (known.rows["split"] == "train").to_numpy()
    train, test, truth = values[is_train], values[~is_train], concepts[is_train].to_numpy()

    def score(predictions: np.ndarray) -> float:
        return float(auroc(predictions, concepts[~is_train].to_numpy()).mean())

    ceiling, rows = score(_ridge(train, truth, test)), []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        rank = rng.permutation(len(train))[:, None]
        few = {budget: np.where(rank < budget, truth, np.nan) for budget in BUDGETS}
        true_only = {budget: score(_ridge(train, labels, test)) for budget, labels in few.items()}
        for name, labels in _labellers(concepts[is_train], known.rows["class"][is_train], rng).items():
            alone = score(_ridge(train, labels, test))
            for budget in BUDGETS:
                repaired = score(repair(train, labels, few[budget], seed=seed).concept_scores(test))
                rows.append(
                    {
                        "labeller": name,
                        "budget": budget,
                        "surrogate_only": alone,
                        "true_only": true_only[budget],
                        "repaired": repaired,
                    }
                )
    summary = []
    for (name, budget), runs in pd.DataFrame(rows).groupby(["labeller", "budget"], sort=False):
        means = runs[["surrogate_only", "true_only", "repaired"]].mean()
        better = runs[means[:2].idxmax()]
        summary.append(
            {"labeller": name, "budget": budget, **means, "all_true": ceiling}
            | mean_with_interval("over_the_better", runs["repaired"] - better)
            | mean_with_interval(
                "gap_closed", (runs["repaired"] - runs["surrogate_only"]) / (ceiling - runs["surrogate_only"])
            )
        )
    return pd.DataFrame(summary)
