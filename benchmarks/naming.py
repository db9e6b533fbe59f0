"""Naming units that were planted among 16,000 sparse ones on 50,000 rows, beside CLIP-dissect's soft-WPMI.

The labeller is simulated: a word's similarity to an image is 0.2 + 0.05 [present] + N(0, 0.025^2), plus its own offset.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp, softmax

from benchmarks.harness import Result, alone
from cbm_audit.naming.run import name_units

ROWS, UNITS, WORDS = 50_000, 16_000, 200
# How many concepts have each kind of unit. The last ten concepts have none.
KINDS = {"clean": 20, "noisy": 10, "part": 10, "double": 10}
CONCEPTS, PARTS, DEAD = 60, 4, 500
NAMES = np.array([f"word {number}" for number in range(WORDS)], dtype=object)
IS_TRAIN = np.arange(ROWS) < ROWS // 2


def _labels(rng: np.random.Generator) -> np.ndarray:
    """Prevalences are 1% to 30%. Each odd concept copies the one before it on half of the rows."""
    shares = np.repeat(np.exp(rng.uniform(np.log(0.01), np.log(0.3), WORDS // 2)), 2)
    labels = rng.random((ROWS, WORDS), dtype=np.float32) < shares
    labels[:, 1::2] = np.where(rng.random((ROWS, WORDS // 2)) < 0.5, labels[:, ::2], labels[:, 1::2])
    return labels


def _planted(labels: np.ndarray, rng: np.random.Generator) -> list[tuple[str, list[int], np.ndarray]]:
    """Each unit's kind, its right names, and the rows on which it fires."""

    def fires(present: np.ndarray, recall: float, precision: float) -> np.ndarray:
        alarms = recall * present.sum() * (1 / precision - 1) / (~present).sum()
        return np.flatnonzero(rng.random(ROWS) < np.where(present, recall, alarms))

    units = []
    for concept, kind in enumerate(np.repeat(list(KINDS), list(KINDS.values()))):
        present = labels[:, concept]
        if kind == "part":
            part = rng.integers(PARTS, size=ROWS)
            units += [(kind, [concept], fires(present & (part == number), 0.95, 0.95)) for number in range(PARTS)]
        elif kind == "double":
            other = concept - sum(KINDS.values()) + KINDS["double"]  # one that has a clean unit too
            units.append((kind, [concept, other], fires(present | labels[:, other], 0.95, 0.95)))
        else:
            quality = 0.95 if kind == "clean" else 0.5
            units.append((kind, [concept], fires(present, quality, quality)))
    return units


def _case() -> tuple[sparse.csc_array, np.ndarray, np.ndarray, pd.DataFrame]:
    """The codes, the true labels, the labeller's scores, and each unit's kind and right names."""
    rng = np.random.default_rng(0)
    labels = _labels(rng)
    units = _planted(labels, rng) + [("dead", [], np.empty(0, dtype=int))] * DEAD
    counts = np.exp(rng.uniform(np.log(10), np.log(1000), UNITS - len(units))).astype(int)
    units += [("noise", [], np.sort(rng.choice(ROWS, count, replace=False))) for count in counts]
    kinds, names, rows = zip(*(units[number] for number in rng.permutation(UNITS)), strict=True)
    ends = np.cumsum([0, *map(len, rows)])
    values = rng.gamma(2, size=ends[-1]).astype(np.float32)
    similarity = 0.2 + 0.05 * labels + rng.normal(0, 0.025, labels.shape) + rng.normal(0, 0.01, WORDS)
    planted = pd.DataFrame({"kind": kinds, "right": [set(NAMES[own]) for own in names]})
    codes = sparse.csc_array((values, np.concatenate(rows), ends), shape=(ROWS, UNITS))
    return codes, labels[:, :CONCEPTS].astype(np.float32), similarity.astype(np.float32), planted


