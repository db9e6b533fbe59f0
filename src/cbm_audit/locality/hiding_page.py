"""The part of a page that shows the hiding test: its table, and what was hidden."""

from dataclasses import dataclass

import numpy as np
from PIL import ImageOps

from cbm_audit.locality.areas import INSIDE, PLAIN, SWAP, WIDE, Area, Change
from cbm_audit.locality.hiding import LITTLE, MIN_SHARE, MIN_SHARE_OF_POINT, Finding, Hidden
from cbm_audit.locality.patches import Patches
from cbm_audit.report import pages, reasons
from cbm_audit.report.section import Section

_SIDE = 160
_MOST_PICTURED = 30
_URGENCY = ("reads_elsewhere", "hiding_setup", "undetermined", "few_labels", "")
_WAYS = {PLAIN: "filled in", SWAP: "swapped", WIDE: "under a wider disc"}


@dataclass(frozen=True)
class Version:
    caption: str
    uri: str
    score: float


@dataclass(frozen=True)
class Example:
    """One image that has the concept, as it is and after each change that the finding rests on."""

    concept: str
    said: str
    image: str
    usual: tuple[float, float]  # the mean scores with the concept and without
    versions: list[Version]


def _changes(found: Finding, areas: list[Area]) -> list[Change]:
    """List the changes behind a finding, the most telling first."""
    is_inside = any(reason.values.get("area") == INSIDE for reason in found.reasons)
    area = areas.index(INSIDE) if is_inside else found.own
    own = [] if area is None else [Change(area, fill) for fill in (PLAIN, SWAP)]
    control = found.control
    other = [Change(control.position, fill) for fill in (PLAIN, SWAP)[: len(control.shares)]] if control else []
    if found.doubt:
        return [found.doubt[0], *own[:1]] if found.doubt[0].area == found.own else []
    return other + own if found.relies_on else own + other


def _example(concept: str, found: Finding, hidden: Hidden, patches: Patches) -> Example | None:
    """Take the image whose fall in score is the median, so that it is typical."""
    if not (changes := _changes(found, patches.areas)):
        return None
    present, absent = hidden.is_labelled & hidden.sides.present, hidden.is_labelled & ~hidden.sides.present
    after = np.array([hidden.after(change) for change in changes])
    tested = present if found.own is None else present & hidden.rows_in_view(found.own)
    if not len(candidates := np.flatnonzero(tested & ~np.isnan(after).any(axis=0))):
        return None
    image = int(candidates[np.argsort((hidden.scores - after[0])[candidates])[len(candidates) // 2]])
    pictures = {"As it is": (patches.original(image), hidden.scores[image])}
    for change, scores in zip(changes, after, strict=True):
        caption = f"{patches.areas[change.area].name}, {_WAYS.get(change.way, change.way)}"
        pictures[caption] = patches.changed(image, change), scores[image]
    versions = [
        Version(caption, pages.jpeg_uri(ImageOps.contain(picture, (_SIDE, _SIDE))), float(score))
        for caption, (picture, score) in pictures.items()
    ]
    usual = float(hidden.scores[present].mean()), float(hidden.scores[absent].mean())
    return Example(concept, reasons.said(found.reasons), patches.images.ids[patches.rows[image]], usual, versions)


def hiding_section(
    concepts: list[str], regions: list[str], findings: list[Finding], hidden: list[Hidden], patches: Patches | None
) -> Section:
    examples: list[Example] = []
    for k in sorted(range(len(findings)), key=lambda k: _URGENCY.index(findings[k].obstacle)):
        if patches and len(examples) < _MOST_PICTURED:
            examples += filter(None, [_example(concepts[k], findings[k], hidden[k], patches)])
    html = pages.render(
        "hiding.html",
        rows=[(*row, reasons.said(row[2].reasons[-1:])) for row in zip(concepts, regions, findings, strict=True)],
        has_regions=any(regions),
        images=len(hidden[0].scores),
        bars={"box": MIN_SHARE, "point": MIN_SHARE_OF_POINT, "other": LITTLE},
        examples=examples,
        are_more=len(examples) == _MOST_PICTURED,
    )
    return Section("Where the concepts look", html)
