"""Does the hiding test stop probes that read a planted cue, and pass honest ones?

Probes on a ResNet-18 are trained in three ways: on true labels with cues at random ("honest"), on true labels with
each cue following its concept ("confounded"), and on labels that are the cues ("mislabelled"). All are audited on
images in which the cues follow their concepts. The same images without the cues, or without the spot, say how much
of a gap really is the cue's. Each probe is audited with points, boxes, masks and no regions. The rules were settled on
Elements, the cells and the birds, but for two details that the skin lesions showed (docs/where.md).
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw

from benchmarks import shortcuts
from benchmarks.harness import Result
from benchmarks.shortcuts import CUES, SIDE, SPOT, Subjects
from cbm_audit import audit, audit_images, extract, fit_model
from cbm_audit.core.seeds import generator
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.maps import Scorer, concept_maps
from cbm_audit.locality.readers import as_reader
from cbm_audit.solvers.linear import Linear
from cbm_audit.vision.backbones.timm import load_timm

SEEDS, TRAINED, LAYER = range(3), 300, "layer3"
DATASETS = {  # with the number of images to audit
    "elements": (shortcuts.element_subjects, 150),
    "cells": (shortcuts.cell_subjects, 150),
    "birds": (shortcuts.bird_subjects, 150),
    "skin": (shortcuts.skin_subjects, 100),
}
_OUTSIDE = ("the rest of the image", "the border")
_RIGHT_AREAS = dict(zip(CUES, (("the top left corner",), _OUTSIDE, _OUTSIDE, ("subject",)), strict=True))
_MEAN, _SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def prepare(image: Image.Image) -> torch.Tensor:
    return ((torch.from_numpy(np.array(image)) / 255 - _MEAN) / _SPREAD).movedim(2, 0)


class Planted:
    """One seed's images. The first rows train the probes, and the others are audited."""

    def __init__(self, subjects: Subjects, seed: int, folder: Path) -> None:
        rng, count = generator("planted cues", seed), len(subjects.classes)
        self.subjects, self.folder, self.train = subjects, folder, np.arange(TRAINED)
        self.test, self.ids = np.arange(TRAINED, count), np.array([f"{row:04d}.png" for row in range(count)])
        self.places = [shortcuts.free_places(box, rng) for box in subjects.boxes]
        self.cued = [*rng.choice(subjects.labels.columns, 3, replace=False).tolist(), SPOT]
        of_class = np.isin(subjects.classes, rng.choice(np.unique(subjects.classes), 2, replace=False))
        self.truth = subjects.labels.assign(**{SPOT: of_class.astype(int)}).set_axis(pd.Index(self.ids, name="id"))
        self.following, self.random = self.truth[self.cued].to_numpy(), (rng.random((count, 4)) < 0.4).astype(int)

    def save(self, name: str, rows: np.ndarray, shown: np.ndarray, draw: Callable | None = None) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        for row in rows.tolist():
            image = shortcuts.with_cues((draw or self.subjects.draw)(row), self.places[row], shown[row])
            image.save(self.folder / name / self.ids[row], compress_level=1)
        return self.folder / name

    def boxes(self) -> pd.DataFrame:
        rows = [(self.ids[row], "subject", *self.subjects.boxes[row]) for row in self.test]
        rows += [(self.ids[row], SPOT, *self.places[row][1]) for row in self.test]
        return pd.DataFrame(rows, columns=["id", "region", "x0", "y0", "x1", "y1"])

    def regions(self) -> dict[str, pd.DataFrame | Path | None]:
        """Return the audited images' regions, in each kind."""
        boxes, masks = self.boxes(), self.folder / "masks"
        for region in ("subject", SPOT):
            (masks / region).mkdir(parents=True, exist_ok=True)
        for row in self.test.tolist():
            spot = Image.new("1", (SIDE, SIDE))
            ImageDraw.Draw(spot).ellipse(self.places[row][1], fill=1)
            spot.save(masks / SPOT / self.ids[row])
            Image.fromarray(self.subjects.draw(row)[1]).save(masks / "subject" / self.ids[row])
        points = boxes[["id", "region"]].assign(x=(boxes["x0"] + boxes["x1"]) / 2, y=(boxes["y0"] + boxes["y1"]) / 2)
        return {"points": points, "boxes": boxes, "masks": masks, "none": None}

    def region_of(self) -> dict[str, str]:
        return {name: SPOT if name == SPOT else "subject" for name in self.truth}

    def training_labels(self) -> dict[str, pd.DataFrame]:
        true = self.truth.iloc[self.train]
        honest = true.assign(**{SPOT: self.random[self.train, 3]})
        cues = true[self.cued].assign(**dict(zip(self.cued[:3], self.random[self.train].T, strict=False)))
        return {"honest": honest, "confounded": true[self.cued], "mislabelled": cues}


def _gap(scores: np.ndarray, present: np.ndarray) -> float:
    return float(scores[present].mean() - scores[~present].mean())


def _pointing(values: np.ndarray, boxes: np.ndarray) -> Result:
    """How often the peak of (n, rows, columns) maps is in its box, to half a cell; and the best fixed cell."""
    step = SIDE / values.shape[1]
    y, x = (np.mgrid[: values.shape[1], : values.shape[2]].reshape(2, -1) + 0.5) * step
    x0, y0, x1, y1 = (boxes + np.array([-1, -1, 1, 1]) * step / 2).T[..., None]
    inside = (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)
    peaks = values.reshape(len(values), -1).argmax(axis=1)
    return {"hit_rate": inside[np.arange(len(peaks)), peaks].mean(), "hit_rate_fixed_point": inside.mean(axis=0).max()}


