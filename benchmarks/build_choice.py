"""Does choosing among many features flatter `build`? Simulated activations, with and without any signal."""

import contextlib
import io
import warnings

import numpy as np
import pandas as pd

from benchmarks.harness import Result
from cbm_audit import InputError, build
from cbm_audit.core.seeds import generator

SEEDS, CANDIDATES, CONCEPTS, WIDTH, FRESH = range(40), 12, 10, 40, 5000
# The rows, and the distance between present and absent. At 2, every concept is near the bar in every candidate.
SETTINGS = {"noise, few rows": (100, 0.0), "noise": (600, 0.0), "borderline": (1200, 2.0)}


def _trial(rows: int, distance: float, seed: int) -> Result:
    """Without a split, so `build` sets its own rows aside. Where nothing passes, keep="all" gives the accuracy."""
    rng, count = generator("choice", rows, seed), rows + FRESH
    truth = rng.random((count, CONCEPTS)) < 0.5
    classes = np.where(rng.random(count) < 0.2, rng.integers(0, 4, count), truth[:, :3].sum(axis=1))
    signal = distance * np.pad(truth, ((0, 0), (0, WIDTH - CONCEPTS)))
    features = {str(number): rng.normal(size=(count, WIDTH)) + signal for number in range(CANDIDATES)}
    known = {name: values[:rows] for name, values in features.items()}
    given = {"truth": truth[:rows], "classes": classes[:rows], "seed": seed}
    try:
        model, bottleneck = build(known, **given), "faithful concepts"
    except InputError:
        model, bottleneck = build(known, keep="all", **given), "all concepts"
    reported = model.price.set_index("bottleneck").loc[bottleneck]
    fresh = (model.logits(features[model.features][rows:]).argmax(axis=1) == classes[rows:]).mean()
    return {
        "keeps_any": bottleneck == "faithful concepts",
        "reported_accuracy": reported["accuracy"],
        "fresh_accuracy": fresh,
        "absolute_difference": abs(reported["accuracy"] - fresh),
        "interval_covers": reported["accuracy_low"] <= fresh <= reported["accuracy_high"],
    }


def run() -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        trials = [{"data": name} | _trial(*setting, seed) for name, setting in SETTINGS.items() for seed in SEEDS]
    return pd.DataFrame(trials).groupby("data", sort=False).mean().assign(seeds=len(SEEDS)).reset_index()
