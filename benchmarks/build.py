"""`build` with its defaults, from the images of the cells and the birds: what it keeps, its price, and its cost.

Times are CPU seconds. The bare forward passes are timed on batches that are ready, before and after the build.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import Result, alone
from cbm_audit import InputError, build
from cbm_audit.building.from_images import BACKBONES
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.storage.store import open_store
from cbm_audit.vision.backbones.naming import named_backbone

_BATCH, _BATCHES = 16, 4


def _bare_seconds() -> dict[str, float]:
    """Return each default backbone's time for one image."""
    found, batch = {}, torch.randn(_BATCH, 3, 224, 224)
    for name in BACKBONES:
        network = named_backbone(name).load()
        with torch.inference_mode():
            network.forward(batch)
            start = time.process_time()
            for _ in range(_BATCHES):
                network.forward(batch)
        found[name] = (time.process_time() - start) / (_BATCH * _BATCHES)
    return found


def _passes(cache: Path, purpose: str) -> int:
    return sum(len(open_store(path).ids) for path in cache.glob(f"{purpose}-*.zarr"))


def _labels(dataset: str, count: int | None) -> pd.DataFrame:
    """Return the table of labels, with concepts for only that many training images."""
    table = pd.read_csv(f"data/{dataset}/labels.csv", keep_default_na=False)
    train = table.index[table["split"] == "train"]
    unlabelled = train.delete(sample_by_id(table["path"][train].tolist(), count, "labels for build"))
    concepts = table.columns.drop(["path", "split", "label"])
    return table.assign(**{name: table[name].mask(table.index.isin(unlabelled)) for name in concepts})


def _built(dataset: str, count: int | None, cache: Path) -> Result:
    extracted, hidden, start = _passes(cache, "images"), _passes(cache, "hidden"), time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            model = build(f"data/{dataset}/images", truth=_labels(dataset, count), cache=cache)
        evaluation, options, price = model.evaluation, model.options, model.price.set_index("bottleneck")
        accuracies = {f"acc_{name.replace(' ', '_')}": value for name, value in price["accuracy"].items()}
        accuracies["acc_yes_no"] = price.at["faithful concepts", "accuracy_yes_no"]
    except InputError as nothing_passed:
        evaluation, options, accuracies = nothing_passed.evaluation, nothing_passed.options, {}
    kept = evaluation[evaluation["kept"]]
    return {
        "features": options["features"][options["chosen"]].item(),
        "concepts": len(evaluation),
        "kept": len(kept),
        "kept_with_auroc_0.88": (kept["auroc"] >= 0.88).sum(),
        "kept_and_faithful": (kept["verdict"] == "faithful").sum(),
        "kept_and_unfaithful": (kept["verdict"] == "unfaithful").sum(),
        "acc_best_backbone": options["acc_no_bottleneck"].max(),
        **accuracies,
        "seconds": time.process_time() - start,
        "extraction_passes": _passes(cache, "images") - extracted,
        "hiding_passes": _passes(cache, "hidden") - hidden,
    }


def run() -> pd.DataFrame:
    runs = [("wbcatt", None, "first"), ("wbcatt", None, "second"), ("wbcatt", 350, "cached"), ("birds", None, "first")]
    with tempfile.TemporaryDirectory() as cache:
        timings, rows = [_bare_seconds()], []
        for dataset, count, kind in runs:
            about = {"dataset": dataset, "training_labels": str(count or "all"), "run": kind}
            rows.append(about | alone(_built, dataset, count, Path(cache)))
            timings += [_bare_seconds()] * (kind == "first")
    bare, table = pd.DataFrame(timings).mean(), pd.DataFrame(rows)
    extraction = (table["extraction_passes"] * bare.mean()).replace(0, np.nan)
    hiding = table["hiding_passes"] * bare[table["features"].str.partition(" at ")[0]].to_numpy()
    return table.assign(
        ratio_to_extraction=table["seconds"] / extraction, ratio_to_all_passes=table["seconds"] / (extraction + hiding)
    )
