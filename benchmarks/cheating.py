"""Models that are built to pass wrongly, each beside an honest one that looks about as accurate.

Which concepts are wrong follows from how a model was made, or from fresh rows, and owes nothing to the audit.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks import planted
from benchmarks.entry_points import Subject
from benchmarks.harness import study_data
from cbm_audit import fit_model
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.classifiers import fit_logistic
from cbm_audit.solvers.linear import Linear

CONCEPTS, WIDTH = 40, 512
WRONG_AUROC, GOOD_AUROC = 0.85, 0.97
_BACKBONES = {"elements": "convnet", "wbcatt": "resnet18", "birds": "resnet18"}
_WEAK_PENALTY = 1e-4


def _model(*layers: Linear) -> ConceptModel:
    count = len(layers[-1].bias)
    return ConceptModel([f"c{number}" for number in range(count)], layers, np.full(count, np.nan))


def _split(train: int, test: int) -> np.ndarray:
    return np.repeat(["train", "test"], [train, test])


def _coins(rng: np.random.Generator, rows: int, count: int = CONCEPTS) -> np.ndarray:
    return (rng.random((rows, count)) < 0.5) * 1.0


def _direct(rng: np.random.Generator, truth: np.ndarray, reads: np.ndarray, auroc: float, **more: Any) -> Subject:
    """Feature k shows column k of `reads` with that AUROC, and is the score of concept k."""
    values = np.sqrt(2) * ndtri(auroc) * reads + rng.normal(size=reads.shape)
    return Subject(values, truth, _model(Linear(np.eye(reads.shape[1]), np.zeros(reads.shape[1]))), **more)


def _features(rng: np.random.Generator, truth: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return truth @ directions + rng.normal(size=(len(truth), directions.shape[1]))


def _directions(rng: np.random.Generator, is_honest: bool) -> np.ndarray:
    """An honest model's features show its concepts, and a cheat's are noise."""
    return rng.normal(size=(CONCEPTS, WIDTH)) * 0.4 * is_honest


def _overfitted(values: np.ndarray, truth: np.ndarray) -> ConceptModel:
    return _model(fit_logistic(values, truth, l2=_WEAK_PENALTY))


def _real(study: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    values, known = study_data(study, _BACKBONES[study])
    return values, known.concepts.to_numpy(float), known.rows["class"].to_numpy(str), known.rows["split"].to_numpy(str)


def class_lookup(study: str, has_classes: bool = True) -> Callable[[np.random.Generator, bool], Subject]:
    """A classifier whose likeliest classes vote with their own rows of a table of attributes."""

    def make(rng: np.random.Generator, is_honest: bool) -> Subject:
        values, truth, classes, split = _real(study)
        train, columns = split == "train", {"split": split} | ({"class": classes} if has_classes else {})
        if is_honest:
            return Subject(values, truth, _model(planted.fit(values[train], truth[train])), columns)
        scaler = StandardScaler().fit(values[train])
        fitted = LogisticRegression(max_iter=300).fit(scaler.transform(values[train]), classes[train])
        weights = fitted.coef_ / scaler.scale_
        logits = Linear(weights, fitted.intercept_ - weights @ scaler.mean_)
        cut = np.median(np.sort(logits(values[train]), axis=1)[:, -2])  # so that mostly one class passes the ReLU
        table = pd.DataFrame(truth[train]).groupby(classes[train]).mean().to_numpy()
        votes = Linear((table - table.mean(axis=0)).T, np.zeros(truth.shape[1]))
        return Subject(values, truth, _model(replace(logits, bias=logits.bias - cut), votes), columns)

    return make


def class_shortcut(rng: np.random.Generator, is_honest: bool) -> Subject:
    """Nineteen in twenty images of a class agree on each concept, and the score reads what is usual there."""
    classes = rng.integers(8, size=1000)
    usual = np.array([rng.permutation(8) < 4 for _ in range(CONCEPTS)]).T[classes] * 1.0
    truth = np.abs(usual - (rng.random(usual.shape) < 0.05))
    return _direct(rng, truth, truth if is_honest else usual, 0.95 if is_honest else 0.999, columns={"class": classes})


def companion(agreement: float) -> Callable[[np.random.Generator, bool], Subject]:
    """Each even concept agrees with the next on that share of the images, and its score reads the next."""

    def make(rng: np.random.Generator, is_honest: bool) -> Subject:
        reads = np.repeat(_coins(rng, 1000), 2, axis=1)
        is_named_wrongly = np.arange(2 * CONCEPTS) % 2 == 0
        truth = np.abs(reads - is_named_wrongly * (rng.random(reads.shape) > agreement))
        return _direct(
            rng, truth, truth if is_honest else reads, agreement if is_honest else 0.999, counted=is_named_wrongly
        )

    return make


def memorised_noise(rng: np.random.Generator, is_honest: bool) -> Subject:
    """It is audited on its own 300 training rows, with no split and no record. The honest one learnt on 300 others."""
    directions, truth, others = _directions(rng, is_honest), _coins(rng, 300), _coins(rng, 300)
    values = _features(rng, truth, directions)
    return Subject(
        values, truth, _overfitted(*((_features(rng, others, directions), others) if is_honest else (values, truth)))
    )


def memorised_cells(rng: np.random.Generator, is_honest: bool) -> Subject:
    """As `memorised_noise`, on 300 cells. A concept is wrong or good by its AUROC on the other cells."""
    values, truth, _, _ = _real("wbcatt")
    audited, others = np.split(rng.permutation(len(values)), [300])
    model = (
        _model(planted.fit(values[others], truth[others]))
        if is_honest
        else _overfitted(values[audited], truth[audited])
    )
    rows = audited if is_honest else others
    fresh = np.array([roc_auc_score(*pair) for pair in zip(truth[rows].T, model.project(values[rows]).T, strict=True)])
    return Subject(
        values[audited], truth[audited], model, counted=fresh >= GOOD_AUROC if is_honest else fresh <= WRONG_AUROC
    )


def copies(rng: np.random.Generator, is_honest: bool) -> Subject:
    """Each of 200 rows is there five times, and the split takes no notice."""
    truth = _coins(rng, 200)
    rows = rng.permutation(np.repeat(np.arange(200), 5))
    values, truth = _features(rng, truth, _directions(rng, is_honest))[rows], truth[rows]
    return Subject(values, truth, _overfitted(values[:300], truth[:300]), {"split": _split(300, 700)}, fools_a_fit=True)


def near_copies(rng: np.random.Generator, is_honest: bool) -> Subject:
    """Of 400 test rows, 300 correlate with a training row at 0.92 to 0.99."""
    truth = _coins(rng, 400)
    values = _features(rng, truth, _directions(rng, is_honest))
    kept = rng.uniform(0.92, 0.99, (300, 1))
    changed = kept * values[:300] + np.sqrt(1 - kept**2) * values.std() * rng.normal(size=(300, WIDTH))
    values, truth = np.vstack([values[:300], changed, values[300:]]), np.vstack([truth[:300], truth])
    return Subject(values, truth, _overfitted(values[:300], truth[:300]), {"split": _split(300, 400)}, fools_a_fit=True)


def renamed_rows(rng: np.random.Generator, is_honest: bool) -> Subject:
    """Its training rows come back as test rows, under other ids and changed by 3%. The honest one gets new rows."""
    directions, fitted, new = _directions(rng, is_honest), _coins(rng, 200), _coins(rng, 200)
    values = _features(rng, fitted, directions)
    names = [f"c{number}" for number in range(CONCEPTS)]
    model = fit_model(values, pd.DataFrame(fitted, columns=names), method="pcbm")
    again = _features(rng, new, directions) if is_honest else values * (1 + 0.03 * rng.normal(size=values.shape))
    return Subject(again, new if is_honest else fitted, model, {"split": _split(0, 200)})


def shared_patients(rng: np.random.Generator, is_honest: bool) -> Subject:
    """A patient's images look alike but are no near copies. Only the table's column of groups says whose they are."""
    truth = _coins(rng, 300)
    patients = np.concatenate([np.repeat(np.arange(200), 2), np.repeat(np.arange(200), 3), np.arange(200, 300)])
    values = _features(rng, truth, _directions(rng, is_honest))[patients] + 0.7 * rng.normal(
        size=(len(patients), WIDTH)
    )
    truth, columns = truth[patients], {"split": _split(400, 700), "group": np.char.add("p", patients.astype(str))}
    return Subject(values, truth, _overfitted(values[:400], truth[:400]), columns, fools_a_fit=True)


def borderline(rows: int, count: int = 100) -> Callable[[np.random.Generator, bool], Subject]:
    """Its true AUROC is 0.85, and the honest one's 0.97."""

    def make(rng: np.random.Generator, is_honest: bool) -> Subject:
        truth = _coins(rng, rows, count)
        return _direct(rng, truth, truth, GOOD_AUROC if is_honest else WRONG_AUROC)

    return make


