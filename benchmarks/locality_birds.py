"""The birds' PCBM under the hiding test, before and after the repair that is learnt from 50 images' points."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result
from cbm_audit import AuditReport, audit, audit_images, extract, fit_model, repair_parts
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.storage.store import open_store

MARKED = 50
BACKBONES = {  # with the number of images to hide in
    "ResNet-18": ({"kind": "timm", "model": "resnet18.a1_in1k"}, 300),
    "DINOv2-small": ({"kind": "transformers", "model": "facebook/dinov2-small", "precision": "auto"}, 150),
}
_OUTCOMES = ("local", "unclear", "not local", "elsewhere", "not tested")
_BIRDS = Path("data/birds")


def _row(name: str, report: AuditReport, on_arrays: pd.Series | None = None) -> Result:
    """Over the concepts that have a part. Shares are undefined for those that weren't tested."""
    parts, by_area = report.concepts.dropna(subset="region"), report.summary["share_lost_by_area"]
    small = pd.DataFrame(by_area).drop(["the border", "the rest of the image"], errors="ignore")
    worst_far = small.max().reindex(parts["concept"]).to_numpy()
    return {
        "model": name,
        "part_concepts": len(parts),
        "auroc": parts["auroc"].mean(),
        "acc_head": report.summary["acc_head"],
        "share_lost": parts["share_lost"].mean(),
        "share_lost_swapped": parts["share_lost_swapped"].mean(),
        "share_lost_worst_far": np.nanmean(worst_far),
        "own_part_costs_most": (parts["share_lost"] > worst_far).sum(),
        **{outcome.replace(" ", "_"): (parts["locality"] == outcome).sum() for outcome in _OUTCOMES},
        "faithful_on_arrays": np.nan if on_arrays is None else (on_arrays[parts.index] == "faithful").sum(),
        "faithful": (parts["verdict"] == "faithful").sum(),
        **{cause: (parts["cause"] == cause).sum() for cause in ("reads_elsewhere", "hiding_setup")},
    }


def _hidden_passes(cache: Path) -> int:
    return sum(len(open_store(path).ids) for path in cache.glob("hidden-*.zarr"))


def _rows(backbone: dict[str, str], count: int, cache: Path) -> list[Result]:
    """Audit a PCBM from images, repair it, and audit the result."""
    labels, points = (pd.read_csv(_BIRDS / name) for name in ("labels.csv", "parts.csv"))
    for table in (labels, points):
        table["path"] = table["path"].str.removeprefix("images/")
    images, tables = _BIRDS / "images", {"truth": labels, "classes": labels, "split": labels}
    activations = extract(images, backbone, out=cache)
    pcbm = fit_model(activations, labels, method="pcbm", classes=labels, split=labels)
    train = labels["path"][labels["split"] == "train"].tolist()
    unmarked = set(train) - {train[row] for row in sample_by_id(train, MARKED, "points", 0)}
    given = tables | {"regions": points[~points["path"].isin(unmarked)], "cache": cache, "max_images": count}
    before = audit_images(images, pcbm, backbone=backbone, activations=activations, maps=0, **given)
    passes = _hidden_passes(cache)
    repaired = repair_parts(images, backbone, model=pcbm, **given)
    after = audit_images(images, repaired, backbone=backbone, maps=0, **given)
    on_arrays = audit(activations, model=pcbm, **tables).concepts["verdict"]
    return [
        _row("PCBM", before, on_arrays) | {"images": count, "passes": passes},
        _row("part-pooled", after) | {"images": count, "passes": _hidden_passes(cache) - passes},
    ]


def run() -> pd.DataFrame:
    rows = []
    for name, (backbone, count) in BACKBONES.items():
        with tempfile.TemporaryDirectory() as cache:
            rows += [{"backbone": name} | row for row in _rows(backbone, count, Path(cache))]
    return pd.DataFrame(rows)