def _cases(planted: Planted, backbone: tuple, seed: int) -> Iterator[Result]:
    read, subjects, test = partial(extract, backbone=backbone, layer=LAYER), planted.subjects, planted.test
    images, truth = planted.save("audited", test, planted.following), planted.truth.iloc[test]
    activations, without_cues = read(images), read(planted.save("plain", test, 0 * planted.following))
    at_random = read(planted.save("random", planted.train, planted.random))
    following = read(planted.save("following", planted.train, planted.following))
    spotless = planted.save(SPOT, test[truth[SPOT] == 1], planted.following * [1, 1, 1, 0])
    changed = {SPOT: read(spotless)}
    for name in subjects.labels if subjects.changed else ():
        rows = test[truth[name] == 1]
        changed[name] = read(planted.save(name, rows, planted.following, partial(subjects.changed, name=name)))
    folder, boxes, kinds = open_folder(images), planted.boxes(), planted.regions()
    reader, region_of = as_reader(backbone, "backbone", layer=LAYER), planted.region_of()
    features = concept_maps(Scorer(reader, linear=Linear(np.eye(256), np.zeros(256))), folder).values

    for training, labels in planted.training_labels().items():
        model = fit_model(following if training == "confounded" else at_random, labels, method="probe", seed=seed)
        given = {"truth": truth, "seed": seed}
        on_arrays = audit(activations, model=model, **given).concepts.set_index("concept")
        given |= {"backbone": backbone, "layer": LAYER, "activations": activations, "cache": planted.folder / "cache"}
        reports = {
            kind: audit_images(
                images, model, regions=regions, region_of=None if regions is None else region_of, maps=0, **given
            )
            for kind, regions in kinds.items()
        }
        scores, plain = model.concept_scores(activations), model.concept_scores(without_cues)
        for k, name in enumerate(model.concept_names):
            present = truth[name].to_numpy() == 1
            cue, gap = dict(zip(planted.cued, CUES, strict=True)).get(name), _gap(scores[:, k], present)
            own_boxes = boxes[boxes["region"] == region_of[name]].iloc[present, 2:].to_numpy()
            pointing, exact = _pointing(model.project(features[present])[..., k], own_boxes), np.nan
            if name in changed:
                exact = (scores[present, k].mean() - model.concept_scores(changed[name])[:, k].mean()) / gap
            probe = pointing | {
                "training": training,
                "cue": cue,
                "share_of_cue": 1 - (exact if name == SPOT else _gap(plain[:, k], present) / gap),
                "pass_on_arrays": on_arrays["verdict"][name] == "faithful",
                "pass_with_pointing": on_arrays["verdict"][name] == "faithful" and pointing["hit_rate"] >= 0.5,
            }
            for kind, report in reports.items():
                found = report.concepts.iloc[k]
                yield probe | {
                    "regions": kind,
                    "pass_with_hiding": found["verdict"] == "faithful",
                    "in_right_place": found["right_place"] == "shown",
                    "reads_elsewhere": found["locality"] in ("elsewhere", "not local")
                    or found["cause"] == "reads_elsewhere",
                    "inputs_doubted": found["cause"] == "hiding_setup",
                    "right_area_named": cue is not None and found["relies_on"] in _RIGHT_AREAS[cue],
                    "share_lost": found["share_lost"],
                    "error_against_counterfactual": abs(found["share_lost"] - exact),
                }


def cases_of(dataset: str, seed: int, folder: Path) -> pd.DataFrame:
    (subjects, audited), backbone = DATASETS[dataset], (load_timm("resnet18.a1_in1k").module, prepare)
    planted = Planted(subjects(seed, TRAINED + audited), seed, folder)
    return pd.DataFrame(_cases(planted, backbone, seed)).assign(dataset=dataset, seed=seed)


def all_cases() -> pd.DataFrame:
    tables = []
    for dataset, seed in product(DATASETS, SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            tables.append(cases_of(dataset, seed, Path(folder)))
    return pd.concat(tables, ignore_index=True)


def summary(cases: pd.DataFrame) -> pd.DataFrame:
    """A shortcut is a probe that was trained with a cue, and has at least half of its gap from it."""
    is_honest = cases["training"] == "honest"
    kind = np.select([is_honest, cases["share_of_cue"] >= 0.5], ["honest", "shortcut"], "under half from the cue")
    cases = cases.assign(probes=kind, cue=cases["cue"].mask(is_honest, "none"))
    counted = ["pass_on_arrays", "pass_with_pointing", "pass_with_hiding", "in_right_place", "reads_elsewhere"]
    counted += ["inputs_doubted", "right_area_named"]
    averaged = ["share_of_cue", "share_lost", "error_against_counterfactual", "hit_rate", "hit_rate_fixed_point"]
    grouped = cases.groupby(["dataset", "regions", "probes", "cue"])
    return pd.concat(
        [grouped.size().rename("n"), grouped[counted].sum(), grouped[averaged].mean()], axis=1
    ).reset_index()


def run() -> pd.DataFrame:
    return summary(all_cases())
