"""The birds' PCBM under the hiding test, before and after the repair that is learnt from 50 images' points."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, study_path
from cbm_audit import AuditReport, audit, audit_images, fit_model, repair_parts
from cbm_audit.core.seeds import sample_by_id

BACKBONE, MARKED = "resnet18.a1_in1k", 50
_BIRDS = Path("data/birds")


def _row(name: str, report: AuditReport, on_arrays: pd.Series | None = None) -> Result:
    """Over the concepts that have a part. Shares are undefined for those that weren't tested."""
    parts, by_area = report.concepts.dropna(subset="region"), report.summary["share_lost_by_area"]
    worst_far = [max(by_area.get(concept, {}).values(), default=np.nan) for concept in parts["concept"]]
    return {
        "model": name,
        "part_concepts": len(parts),
        "auroc": parts["auroc"].mean(),
        "acc_head": report.summary["acc_head"],
        "share_lost": parts["share_lost"].mean(),
        "share_lost_worst_far": np.nanmean(worst_far),
        "own_part_costs_most": (parts["share_lost"] > worst_far).sum(),
        **{outcome.replace(" ", "_"): (parts["locality"] == outcome).sum() for outcome in ("local", "not tested")},
        "faithful_on_arrays": np.nan if on_arrays is None else (on_arrays[parts.index] == "faithful").sum(),
        "faithful": (parts["verdict"] == "faithful").sum(),
        "reads_elsewhere": (parts["cause"] == "reads_elsewhere").sum(),
    }


def reports() -> tuple[AuditReport, AuditReport, AuditReport]:
    """The PCBM on arrays and from images, and the repaired model from images."""
    labels, points = (pd.read_csv(_BIRDS / name) for name in ("labels.csv", "parts.csv"))
    for table in (labels, points):
        table["path"] = table["path"].str.removeprefix("images/")
    activations, images = study_path("birds", "activations/resnet18.task.zarr"), _BIRDS / "images"
    tables = {"classes": labels, "split": labels}
    pcbm = fit_model(activations, labels, method="pcbm", **tables)
    train = labels["path"][labels["split"] == "train"].tolist()
    marked = points[points["path"].isin([train[row] for row in sample_by_id(train, MARKED, "points", 0)])]
    with tempfile.TemporaryDirectory() as cache:
        region_of = {name: "beak" for name in labels if "bill" in name.split()}
        given = tables | {"truth": labels, "region_of": region_of, "cache": cache}
        repaired = repair_parts(images, BACKBONE, regions=marked, model=pcbm, **given)
        return (
            audit(activations, model=pcbm, truth=labels, **tables),
            audit_images(images, pcbm, backbone=BACKBONE, activations=activations, regions=points, **given),
            audit_images(images, repaired, backbone=BACKBONE, regions=points, maps=0, **given),
        )


def summary(on_arrays: AuditReport, before: AuditReport, after: AuditReport) -> pd.DataFrame:
    return pd.DataFrame([_row("PCBM", before, on_arrays.concepts["verdict"]), _row("part-pooled", after)])


def run() -> pd.DataFrame:
    return summary(*reports())
