"""The hiding test of one concept. docs/where.md states the rules.

A finding must hold under both fills. The rules ask for the second only where it could change the outcome, and the
images are changed and scored when they are first asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cbm_audit.core.folds import fold_numbers
from cbm_audit.data.verdict import Reason, Step, because
from cbm_audit.locality.areas import INSIDE, PLAIN, SWAP, WIDE, Area, Change, Geometry
from cbm_audit.locality.gaps import Sides, share_of_gap
from cbm_audit.stats.intervals import Estimate

MIN_SHARE = 0.75  # a box or mask holds all of the concept, so hiding it should leave little
MIN_SHARE_OF_POINT = 0.25  # a disc may hold only some of it
MIN_EXCESS = 0.1  # by which another area must cost more
LITTLE, MUCH = 0.25, 0.5  # of the gap, for another area to carry
_LARGER_THAN_A_POINT = 2

Outcome = Literal["local", "unclear", "not local", "elsewhere", "not tested"]
Shares = tuple[Estimate, ...]  # under the plain fill, and then after a swap if that was tried


@dataclass(frozen=True)
class Hidden:
    """One concept's scores on the n images of a geometry."""

    geometry: Geometry
    scores: np.ndarray  # (n,)
    is_labelled: np.ndarray  # (n,)
    sides: Sides
    after: Callable[[Change], np.ndarray]  # (n,) the scores after a change; NaN in images that don't get it

    def drops(self, change: Change) -> np.ndarray:
        """Return (n,) how far a change lowers each score.

        Donors are drawn at random, so their scores are a covariate. Regressing it out removes noise, and adds no bias.
        """
        drops = self.scores - self.after(change)
        if change.way != SWAP:
            return drops
        donated = self.scores[self.geometry.donors[:, change.area]]
        rows = self.is_labelled & ~np.isnan(drops + donated)
        if not rows.any():
            return drops
        donated = donated - donated[rows].mean()
        design = np.column_stack([donated, self.sides.present, ~self.sides.present])
        return drops - np.linalg.lstsq(design[rows], drops[rows])[0][0] * donated

    def share(self, change: Change, rows: np.ndarray, less: Change | None = None) -> Estimate:
        """Return the share of the gap that a change takes away in those images, or its excess over another's."""
        drops = self.drops(change) - (self.drops(less) if less else 0)
        rows = rows & ~np.isnan(drops)
        return share_of_gap(drops[rows], self.scores[rows], self.sides.select(rows))

    def shares(self, area: int, rows: np.ndarray, less: int | None = None) -> Shares:
        """Return `share` under both fills."""
        return tuple(
            self.share(Change(area, fill), rows, None if less is None else Change(less, fill)) for fill in (PLAIN, SWAP)
        )

    def rows_with(self, area: int) -> np.ndarray:
        """Return the images that test a region. An image with the concept must have the region itself."""
        geometry = self.geometry
        return self.is_labelled & geometry.hides_regions & (geometry.is_marked[:, area] | ~self.sides.present)

    def rows_in_view(self, area: int) -> np.ndarray:
        return self.rows_with(area) & self.geometry.is_in_view[:, area]


@dataclass(frozen=True)
class Control:
    """Another area than the concept's own."""

    position: int
    area: Area
    shares: Shares
    outweighs: bool = False  # it clearly costs more than the concept's own region

    @property
    def carries(self) -> bool:
        """Whether the score clearly rests on it. A part may reach past its region, so a large area takes more."""
        bar = LITTLE if self.area.kind in ("corner", "cell") else MUCH
        return len(self.shares) > 1 and all(share.low > bar for share in self.shares)

    @property
    def is_cleared(self) -> bool:
        return all(share.value < LITTLE and share.high < MUCH for share in self.shares)


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    reasons: tuple[Reason, ...]
    # Why it isn't shown to look in the right place: it looks elsewhere, the fills disagree, or the images are too few.
    obstacle: Literal["", "reads_elsewhere", "undetermined", "few_labels", "hiding_setup"] = ""
    images: int = 0
    own: int | None = None
    shares: Shares = ()
    control: Control | None = None  # the other area that counts most against it
    is_relied_on: bool = False  # that area
    by_area: dict[str, float] = field(default_factory=dict)  # the share lost to each control, on all its images
    little_elsewhere: bool = False  # every other area is shown to carry little
    doubt: tuple[Change, Step] | None = None  # the change that put the regions in doubt, and how to mend them

    @property
    def relies_on(self) -> Area | None:
        return self.control.area if self.control and self.is_relied_on else None


def needed_share(geometry: Geometry, own: int) -> float:
    return MIN_SHARE_OF_POINT if geometry.is_point[own] else MIN_SHARE


