"""The loop that a user runs: fit, audit, carry out the printed next step, and audit again on fresh rows.

Only public calls are used. docs/repair.md explains the table.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import cbm_audit
from benchmarks.harness import study_data
from benchmarks.planted import auroc_within

SEEDS = range(5)
# The rules were chosen on the first two, though with the totals of the third known.
DATASETS = {"elements": "convnet", "wbcatt": "resnet18", "birds": "resnet18"}
LABELS, FLIPS = (100, 350, None), (0.0, 0.2)
_AUDITED, _FRESH, _CONCEPTS = 400, 600, 20
_USEFUL = 0.05


@dataclass(frozen=True)
class _World:
    """The last rows are fresh: no call sees them but the final audit."""

    values: np.ndarray
    truth: pd.DataFrame
    labels: pd.DataFrame  # the truth, with some flipped
    labeller: pd.DataFrame  # simulated: it gives the next concept's label a third of the time
    classes: np.ndarray | None

    @classmethod
    def of(cls, study: str, flips: float, seed: int) -> "_World":
        values, known = study_data(study, DATASETS[study])
        rng, truth = np.random.default_rng(seed), known.concepts
        rows, common = rng.permutation(len(values)), truth.columns[truth.mean().between(0.08, 0.92)]
        truth = truth.iloc[rows][rng.permutation(common)[:_CONCEPTS]].reset_index(drop=True)
        labels = truth.where(rng.random(truth.shape) >= flips, 1 - truth)
        labeller = truth.where(rng.random(truth.shape) >= 1 / 3, np.roll(truth, 1, axis=1))
        # Only the cells' classes leave their concepts room to vary.
        return cls(
            values[rows],
            truth,
            labels,
            labeller,
            known.rows["class"].to_numpy(str)[rows] if study == "wbcatt" else None,
        )

    def inputs(self, count: int | None) -> dict[str, Any]:
        """The first rows test, and `count` of the others have labels to train on."""
        rows = np.arange(len(self.values) - _FRESH)
        labelled = self.labels[: len(rows)].copy()
        labelled.iloc[_AUDITED + (count or len(rows)) :] = np.nan
        return {
            "activations": self.values[rows],
            "truth": labelled,
            "split": np.where(rows < _AUDITED, "test", "train"),
        }

    def fresh_scores(self, model: Any) -> pd.DataFrame:
        return pd.DataFrame(model.concept_scores(self.values[-_FRESH:]), columns=model.concept_names)

    def audited_anew(self, model: Any) -> pd.DataFrame:
        """On the fresh rows' clean labels. The thresholds of these models are all 0."""
        truth = self.truth[-_FRESH:].reset_index(drop=True)
        return cbm_audit.audit(scores=self.fresh_scores(model), truth=truth, thresholds=0).concepts.set_index("concept")

    def aurocs(self, scores: pd.DataFrame, *, noisy: bool = False) -> pd.Series:
        truth = (self.labels if noisy else self.truth)[-_FRESH:]
        return pd.Series({name: roc_auc_score(truth[name], scores[name]) for name in scores}).reindex(truth.columns)

    def aurocs_of(self, model: Any) -> pd.Series:
        return self.aurocs(self.fresh_scores(model))

    def within(self, model: Any, concept: str, rival: str) -> float:
        strata = self.classes if rival == "class" else self.truth[rival].to_numpy()
        scores = model.concept_scores(self.values[-_FRESH:])[:, model.concept_names.index(concept)]
        return auroc_within(self.truth[concept].to_numpy()[-_FRESH:] == 1, scores, strata[-_FRESH:])


def _logistic(world: _World, given: dict[str, Any]) -> float:
    """The better, on the fresh rows, of scikit-learn's default penalty and a hundred times as much."""
    train = (given["split"] == "train") & given["truth"].notna().all(axis=1).to_numpy()
    scaler, found = StandardScaler().fit(given["activations"][train]), []
    values, fresh = scaler.transform(given["activations"][train]), scaler.transform(world.values[-_FRESH:])
    for c in (1, 0.01):
        fits = {name: LogisticRegression(C=c).fit(values, labels) for name, labels in given["truth"][train].items()}
        found.append(world.aurocs(pd.DataFrame({n: f.decision_function(fresh) for n, f in fits.items()})))
    return max(areas.mean() for areas in found)


