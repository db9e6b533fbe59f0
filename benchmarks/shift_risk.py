"""How well each label-free measure of shift follows what a concept really loses on the target."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.harness import Result, mean_with_interval, study_data
from cbm_audit import audit
from cbm_audit.data.given import Activations
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.concept_vectors import concept_vector, stack
from cbm_audit.study.experiments.shift import shift_by_concept

SEEDS, EXAMPLES, C = 5, 100, 0.1  # as in the default study
CONVNETS = (("elements", "convnet"), ("elements_labellers", "convnet_seed1"), ("elements_labellers", "convnet_seed2"))
MEASURES = ("shift_risk", "divergence", "paper_divergence")
LOSSES = ("auroc", "balanced_accuracy")


@dataclass(frozen=True)
class _Set:
    values: np.ndarray
    truth: pd.DataFrame

    def __getitem__(self, rows: np.ndarray) -> "_Set":
        return _Set(self.values[rows], self.truth.iloc[rows].reset_index(drop=True))

    def evidence(self, name: str) -> Evidence:
        return Evidence.of(
            Samples.of(name, Activations(self.values)),
            list(self.truth),
            truth=LabelSample.of_table(self.truth.to_numpy()),
        )


Case = tuple[str, _Set, _Set, _Set]  # the shift's name; rows to fit on, other auxiliary rows, and the target


def _train_and_test(study: str, backbone: str, dataset: str) -> tuple[_Set, _Set]:
    values, known = study_data(study, backbone, dataset)
    whole, is_train = _Set(values, known.concepts), (known.rows["split"] == "train").to_numpy()
    return whole[np.flatnonzero(is_train)], whole[np.flatnonzero(~is_train)]


def _elements(study: str, backbone: str) -> Iterator[Case]:
    target = _train_and_test(study, backbone, "task")[1]
    for domain in ("near_all", "near_some", "ood"):
        yield domain, *_train_and_test(study, backbone, domain), target


def _planted(rng: np.random.Generator) -> Iterator[Case]:
    """WBCAtt's test rows, changed in ways that harm the concepts and in ways that don't."""
    train, test = _train_and_test("wbcatt", "resnet18", "task")
    auxiliary, fitted = (train[rows] for rows in np.split(rng.permutation(len(train.values)), [700]))
    values, mean, spread = test.values, train.values.mean(axis=0), train.values.std(axis=0)
    noise = spread * rng.standard_normal(values.shape, np.float32)
    changed = {
        "none": values,
        "noise": values + noise,
        "strong noise": values + 3 * noise,
        "half the features lost": np.where(rng.random(len(mean)) < 0.5, mean, values),
        "blended with another image": (values + rng.permutation(values)) / 2,
        "one offset for all": values + 3 * noise[0],
    }
    for name, target in changed.items():
        yield name, fitted, auxiliary, _Set(target, test.truth)
    is_kept = (test.truth.iloc[:, 0] == 1) | (rng.random(len(values)) < 0.2)
    yield "other prevalences", fitted, auxiliary, test[np.flatnonzero(is_kept)]


def _pcbm(fitted: _Set, rng: np.random.Generator) -> ConceptModel:
    vectors = []
    for column in fitted.truth.to_numpy().T:
        sides = [rng.permutation(np.flatnonzero(column == value)) for value in (1, 0)]
        count = min(EXAMPLES, *map(len, sides))
        vectors.append(concept_vector(fitted.values[sides[0][:count]], fitted.values[sides[1][:count]], C))
    return ConceptModel(list(fitted.truth), (stack(vectors),), np.zeros(len(vectors)))


def _measured(case: Case, seed: int) -> pd.DataFrame:
    """A row a concept. The target's labels only measure the loss, and sample Algorithm 1's negatives."""
    name, fitted, auxiliary, target = case
    model = _pcbm(fitted, np.random.default_rng(seed))
    given = {"auxiliary": auxiliary.values, "auxiliary_labels": auxiliary.truth}
    found = audit(target.values, truth=target.truth, model=model, seed=seed, **given).concepts
    paper = shift_by_concept(
        fitted.evidence("source"),
        target.evidence("target"),
        model.concept_names,
        examples=EXAMPLES,
        c=C,
        negatives="target",
        target_sample="natural",
        seed=seed,
    )
    losses = {loss: found[f"{loss}_auxiliary"] - found[loss] for loss in LOSSES}
    return found[["shift_risk", "divergence"]].assign(paper_divergence=paper["divergence"], shift=name, **losses)


def _correlations(table: pd.DataFrame, measure: str, loss: str) -> Result:
    """Over all concepts and shifts, and among the concepts of one shift, which is what an audit ranks."""

    def correlation(rows: pd.DataFrame, method: str) -> float:
        return rows[measure].corr(rows[loss], method) if rows[[measure, loss]].nunique().min() > 1 else np.nan

    within = [correlation(rows, "spearman") for _, rows in table.groupby("shift")]
    pooled = {method: correlation(table, method) for method in ("pearson", "spearman")}
    return pooled | {"spearman_within_shift": np.nanmean(within)}


def _summary(data: str, tables: list[pd.DataFrame]) -> Iterator[Result]:
    for loss in LOSSES:
        for measure in MEASURES:
            by_seed = pd.DataFrame([_correlations(table, measure, loss) for table in tables])
            row = {"data": data, "loss": loss, "measure": measure, "pairs": len(tables[0])}
            row["mean_loss"] = pd.concat(tables)[loss].mean()
            for name, values in by_seed.items():
                row |= mean_with_interval(str(name), values)
            yield row


def run() -> pd.DataFrame:
    families = {f"Elements, {place[1]}": [list(_elements(*place))] * SEEDS for place in CONVNETS}
    families["WBCAtt, planted"] = [list(_planted(np.random.default_rng(seed))) for seed in range(SEEDS)]
    rows: list[Result] = []
    for data, by_seed in families.items():
        tables = [
            pd.concat([_measured(c, seed) for c in cases], ignore_index=True) for seed, cases in enumerate(by_seed)
        ]
        rows += _summary(data, tables)
    return pd.DataFrame(rows)