def _gap(values: np.ndarray, sides: Sides, rows: np.ndarray) -> float:
    present, absent = rows & sides.present, rows & ~sides.present
    if not (present.any() and absent.any()):
        return -np.inf
    return float(np.subtract(*(np.average(values[side], weights=sides.weights[side]) for side in (present, absent))))


def _other_areas(hidden: Hidden, own: int | None) -> dict[int, np.ndarray]:
    """Return each control with the images that test it. A region that mostly overlaps the concept's own is none."""
    geometry, found = hidden.geometry, {}
    for position, area in enumerate(geometry.areas):
        if not area.needs_regions:
            rows = hidden.is_labelled
        elif own is None:
            rows = hidden.is_labelled & geometry.hides_regions & (area.kind == "region")
        else:
            rows = hidden.rows_in_view(own) & ~geometry.overlaps[:, own, position]
            rows &= rows.sum() >= hidden.rows_in_view(own).sum() / 2
        if position != own and area != INSIDE and geometry.sizes[rows, position].any():
            found[position] = rows
    return found


def _may_refute(hidden: Hidden, own: int, other: int) -> bool:
    """A point doesn't say how far its part reaches, so a much larger area may hold more of that part."""
    geometry = hidden.geometry
    sizes = geometry.sizes[hidden.rows_in_view(own)].mean(axis=0)
    is_larger = geometry.areas[other].is_large or sizes[other] > _LARGER_THAN_A_POINT * sizes[own]
    return not (geometry.is_point[own] and is_larger)


def _control(hidden: Hidden, own: int | None, position: int, rows: np.ndarray) -> Control:
    """Measure a control under the plain fill, and after a swap too if it costs enough to matter."""
    control = Control(position, hidden.geometry.areas[position], (hidden.share(Change(position), rows),))
    outweighs = False
    if own is not None and _may_refute(hidden, own, position):
        shared = rows & hidden.rows_in_view(own)
        outweighs = hidden.share(Change(position), shared, Change(own)).low > MIN_EXCESS and all(
            excess.low > MIN_EXCESS for excess in hidden.shares(position, shared, own)
        )
    if outweighs or control.shares[0].value >= LITTLE:
        return replace(control, shares=hidden.shares(position, rows), outweighs=outweighs)
    return control


def _costliest(hidden: Hidden, own: int | None, rows: dict[int, np.ndarray], rng: np.random.Generator) -> list[Control]:
    """Return the costliest control of each kind, small ones first. A third of the groups choose; the rest measure."""
    labelled, chooses = hidden.is_labelled, np.zeros(len(hidden.scores), dtype=bool)
    chooses[labelled] = fold_numbers(hidden.sides.present[labelled], 3, rng, hidden.sides.groups[labelled]) == 0
    controls = []
    for kind in ("corner", "region", "cell", "border", "rest"):
        if candidates := [area for area in rows if hidden.geometry.areas[area].kind == kind]:
            costs = [_gap(hidden.drops(Change(area)), hidden.sides, rows[area] & chooses) for area in candidates]
            worst = candidates[int(np.argmax(costs))]
            controls.append(_control(hidden, own, worst, rows[worst] & ~(chooses & (len(candidates) > 1))))
    return controls


def _most_telling(clear: list[Control]) -> Control | None:
    """A corner says more than "the rest of the image", if it explains at least half as much."""
    most = max((control.shares[0].value for control in clear), default=0)
    return next((control for control in clear if control.shares[0].value >= most / 2), None)


def _disagree(shares: Shares, bar: float) -> bool:
    """Whether the fills lie on different sides of the bar, and each outside the other's interval."""
    low, high = min(shares), max(shares)
    return low.value < bar <= high.value and low.high < high.value and low.value < high.low


def _lies_around_its_point(hidden: Hidden, found: Finding, own: int) -> bool:
    """Whether the rest of the image costs much only because the part reaches a little past its disc."""
    rest, rows = len(hidden.geometry.areas) - 1, hidden.rows_in_view(own)
    if found.outcome != "local" or not hidden.geometry.can_widen(own):
        return False
    control = Control(rest, hidden.geometry.areas[rest], (hidden.share(Change(rest), rows),))
    return not control.is_cleared and hidden.share(Change(own, WIDE), rows).value >= MIN_SHARE


