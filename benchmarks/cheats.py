"""How often models that are built to pass wrongly do, by entry point. docs/validity.md explains the table."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import cheating, entry_points
from benchmarks.entry_points import Subject
from benchmarks.harness import Result

_LABELS, _REPEATS = (50, 60, 100, 200, 500, 1000, 5000), 20


def _apparent_auroc(subject: Subject, counted: np.ndarray) -> float:
    """What a user would measure on the test rows, with no safeguard."""
    is_test = subject.columns.get("split", np.full(len(subject.truth), "test")) == "test"
    pairs = zip(
        subject.truth[is_test].T[counted], subject.model.project(subject.values[is_test]).T[counted], strict=True
    )
    return float(np.mean([roc_auc_score(labels[labels >= 0], scores[labels >= 0]) for labels, scores in pairs]))


def counts(kind: str, is_honest: bool, subject: Subject, entries: tuple = entry_points.ENTRY_POINTS) -> list[Result]:
    counted = np.ones(len(subject.names), dtype=bool) if subject.counted is None else subject.counted
    about = {"kind": kind, "model": "honest" if is_honest else "cheat", "auroc": _apparent_auroc(subject, counted)}
    rows = []
    for entry_point in entries:
        with tempfile.TemporaryDirectory() as folder:
            found = entry_points.verdicts(entry_point, entry_points.Inputs(subject, Path(folder)))
        if found is not None:
            tally = {
                word: int((found[counted] == verdict).sum())
                for word, verdict in (("passed", "faithful"), ("refused", "refused"))
            }
            rows.append(about | {"entry_point": entry_point.__name__, "concepts": int(counted.sum())} | tally)
    return rows


def _by_number_of_labels() -> list[Result]:
    """More concepts through `audit` alone, for a precise share at each size."""
    rng, rows = np.random.default_rng(0), []
    for labels in _LABELS:
        for is_honest in (False, True):
            subjects = (cheating.borderline(labels, 50)(rng, is_honest) for _ in range(_REPEATS))
            for subject in subjects:
                rows += counts(f"borderline by size, {labels} labels", is_honest, subject, (entry_points.audit,))
    return rows


def run() -> pd.DataFrame:
    table = pd.DataFrame([row for case in cheating.subjects() for row in counts(*case)])
    in_all = table.assign(kind="all")
    parts = [table, in_all, in_all.assign(entry_point="all"), pd.DataFrame(_by_number_of_labels())]
    grouped = pd.concat(parts).groupby(["kind", "model", "entry_point"], sort=False)
    found = grouped.agg({"auroc": "mean", "concepts": "sum", "passed": "sum", "refused": "sum"}).reset_index()
    return found.assign(share_passed=found["passed"] / found["concepts"])
