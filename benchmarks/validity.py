"""Whether verdicts pass good concepts and stop wrong ones, on planted models. docs/validity.md explains the table."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from scipy.special import expit

from benchmarks import planted
from benchmarks.harness import study_data
from benchmarks.planted import Planted, World
from cbm_audit import audit
from cbm_audit.models.concept_model import ConceptModel

SEEDS = range(5)
# The rules were settled on the first two. The third had no part in that.
DATASETS = {"elements": "convnet", "wbcatt": "resnet18", "birds": "resnet18"}
FAMILIES: dict[str, tuple[Callable[[World], Planted], str]] = {  # with the cause that was planted
    "honest": (planted.honest, ""),
    "honest, not separable": (planted.honest_but_confounded, "inseparable"),
    "class-only": (planted.class_only, "reads_class"),
    "companion": (planted.companion, "reads_concept"),
    "too broad": (planted.too_broad, "too_broad"),
    "too narrow": (planted.too_narrow, "projection"),
    "inverted": (planted.inverted, "inverted"),
    "shifted": (planted.shifted, "shift"),
    "blind backbone": (planted.blind_backbone, "backbone"),
}
_GOOD_AUROC = 0.9
_FEW_ISSUES = 0.05
_SAME = 0.9  # a correlation


def _issue_share(present: np.ndarray, logits: np.ndarray) -> float:
    """The share of true labels that cleanlab flags, given the model's probabilities."""
    probabilities = np.column_stack([expit(-logits), expit(logits)])
    return float(find_label_issues(present.astype(int), probabilities, n_jobs=1).mean())


def _is_also_true(world: World, case: Planted, concept: int, cause: str, rival: str | None) -> bool:
    """What a wrong score detects may also be, all but exactly, a set of classes or a concept in the table."""
    if case.reads is None:
        return False
    read = pd.Series(case.reads[:, concept], dtype=float)
    if cause == "reads_class":
        return read.corr(read.groupby(world.classes).transform("mean")) >= _SAME
    if cause == "reads_concept" and rival:
        return abs(read.corr(pd.Series(case.truth[:, int(rival.split()[1])], dtype=float))) >= _SAME
    return False


def judged(world: World, case: Planted, seed: int) -> pd.DataFrame:
    """The audit's rows for the counted concepts. The models have no thresholds, so only their ranking can fail."""
    rows, names = world.audited, [f"concept {number}" for number in range(case.truth.shape[1])]
    model = ConceptModel(names, (case.layer,), np.full(len(names), np.nan))
    auxiliary, auxiliary_labels = case.auxiliary or (None, None)
    report = audit(
        case.values[rows],
        model=model,
        truth=case.truth[rows],
        classes=world.classes[rows],
        split=["test"] * len(rows),
        auxiliary=auxiliary,
        auxiliary_labels=auxiliary_labels,
        seed=seed,
    )
    logits, counted = case.layer(case.values[rows]), np.flatnonzero(case.counted)
    shares = [_issue_share(case.truth[rows, concept], logits[:, concept]) for concept in counted]
    table = report.concepts.iloc[counted]
    also_true = [_is_also_true(world, case, *row) for row in table[["cause", "rival"]].itertuples()]
    return table.assign(issue_share=shares, also_true=also_true)


def cases(study: str) -> pd.DataFrame:
    values, known = study_data(study, DATASETS[study])
    truth, classes = known.concepts.to_numpy() == 1, known.rows["class"].to_numpy(str)
    tables = []
    for seed in SEEDS:
        world = World.of(values, truth, classes, seed)
        for family, (plant, cause) in FAMILIES.items():
            if (case := plant(world)).counted.any():
                tables.append(judged(world, case, seed).assign(dataset=study, family=family, planted_cause=cause))
    return pd.concat(tables)


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    as_planted, is_wrong = table["cause"] == table["planted_cause"], ~table["family"].str.startswith("honest")
    is_right, is_named = (
        as_planted | table["also_true"],
        ~table["cause"].isin(["", "undetermined", "few_labels", "inseparable"]),
    )
    measures = table.assign(
        passed=table["verdict"] == "faithful",
        unfaithful=table["verdict"] == "unfaithful",
        cause_right=is_right.astype(float).where(is_wrong),
        named_cause_right=is_right.astype(float).where(is_wrong & is_named),
        undetermined=(table["cause"] == "undetermined").astype(float).where(is_wrong),
        few_labels=(table["cause"] == "few_labels").astype(float).where(is_wrong),
        inseparable=table["cause"] == "inseparable",
        cause_as_planted=as_planted.astype(float).where(is_wrong),
        passed_by_auroc_alone=table["auroc"] >= _GOOD_AUROC,
        passed_by_cleanlab=table["issue_share"] <= _FEW_ISSUES,
        wrong_cause=table["cause"].where(is_named & ~is_right),
    ).groupby(["dataset", "family"], sort=False)
    shares = [
        "passed",
        "unfaithful",
        "cause_right",
        "named_cause_right",
        "undetermined",
        "few_labels",
        "inseparable",
        "cause_as_planted",
    ]
    shares += ["passed_by_auroc_alone", "issue_share", "passed_by_cleanlab"]
    commonest = measures["wrong_cause"].agg(lambda causes: causes.mode().get(0))
    found = measures[shares].mean().assign(commonest_wrong_cause=commonest)
    return pd.concat([measures.size().rename("concepts"), found], axis=1).reset_index()


def run() -> pd.DataFrame:
    table = pd.concat([cases(study) for study in DATASETS])
    wrong = table[~table["family"].str.startswith("honest")].assign(dataset="all", family="all wrong")
    return summarise(pd.concat([table, table.assign(dataset="all"), wrong], ignore_index=True))
