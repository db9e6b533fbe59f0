"""The hiding test of one concept, from its scores with and without each area. docs/where.md states the rules."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cbm_audit.core.folds import fold_numbers
from cbm_audit.locality.areas import Area, Geometry
from cbm_audit.locality.gaps import Sides, share_of_gap
from cbm_audit.stats.intervals import Estimate

MIN_SHARE = 0.75  # a box or mask holds all of the concept, so hiding it should leave little
MIN_SHARE_OF_POINT = 0.25  # a disc may hold only some of it
MIN_EXCESS = 0.1  # by which another area must cost more
_NOTABLE = 0.25  # for an area to be named without a region to compare it with
_NOTABLE_IF_LARGE = 0.5
_LARGER_THAN_A_POINT = 2

Outcome = Literal["local", "unclear", "not local", "elsewhere", "not tested"]


@dataclass(frozen=True)
class Hidden:
    """One concept's scores on the n images that have a label for it."""

    images: np.ndarray  # (n,) positions in the geometry
    scores: np.ndarray  # (n,)
    drops: np.ndarray  # (n, A) the score less the score with that area hidden
    sides: Sides


@dataclass(frozen=True)
class Control:
    area: Area
    share: Estimate
    excess: Estimate  # over the share of the concept's own region, on the same images


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    reason: str
    images: int = 0
    share: Estimate = field(default_factory=Estimate)
    control: Control | None = None  # the area that costs most, measured on other images than chose it
    relies_on: Area | None = None
    is_exclusive: bool = False  # its region carries most of the score, and every other area is shown to carry little
    by_area: dict[str, float] = field(default_factory=dict)  # the share lost to each control, on all its images


def _percent(share: Estimate) -> str:
    value, low, high = (round(100 * number) for number in share)
    return f"{value}% (95% interval {low}% to {high}%)"


def _share(hidden: Hidden, drops: np.ndarray, rows: np.ndarray) -> Estimate:
    return share_of_gap(drops[rows], hidden.scores[rows], hidden.sides.select(rows))


def _gap(values: np.ndarray, sides: Sides, rows: np.ndarray) -> float:
    present, absent = rows & sides.present, rows & ~sides.present
    if not (present.any() and absent.any()):
        return -np.inf
    return float(np.subtract(*(np.average(values[side], weights=sides.weights[side]) for side in (present, absent))))


def _worst_controls(
    hidden: Hidden,
    areas: list[Area],
    usable: dict[int, np.ndarray],
    own: int | None,
    least: int,
    rng: np.random.Generator,
) -> list[Control]:
    """The costliest control of a region's size, and the large one. A third of the groups choose; the others measure."""
    chooses = fold_numbers(hidden.sides.present, 3, rng, hidden.sides.groups) == 0
    own_drops = 0 if own is None else hidden.drops[:, own]
    controls = []
    for is_large in (False, True):
        candidates = [area for area in usable if areas[area].is_large == is_large]
        if not candidates:
            continue
        worst = max(candidates, key=lambda area: _gap(hidden.drops[:, area], hidden.sides, usable[area] & chooses))
        rows, drops = usable[worst] & ~chooses if len(candidates) > 1 else usable[worst], hidden.drops[:, worst]
        if hidden.sides.select(rows).smaller_side >= least:
            controls.append(Control(areas[worst], _share(hidden, drops, rows), _share(hidden, drops - own_drops, rows)))
    return controls


def _most_telling(clear: list[Control]) -> Control | None:
    """A corner says more than "the rest of the image", if it explains at least half as much."""
    most = max((control.share.value for control in clear), default=0)
    return next((control for control in clear if control.share.value >= most / 2), None)


def _by_area(hidden: Hidden, areas: list[Area], usable: dict[int, np.ndarray]) -> dict[str, float]:
    return {areas[area].name: _share(hidden, hidden.drops[:, area], rows).value for area, rows in usable.items()}


