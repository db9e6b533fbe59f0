"""The repair that makes a concept look at its part: a probe on features that are pooled where the part is."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from cbm_audit.auditing.case import MODEL, Case
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.fitted import FittedRows
from cbm_audit.data.given import Activations
from cbm_audit.evidence.copies import with_copies_grouped
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.overlap import cross_validated_scores, fitted_rows
from cbm_audit.evidence.views import scores_of
from cbm_audit.locality.areas import MAX_IMAGES, POINT_RADIUS, HidingSettings
from cbm_audit.locality.check import with_hiding
from cbm_audit.locality.extraction import activations_of
from cbm_audit.locality.finders import MIN_PER_SIDE, find_parts, learnable_parts
from cbm_audit.locality.folder import open_folder
from cbm_audit.locality.maps import Scorer
from cbm_audit.locality.matching import own_regions
from cbm_audit.locality.passes import cache_folder
from cbm_audit.locality.readers import as_reader, backbone_of, with_layers
from cbm_audit.locality.running import run_hiding
from cbm_audit.locality.tables import Tables
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.importers import as_model
from cbm_audit.models.parts import PartPooling
from cbm_audit.remedies.refitter import Fix, Refitter, labels_to_fit
from cbm_audit.repairs.evaluation import losses
from cbm_audit.repairs.from_arrays import cautions
from cbm_audit.repairs.labels import Options, Plan, apply_plan, repair_concepts
from cbm_audit.solvers.classifiers import has_both_sides
from cbm_audit.solvers.linear import Linear


def repair_parts(
    images: str | os.PathLike[str],
    backbone: Any = None,
    *,
    truth: Any,
    regions: Any,
    region_of: Any = None,
    model: Any = None,
    classes: Any = None,
    split: Any = None,
    groups: Any = None,
    part_layer: str | None = None,
    best_remedies: bool = False,
    max_images: int = MAX_IMAGES,
    point_radius: float = POINT_RADIUS,
    cache: str | os.PathLike[str] | None = None,
    preprocess: Any = None,
    layer: str = "output",
    pooling: str | None = None,
    device: str = "auto",
    batch_size: int = 16,
    seed: int = 0,
    **reading: Any,
) -> ConceptModel:
    """Learn each concept that has a region again, from features that are pooled at that region (docs/where.md).

    Regions are needed for about 50 training images, and for none afterwards: the result finds the parts by itself.
    Other concepts keep the scores of `model`, or without one are learnt from the usual activations. `.evaluation` says
    what the repair costs in AUROC and class accuracy, on rows that it never saw. Its verdicts count the hiding test,
    so a pass needs regions for some of those rows too. `audit_images` takes the result.

    Args:
        part_layer: the feature map to pool. An earlier one is more local and less accurate. By default it is the last
            with 12 to 23 positions a side.
        best_remedies: also give the other concepts the remedies that an audit advises, as `repair` does.
        Others are as for `audit_images`.
    """
    if truth is None or regions is None:
        raise InputError("This repair needs truth and regions. Give both.")
    settings = HidingSettings(max_images, point_radius, seed)
    given = Tables.of({"truth": truth, "classes": classes, "split": split, "groups": groups} | reading)
    old, kept, folder = None if model is None else as_model(model), cache_folder(cache), open_folder(images)
    if old and old.parts:
        raise InputError(f"{old.origin}: is part-pooled already. Give the model that it was made from, or none.")
    places, outline = given.regions(folder, regions), given.outline(folder, "all to fit")
    labelled = has_both_sides(labels_to_fit(outline).labels, MIN_PER_SIDE)
    names = [name for name, is_labelled in zip(outline.concepts, labelled, strict=True) if is_labelled]
    own = own_regions([*names, *outline.concepts, *(old.concept_names if old else [])], places.names, region_of)
    wanted = sorted(set(filter(None, own[: len(names)])))
    marked, parts = learnable_parts(folder, places, outline.population.is_train, wanted, seed)

    backbone = backbone_of(old) if backbone is None else backbone
    any_reader = as_reader(
        backbone, "backbone", preprocess=preprocess, layer=layer, pooling=pooling, device=device, batch_size=batch_size
    )
    reader = with_layers(any_reader, "this repair")
    if old:
        Scorer.of(old, reader, folder)  # for its errors
    positions = reader.positions(part_layer or reader.layer_for_parts(folder.load(marked[0])))
    pooled = find_parts(positions, folder.select(marked), places, parts)
    features = activations_of(folder, reader.with_parts(pooled), kept)
    width = features.values.shape[1] - pooled.finders.size
    usual = replace(features, values=map_rows(lambda block: block[:, :width], features.values), space=reader.space)
    plain = with_copies_grouped(given.evidence(usual, model=old))
    notes = [*places.notes, *cautions(plain, Options())]
    if old and any(len(set(record.match(usual).entries)) < len(record.ids) for record in old.fitted):
        notes.append(
            f"{old.origin} was also fitted on images outside {folder.origin}. The result has no record of those, so "
            "don't audit it on them."
        )
    first = None
    if best_remedies or old is None or old.directions is None:
        first = repair_concepts(plain, seed, Options(best_remedies=best_remedies))
    own = own_regions(plain.concepts, places.names, region_of)
    part_of = np.array([parts.index(part) if part in parts else -1 for part in own])

    def tested(case: Case) -> Case:
        scorer = Scorer.of(case.get(MODEL), reader, folder)
        return with_hiding(case, run_hiding(case, scorer, folder, places, own, settings, kept))

    repaired = _at_parts(plain, first, features, part_of, pooled, seed, tested)

    assert repaired.evaluation is not None
    repaired.evaluation["region"] = [" + ".join(part) for part in own]
    if not any(name in places.shapes for name in compress(folder.ids, outline.population.is_test)):
        notes.append("No test image has regions, so no concept could be shown to look at its part. Give some.")
    left = repaired.evaluation["concept"][
        np.array(list(map(bool, own))) & ((part_of < 0) | ~repaired.evaluation["repaired"])
    ]
    if len(left):
        notes.append(
            f"Too few training images have labels or regions for {some(left)}, so those aren't pooled at a part."
        )
    for note in [*notes, *losses(repaired.evaluation)]:
        warnings.warn(note, stacklevel=2)
    return repaired


def _widened(model: ConceptModel, plain: Evidence, features: Activations, parts: PartPooling) -> Evidence:
    """Return the evidence with that model on the wider activations. Its record is written anew, in their terms."""
    samples = replace(plain.samples, activations=features)

    def wider(layer: Linear) -> Linear:
        return Linear(np.pad(layer.weights, ((0, 0), (0, samples.width - plain.samples.width))), layer.bias)

    for_concepts, for_head = fitted_rows(model, plain.samples)
    record, rows = FittedRows.of(features, for_concepts, for_head), for_concepts.any(axis=1) | for_head
    folds = np.zeros(rows.sum(), dtype=int)  # the scores of rows whose folds split a group are unknown already
    record = replace(record, scores=cross_validated_scores(model, plain.samples)[rows], folds=folds)
    model = replace(
        model,
        layers=(wider(model.layers[0]),),
        residual=model.residual and wider(model.residual),
        space=features.space,
        fitted=(record,),
        has_unrecorded_fit=not model.records_every_fit,
        repairs=(*model.repairs, "parts"),
        parts=parts,
    )
    wide = replace(plain, samples=samples, population=samples, model=model, surrogate=None)
    return replace(wide, scores=scores_of(model, wide))


def _at_parts(
    plain: Evidence,
    first: ConceptModel | None,
    features: Activations,
    part_of: np.ndarray,
    parts: PartPooling,
    seed: int,
    tested: Callable[[Case], Case],
) -> ConceptModel:
    """Fit each concept at its part, whose position `part_of` has, or -1. The others are those of `first`, if given."""
    start = first or plain.model
    assert start is not None
    wide, truth = _widened(start, plain, features, parts), labels_to_fit(plain)
    blocks = parts.blocks(wide.samples.width)
    refitter = replace(Refitter.of(wide, truth, seed), blocks=[blocks[part + 1] for part in part_of])
    concepts = np.flatnonzero((part_of >= 0) & has_both_sides(truth.labels, MIN_PER_SIDE)).tolist()
    before = Refitter.of(
        plain if plain.model else replace(plain, model=start, scores=scores_of(start, plain)), truth, seed
    )
    return apply_plan(refitter, Plan(dict.fromkeys(concepts, Fix()), before=before.before), VerdictRules(), tested)
