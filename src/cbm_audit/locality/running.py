"""The hiding test, run on a model and a folder of images."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.data.regions import Regions
from cbm_audit.data.verdict import because
from cbm_audit.locality.areas import Change, HidingSettings
from cbm_audit.locality.check import Judges, Tested, judge_hiding
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.hiding import Finding
from cbm_audit.locality.maps import Scorer
from cbm_audit.locality.passes import run_passes
from cbm_audit.locality.patches import Patches
from cbm_audit.locality.probing import depends_on_batch, view_finder


def judges_in(images: ImageSet, case: Case) -> Judges:
    rows = case.samples.activations
    return Judges.of(case, images.rows_of(rows.ids, rows.origin), len(images.ids))


def run_hiding(
    case: Case,
    scorer: Scorer,
    images: ImageSet,
    regions: Regions | None,
    own: list[tuple[str, ...]],
    settings: HidingSettings,
    cache: Path | None,
    skipped: Collection[int] = (),
) -> Tested | None:
    """Test where each concept looks, or return None if no image can judge. `own` has each concept's regions."""
    judges = judges_in(images, case)
    patches = Patches.of(images, regions, own, judges.labels, view_finder(scorer.reader, images), settings)
    if not len(patches.rows):
        return None
    geometry, scored = patches.geometry, dict[Change, np.ndarray]()
    plain = [Change(area) for area in range(len(geometry.areas))]

    def after(change: Change) -> np.ndarray:
        if change not in scored:
            changes = plain if change in plain else [change]  # those are all needed, and then share the decoding
            values = scorer.scores(run_passes(scorer.reader, patches.passes(changes), cache))
            scored.update(geometry.by_change(changes, values))
        return scored[change]

    on_batch = np.flatnonzero(depends_on_batch(scorer, images, case.evidence.scores.values.std(axis=0))).tolist()
    untested = dict.fromkeys(skipped, Finding("not tested", (because("not_worth_hiding"),), "few_labels"))
    untested |= dict.fromkeys(on_batch, Finding("not tested", (because("depends_on_batch"),), "hiding_setup"))
    return replace(judge_hiding(case, own, judges, patches.rows, geometry, after, untested), patches=patches)