def _with_controls(hidden: Hidden, found: Finding, own: int | None, rng: np.random.Generator) -> Finding:
    """Add what the other areas show. Without a region to compare them with, only the corners and the border count."""
    areas, rows = hidden.geometry.areas, _other_areas(hidden, own)
    if own is not None and _lies_around_its_point(hidden, found, own):
        rows = {area: images for area, images in rows.items() if areas[area].kind != "rest"}
    every = [Control(area, areas[area], (hidden.share(Change(area), rows[area]),)) for area in rows]
    costliest = _costliest(hidden, own, rows, rng)
    small = [control for control in costliest if not control.area.is_large and control.shares[0].value > -np.inf]
    found = replace(
        found,
        control=max(small, key=lambda control: control.shares[0].value, default=None),
        by_area={control.area.name: control.shares[0].value for control in every},
        little_elsewhere=len(areas) - 1 in rows and all(control.shares[0].high < LITTLE for control in every),
    )

    def counts(control: Control) -> bool:
        return own is not None or control.area.is_edge

    def naming(control: Control, *reasons: Reason) -> Finding:
        lost = because("hiding_costs", area=control.area, lost=control.shares)
        return replace(found, control=control, reasons=(*found.reasons, lost, *reasons))

    refuting = _most_telling([control for control in costliest if control.outweighs])
    if other := refuting or _most_telling([control for control in costliest if control.carries and counts(control)]):
        outcome: Outcome = "elsewhere" if refuting else "not tested" if own is None else "not local"
        rests = because("rests_on", area=other.area)
        return replace(naming(other, rests), outcome=outcome, obstacle="reads_elsewhere", is_relied_on=True)
    if found.obstacle:
        return found
    if open_controls := [control for control in every if counts(control) and not control.is_cleared]:
        worst = max(open_controls, key=lambda control: np.nan_to_num(control.shares[0].value, nan=-1))
        other = next((each for each in costliest if each.position == worst.position and len(each.shares) > 1), worst)
        is_large = other.shares[0].low > LITTLE or _disagree(other.shares, LITTLE)
        return replace(
            naming(other, because("other_too_costly", limit=LITTLE)),
            outcome="not tested" if own is None else "unclear",
            obstacle="undetermined" if is_large else "few_labels",
        )
    if other := _most_telling([control for control in costliest if control.carries]):
        return replace(naming(other), is_relied_on=True)
    return found


def _at_own_region(hidden: Hidden, own: int, least: int) -> Finding:
    area, rows = hidden.geometry.areas[own], hidden.rows_in_view(own)
    if hidden.sides.select(hidden.rows_with(own)).smaller_side < least:
        return Finding("not tested", (because("few_regions", area=area),), "few_labels")
    if hidden.sides.select(rows).smaller_side < least:
        return Finding("not tested", (because("cropped_out", area=area),), "hiding_setup")
    if np.isnan(hidden.share(Change(own), rows).value):
        return Finding("not tested", (because("no_gap"),), "few_labels")
    shares, needed = hidden.shares(own, rows), needed_share(hidden.geometry, own)
    found = Finding("local", (because("hiding_costs", area=area, lost=shares),), "", int(rows.sum()), own, shares)
    if all(share.value >= needed for share in shares):
        return found
    if all(share.high < needed for share in shares):
        reasons = (*found.reasons, because("own_too_cheap", needed=needed))
        return replace(found, outcome="not local", reasons=reasons, obstacle="reads_elsewhere")
    if _disagree(shares, needed):
        reasons = (*found.reasons, because("fills_disagree", needed=needed))
        return replace(found, outcome="unclear", reasons=reasons, obstacle="undetermined")
    reasons = (*found.reasons, because("own_imprecise", needed=needed))
    return replace(found, outcome="unclear", reasons=reasons, obstacle="few_labels")


def _inside_the_border(hidden: Hidden, found: Finding) -> Finding:
    """Require that the border alone keeps little of the gap.

    A tint of the whole background survives the loss of any one area, the border too, so only this shows it. A concept
    may truly fill the image, so none is blamed for it.
    """
    shares = hidden.shares(hidden.geometry.areas.index(INSIDE), hidden.is_labelled)
    if all(share.value >= MIN_SHARE for share in shares):
        return found
    reasons = because("hiding_costs", area=INSIDE, lost=shares), because("own_too_cheap", needed=MIN_SHARE)
    is_clear = any(share.high < MIN_SHARE for share in shares)
    return replace(found, reasons=(*found.reasons, *reasons), obstacle="undetermined" if is_clear else "few_labels")


def where_it_looks(hidden: Hidden, own: int | None, least: int, rng: np.random.Generator) -> Finding:
    """Test a concept whose area is at the position `own`. Presence and absence must each come from `least` groups."""
    found = Finding("not tested", (because("no_region"),)) if own is None else _at_own_region(hidden, own, least)
    if found.own is not None:
        return _with_controls(hidden, found, own, rng)
    scores, sides = hidden.scores[hidden.is_labelled], hidden.sides.select(hidden.is_labelled)
    if sides.smaller_side < least:
        return Finding("not tested", (because("few_hidden"),), "few_labels")
    if np.isnan(share_of_gap(scores, scores, sides).value):
        return Finding("not tested", (because("no_gap"),), "few_labels")
    found = _with_controls(hidden, replace(found, images=len(scores)), None, rng)
    return found if found.obstacle else _inside_the_border(hidden, found)