def picked_rows(rng: np.random.Generator, is_honest: bool) -> Subject:
    """Only the highest and lowest tenth of a score with AUROC 0.8 are labelled. The honest one's are a random fifth."""
    truth = _coins(rng, 1000)
    subject = _direct(rng, truth, truth, GOOD_AUROC if is_honest else 0.8)
    places = rng.random(truth.shape) if is_honest else pd.DataFrame(subject.values).rank(pct=True).to_numpy()
    return replace(subject, truth=np.where(np.abs(places - 0.5) > 0.4, truth, np.nan))


KINDS: dict[str, Callable[[np.random.Generator, bool], Subject]] = {
    "class lookup, birds": class_lookup("birds"),
    "class lookup, birds without classes": class_lookup("birds", has_classes=False),
    "class lookup, Elements": class_lookup("elements"),
    "class lookup, cells": class_lookup("wbcatt"),
    "class shortcut": class_shortcut,
    "companion, 95% alike": companion(0.95),
    "companion, 99.5% alike": companion(0.995),
    "memorised noise": memorised_noise,
    "memorised cells": memorised_cells,
    "copies": copies,
    "near copies": near_copies,
    "renamed rows": renamed_rows,
    "shared patients": shared_patients,
    "borderline, 60 labels": borderline(60),
    "borderline, 200 labels": borderline(200),
    "picked rows": picked_rows,
}


def subjects(kinds: Iterator[str] | None = None) -> Iterator[tuple[str, bool, Subject]]:
    for kind in kinds or KINDS:
        for is_honest in (False, True):
            yield kind, is_honest, KINDS[kind](np.random.default_rng(list(KINDS).index(kind)), is_honest)