def _usable_controls(hidden: Hidden, geometry: Geometry, own: int, rows: np.ndarray) -> dict[int, np.ndarray]:
    """Each control with the images in which it is apart from the region. If those are few, it is a neighbour."""
    sizes, usable = geometry.sizes[hidden.images[rows]].mean(axis=0), {}
    for area in range(len(geometry.areas)):
        apart = rows & ~geometry.overlaps[hidden.images, own, area]
        is_too_large = geometry.areas[area].is_large or sizes[area] > _LARGER_THAN_A_POINT * sizes[own]
        if area == own or not sizes[area] or (geometry.is_point[own] and is_too_large):
            continue
        if apart.sum() >= rows.sum() / 2:
            usable[area] = apart
    return usable


def with_region(hidden: Hidden, geometry: Geometry, own: int, least: int, rng: np.random.Generator) -> Finding:
    """`own` is the position of the concept's area. Presence and absence must each come from `least` groups."""
    name = repr(geometry.areas[own].name)
    marked = geometry.is_marked[hidden.images, own] | ~hidden.sides.present
    rows = marked & geometry.is_in_view[hidden.images, own]
    if hidden.sides.select(marked).smaller_side < least:
        return Finding("not tested", f"Too few labelled images, with and without it, have the region {name}.")
    if hidden.sides.select(rows).smaller_side < least:
        return Finding("not tested", f"The preprocessing crops {name} out of too many images.")
    share = _share(hidden, hidden.drops[:, own], rows)
    if np.isnan(share.value):
        return Finding("not tested", "On the images with regions, its score isn't clearly higher where it is present.")

    usable = _usable_controls(hidden, geometry, own, rows)
    controls = _worst_controls(hidden, geometry.areas, usable, own, least, rng)
    needed = MIN_SHARE_OF_POINT if geometry.is_point[own] else MIN_SHARE
    said = f"Hiding {name} takes away {_percent(share)} of the gap between images with and without it"
    found = Finding("local", f"{said}.", int(rows.sum()), share, controls[0] if controls else None)
    found = replace(found, by_area=_by_area(hidden, geometry.areas, usable))
    if other := _most_telling([control for control in controls if control.excess.low > MIN_EXCESS]):
        place = repr(other.area.name) if other.area.regions else other.area.name
        reason = f"It rests on {place}. {said}, and hiding {place} takes away {_percent(other.share)}."
        return replace(found, outcome="elsewhere", reason=reason, control=other, relies_on=other.area)
    if share.high < needed:
        return replace(found, outcome="not local", reason=f"{said}; a pass needs {needed:.0%}.")
    if share.value < needed:
        reason = f"{said}, which leaves open whether it reaches the {needed:.0%} that a pass needs."
        return replace(found, outcome="unclear", reason=reason)
    matters_alone = bool(controls) and all(control.share.high < _NOTABLE for control in controls)
    return replace(found, is_exclusive=matters_alone and share.value >= MIN_SHARE)


def without_region(hidden: Hidden, geometry: Geometry, least: int, rng: np.random.Generator) -> Finding:
    """Nothing says where the concept should look, so it is not tested. It may still show where it does look."""
    found = Finding("not tested", "It has no region.")
    if hidden.sides.smaller_side < least:
        return found
    every_row = np.ones(len(hidden.scores), dtype=bool)
    usable = {position: every_row for position, area in enumerate(geometry.areas) if area.kind != "rest"}
    controls = _worst_controls(hidden, geometry.areas, usable, None, least, rng)
    found = replace(found, images=len(every_row), by_area=_by_area(hidden, geometry.areas, usable))
    clear = [c for c in controls if c.share.low > (_NOTABLE_IF_LARGE if c.area.is_large else _NOTABLE)]
    if other := _most_telling(clear):
        place = repr(other.area.name) if other.area.regions else other.area.name
        reason = f"{found.reason} Hiding {place} takes away {_percent(other.share)} of its gap."
        return replace(found, reason=reason, control=other, relies_on=other.area)
    return replace(found, control=controls[0] if controls else None)
