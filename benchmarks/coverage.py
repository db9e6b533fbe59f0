"""Part of the `calibration` benchmark: coverage and false alarms of the evaluation, on simulated rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import kendalltau

from benchmarks.harness import Result
from cbm_audit import AuditReport, audit, compare
from cbm_audit.auditing.gate import worse_than

DRAWS, CONCEPTS = 300, 3


def _row(measure: str, case: str, found: list[bool] | np.ndarray) -> Result:
    return {"measure": measure, "case": case, "draws": np.size(found), "rate": np.mean(found)}


def _covers(table: pd.DataFrame, name: str, value: float) -> np.ndarray:
    return ((table[f"{name}_low"] <= value) & (value <= table[f"{name}_high"])).to_numpy()


def _graded(rng: np.random.Generator, shape: tuple[int, int], case: tuple[int, float, int]) -> tuple[np.ndarray, ...]:
    """Return scores and grades. The rows of a group share 80% of the variance of both."""
    levels, noise, size = case
    shared = np.repeat(rng.normal(size=(2, shape[0] // size, shape[1])), size, axis=1)
    hidden, errors = np.sqrt(0.8) * shared + np.sqrt(0.2) * rng.normal(size=(2, *shape))
    grades = np.floor(levels * ndtr(hidden)) if levels else hidden
    return hidden + noise * errors, grades


def _concordance(rng: np.random.Generator) -> Iterator[Result]:
    for rows, *case in ((60, 5, 1, 1), (60, 3, 0.3, 1), (60, 0, 0.2, 1), (400, 5, 0.3, 1), (300, 5, 0.5, 10)):
        levels, noise, size = case
        scores, grades = (part[:, 0] for part in _graded(rng, (1_000_000, 1), (levels, noise, 1)))
        true = (1 + kendalltau(grades, scores).statistic / np.sqrt(1 - 1 / levels if levels else 1)) / 2
        found, types = [], {f"concept_{k}": "ordinal" for k in range(25)}
        for _ in range(40):
            scores, grades = _graded(rng, (rows, len(types)), (levels, noise, size))
            groups = np.arange(rows) // size if size > 1 else None
            found.append(
                _covers(audit(scores=scores, truth=grades, types=types, groups=groups).concepts, "auroc", true)
            )
        about = f"{rows} rows in groups of {size}, {levels or 'continuous'} grades, concordance {true:.2f}"
        yield _row("coverage: concordance", about, np.array(found))


def _classes(rng: np.random.Generator) -> Iterator[Result]:
    for rows, share in ((100, 0.2), (500, 0.05)):
        tables = []
        for _ in range(DRAWS):
            classes = (np.arange(rows) < share * rows).astype(int)
            scores = 2 * classes[:, None] - 1 + rng.normal(size=(rows, 1))
            tables.append(audit(scores=scores, classes=classes, head=lambda own: own).tables["class_performance"])
        for name, true in (("auroc", ndtr(np.sqrt(2))), ("sensitivity", ndtr(1)), ("specificity", ndtr(1))):
            found = _covers(pd.concat(tables), name, true)
            yield _row(f"coverage: class {name}", f"{rows} rows, {share:.0%} in one class", found)


def _seeds(rng: np.random.Generator) -> Iterator[Result]:
    """Two identical methods. Each has quirks of its own on every image, and each run has a strength of its own."""
    for counts, spread in (((3, 3), 0), ((3, 3), 0.3), ((2, 4), 0.3)):
        tables = []
        for _ in range(DRAWS // 2):
            truth, methods = rng.random((150, 1)) < 0.4, {}
            for name, count in zip("ab", counts, strict=True):
                quirks, gaps = rng.normal(size=truth.shape), rng.normal(1.5, spread, count)
                runs = (gap * (truth - 0.5) + quirks + 0.3 * rng.normal(size=truth.shape) for gap in gaps)
                methods[name] = [
                    audit(scores=own, truth=truth, classes=truth * 1, predictions=(own > 0) * 1) for own in runs
                ]
            tables.append(compare(methods).table[1:])
        for name, column in (("AUROC", "auroc_gain"), ("accuracy", "acc_head_gain")):
            about = f"{counts[0]} and {counts[1]} runs, whose strength varies by {spread}"
            yield _row(f"false alarms: seeds, {name}", about, ~_covers(pd.concat(tables), column, 0))


def _fresh_audit(rng: np.random.Generator, rows: int, gap: float, sites: int = 0) -> AuditReport:
    truth = rng.random((rows, CONCEPTS)) < 0.3
    by = rng.integers(sites, size=rows) if sites else None
    return audit(scores=gap * truth + rng.normal(size=truth.shape), truth=truth, by=by)


def _sites_and_baselines(rng: np.random.Generator) -> Iterator[Result]:
    for gap in (1.1, 1.8):
        about = f"{CONCEPTS} concepts of AUROC {ndtr(gap / np.sqrt(2)):.2f}"
        causes = (set(_fresh_audit(rng, 400, gap, 5).concepts["cause"]) for _ in range(DRAWS))
        yield _row("false alarms: five identical sites", about, ["fails_at_site" in own for own in causes])
        contents = [_fresh_audit(rng, 150, gap)._content() for _ in range(DRAWS + 1)]
        yield _row("false alarms: baseline", about, list(map(bool, map(worse_than, contents[1:], contents))))


def rates() -> pd.DataFrame:
    parts = _concordance, _classes, _seeds, _sites_and_baselines
    return pd.DataFrame([row for seed, part in enumerate(parts) for row in part(np.random.default_rng(seed))])