def soft_wpmi(codes: sparse.csc_array, similarity: np.ndarray, top: int = 100, scale: float = 10) -> np.ndarray:
    """(U, V), from Oikarinen and Weng (2023), with their settings and lambda = 1.

        log p(t | u) = sum_i log(1 + p_i (p(t | x_i) - 1)),    soft-WPMI = log p(t | u) - log mean_u p(t | u),

    over the unit's top images x_i. p(t | x) = softmax(scale * similarity), and p_i falls evenly from 0.998 to 0.97.
    """
    given_image = softmax(scale * similarity.astype(float), axis=1)
    chances = np.linspace(0.998, 0.97, top, endpoint=False)[:, None]
    given_unit = np.empty((codes.shape[1], similarity.shape[1]))
    rng = np.random.default_rng(0)
    for unit in range(codes.shape[1]):
        own = slice(*codes.indptr[unit : unit + 2])
        rows = codes.indices[own][np.argsort(-codes.data[own])[:top]]
        ties = rng.integers(codes.shape[0], size=top - len(rows))  # it fires on too few, and the rest tie at zero
        given_unit[unit] = np.log(1 + chances * (given_image[np.append(rows, ties)] - 1)).sum(axis=0)
    return given_unit - logsumexp(given_unit, axis=0, b=1 / len(given_unit))


def _named(planted: pd.DataFrame, names: np.ndarray) -> Result:
    is_right = pd.Series([name in right for name, right in zip(names, planted["right"], strict=True)])
    is_planted, is_noise = planted["kind"].isin(KINDS), planted["kind"] == "noise"
    return {
        "planted": is_planted.sum(),
        "right_name": is_right[is_planted].mean(),
        **{f"right_{kind}": is_right[planted["kind"] == kind].mean() for kind in KINDS},
        "noise": is_noise.sum(),
        "noise_named": (names[is_noise] != "").sum(),
    }


def _ours(source: str) -> Result:
    codes, labels, similarity, planted = _case()
    table = pd.DataFrame(labels if source == "truth" else similarity).rename(columns=dict(enumerate(NAMES)))
    start = time.process_time()
    report = name_units(codes.tocsr(), split=np.where(IS_TRAIN, "train", "test"), **{source: table})
    named = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        report.save(folder)
        cost = {"cpu_seconds": named - start, "save_cpu_seconds": time.process_time() - named}
        cost["page_kb"] = round((Path(folder) / "report.html").stat().st_size / 1e3)
    units, kind = report.concepts, planted["kind"]
    passes = units["verdict"] == "faithful"
    result = _named(planted, units["concept"].to_numpy(object))
    result |= {f"{name}_passed": passes[kind == name].sum() for name in ("noise", "clean", "noisy", "part")}
    result["dead_found"] = units["dead"].sum()
    if source == "truth":
        carried_by, several = report.coverage["carried_by"], units["also_carries"].notna()
        first_part = KINDS["clean"] + KINDS["noisy"]
        is_split = carried_by.index.isin(range(first_part, first_part + KINDS["part"]))
        result |= {
            "splits_found": (carried_by[is_split] == "split").sum(),
            "false_splits": (carried_by[~is_split] == "split").sum(),
            "missing_found": (carried_by[sum(KINDS.values()) :] == "no unit").sum(),
            "doubles_found": several[kind == "double"].sum(),
            "false_doubles": several[kind != "double"].sum(),
        }
    return result | cost


def _theirs(source: str) -> Result:
    codes, labels, similarity, planted = _case()
    start = time.process_time()
    best = soft_wpmi(codes[IS_TRAIN], (labels if source == "truth" else similarity)[IS_TRAIN]).argmax(axis=1)
    return _named(planted, NAMES[best]) | {"cpu_seconds": time.process_time() - start}


def run() -> pd.DataFrame:
    return pd.DataFrame(
        {"method": method, "names_from": source} | alone(function, source)
        for method, function in (("name_units", _ours), ("soft-WPMI", _theirs))
        for source in ("truth", "surrogate")
    )