def _followed(world: _World, given: dict[str, Any], model: Any, before: pd.DataFrame) -> pd.DataFrame:
    """The audit's table, with what the one printed repair gained on the fresh rows."""
    names = given | {"model": model, "classes": None if world.classes is None else world.classes[:-_FRESH]}
    table = cbm_audit.audit(**names).concepts.set_index("concept")
    table = table.assign(fresh_gain=np.nan, shown_gain=np.nan, fresh_verdict=before["verdict"])
    if (offered := table[table["remedy"] != ""]).empty:
        return table
    (call,) = {step.split("`")[1] for step in offered["next_step"]}
    repaired = eval(call, {"cbm_audit": cbm_audit, **names})
    after = world.audited_anew(repaired)
    for concept, measure, rival in offered[["remedy_measure", "rival"]].itertuples():
        if measure == "auroc_apart":
            gain = world.within(repaired, concept, rival) - world.within(model, concept, rival)
        else:
            gain = after.at[concept, measure] - before.at[concept, measure]
        table.at[concept, "fresh_gain"] = gain
    shown = repaired.evaluation.set_index("concept")["remedy_gain"]
    return table.assign(fresh_verdict=after["verdict"], shown_gain=shown)


def _setting(world: _World, count: int | None, ceiling: pd.Series, of_labeller: float) -> pd.DataFrame:
    given = world.inputs(count)
    model = cbm_audit.fit_model(given["activations"], given["truth"], method="pcbm", split=given["split"])
    before, repaired = world.audited_anew(model), cbm_audit.repair(**given, model=model)
    after, alone = world.aurocs_of(repaired), world.aurocs_of(cbm_audit.repair(**given))
    with_labeller = world.aurocs_of(cbm_audit.repair(**given, model=model, surrogate=world.labeller[:-_FRESH]))
    table = _followed(world, given, model, before)
    is_offered, falls_short = table["remedy"] != "", table["verdict"] != "faithful"
    return pd.DataFrame(
        {
            "offered": is_offered,
            # A gain that is undefined on the fresh rows counts as no help.
            "helped": (table["fresh_gain"] > 0).astype(float).where(is_offered),
            "promised_gain": table["remedy_gain"].where(is_offered),
            "shown_gain": table["shown_gain"].where(is_offered),
            "fresh_gain": table["fresh_gain"].fillna(0).where(is_offered),
            "passed": before["verdict"] == "faithful",
            "passes": table["fresh_verdict"] == "faithful",
            "pass_lost": (before["verdict"] == "faithful") & (table["fresh_verdict"] != "faithful"),
            "passes_fell": (table["fresh_verdict"] == "faithful").sum() < (before["verdict"] == "faithful").sum(),
            "offered_if_useful": is_offered.astype(float).where(falls_short & (after - before["auroc"] >= _USEFUL)),
            "backbone_blamed": (table["cause"] == "backbone").astype(float).where(ceiling - before["auroc"] >= _USEFUL),
            "model": before["auroc"],
            "labels_alone": alone,
            "logistic": _logistic(world, given),
            "repair": after,
            "labeller": of_labeller,
            "repair_with_labeller": with_labeller,
            "evaluation": repaired.evaluation.set_index("concept")["auroc_after"],
            "evaluation_on_fresh": world.aurocs(world.fresh_scores(repaired), noisy=True),
        }
    )


def cases(study: str, seeds: range = SEEDS) -> pd.DataFrame:
    tables = []
    for flips, seed in product(FLIPS, seeds):
        world = _World.of(study, flips, seed)
        everything = world.inputs(None)
        fit = partial(cbm_audit.fit_model, everything["activations"], method="probe", split=everything["split"])
        ceiling, of_labeller = (
            world.aurocs_of(fit(labels)) for labels in (everything["truth"], world.labeller[:-_FRESH])
        )
        for count in LABELS:
            found = _setting(world, count, ceiling, of_labeller.mean())
            tables.append(found.assign(dataset=study, labels=str(count or "all"), flipped=f"{flips:.0%}"))
    return pd.concat(tables)


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    grouped = table.groupby(["dataset", "labels", "flipped"], sort=False)
    counts = grouped[["helped", "offered_if_useful", "backbone_blamed"]].count().add_prefix("n_")
    return pd.concat([grouped.size().rename("concepts"), grouped.mean(), counts], axis=1).reset_index()


def run() -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):
        return summarise(pd.concat([cases(study) for study in DATASETS]))
