"""Which maps a report and an explanation show."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import known_mean
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.locality import page
from cbm_audit.locality.check import Judges, Tested
from cbm_audit.locality.folder import ImageSet, open_files
from cbm_audit.locality.maps import Scorer, concept_maps
from cbm_audit.locality.readers import as_reader
from cbm_audit.report.section import Section

_IMAGES_EACH = 2
_EXPLAINED = 6
_URGENCY = {"unfaithful": 0, "at risk": 1, "faithful": 2, "not measurable": 3}


def _most_urgent(table: pd.DataFrame, count: int) -> list[int]:
    keys = pd.DataFrame({"other cause": table["cause"] != "reads_elsewhere", "verdict": table["verdict"].map(_URGENCY)})
    if "relies_on" in table:
        keys.insert(0, "rests nowhere else", table["relies_on"].isna())
    return keys.sort_values(list(keys), kind="stable").index[:count].tolist()


def report_maps(
    table: pd.DataFrame,
    count: int,
    scorer: Scorer,
    images: ImageSet,
    judges: Judges,
    tested: Tested | None,
    cache: Path | None,
) -> Section:
    """For the `count` concepts that most need a look, the images with the concept that score highest."""
    patches = tested.patches if tested else None
    pool = patches.rows if patches else np.flatnonzero(~np.isnan(judges.scores).all(axis=1))
    best, has_regions = {}, patches.hides_regions if patches else np.ones(len(pool))
    for concept in _most_urgent(table[~np.isnan(judges.scores).all(axis=0)], count):
        order = np.lexsort((judges.scores[pool, concept], has_regions, judges.labels[pool, concept] == 1))
        best[concept] = order[::-1][:_IMAGES_EACH].tolist()
    mapped = sorted({image for shown in best.values() for image in shown})
    maps, pictures = concept_maps(scorer, images.select(pool[mapped].tolist()), cache), []
    for concept, shown in best.items():
        areas = [patches.marked(image, patches.own[concept]) if patches else None for image in shown]
        usual, places = float(known_mean(judges.scores[:, concept])), [mapped.index(image) for image in shown]
        pictures.append((table["concept"][concept], page.map_pictures(maps, concept, usual, places, areas)))
    return page.maps_section(maps.method, pictures)


def explanation_maps(evidence: Evidence, concepts: list[str], file: Path, backbone: Any, layer: str) -> Section:
    """The maps of one image, for the first few of those concepts of the evidence's model."""
    assert evidence.model is not None
    image = open_files(file.parent, [file.name])
    maps = concept_maps(Scorer.of(evidence.model, as_reader(backbone, "backbone", layer=layer), image), image)
    usual, numbers = evidence.scores.values.mean(axis=0), map(evidence.concepts.index, concepts[:_EXPLAINED])
    pictures = [(evidence.concepts[k], page.map_pictures(maps, k, usual[k], [0], [None])) for k in numbers]
    return page.maps_section(maps.method, pictures)
