"""An audit's numbers under flat names, from the content of its report.json."""

import re
from collections.abc import Iterator
from typing import Any

from cbm_audit.report import wording
from cbm_audit.report.wording import Content

_OF_CONCEPTS = (
    *("auroc", "average_precision", "balanced_accuracy", "auroc_apart", "auroc_worst_site"),
    *("agreement", "reliance", "calibration_error", "share_lost"),
)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _flattened(name if key == "value" else f"{name}/{_plain(key)}", part)
    elif isinstance(value, int | float):
        yield name, float(value)


def _plain(name: str) -> str:
    """MLflow refuses most other characters in a name."""
    return re.sub(r"[^\w-]", "_", name)


def flat_metrics(content: Content) -> dict[str, float]:
    counts, rows = wording.counts(content), content["concepts"]
    named: dict[str, float] = {
        "n_concepts": sum(counts.values()),
        **{f"n_{_plain(verdict)}": n for verdict, n in counts.items()},
    }
    if areas := [row["auroc"] for row in rows if row.get("auroc") is not None]:
        named["mean_auroc"] = sum(areas) / len(areas)
    pairs = [pair for name, value in (named | content["summary"]).items() for pair in _flattened(name, value)]
    for measure in _OF_CONCEPTS:
        pairs += [pair for row in rows for pair in _flattened(f"{measure}/{_plain(row['concept'])}", row.get(measure))]
    metrics: dict[str, float] = {}
    for name, value in pairs:
        while name in metrics:  # two concepts may share a name
            name += "_"
        metrics[name] = value
    return metrics
