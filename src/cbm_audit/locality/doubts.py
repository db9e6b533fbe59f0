"""Bad regions look like a bad model, so the regions are questioned before a concept is blamed.

Regions are taken to be misplaced if half of the concepts or more ignore theirs, and half of those with the commonest
region lose their gap once it is enlarged, mirrored, turned or transposed. A disc is too small if one twice as wide, up
to 0.35, takes 0.6 of the gap, and 0.25 more than the given one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbm_audit.data.verdict import Reason, Step, advise, because
from cbm_audit.locality.areas import WIDE, Change
from cbm_audit.locality.hiding import LITTLE, MUCH, Finding, Hidden, needed_share
from cbm_audit.locality.moves import changes_unit
from cbm_audit.stats.intervals import Estimate

_MOST_OF_A_PART = 0.6  # of the gap. A background that carries the score loses less to the widest disc.


def _is_open_to_doubt(found: Finding) -> bool:
    """Whether better regions could change a bad finding. A corner carries a score wherever the regions lie."""
    in_a_corner = found.relies_on is not None and found.relies_on.kind == "corner"
    return found.own is not None and found.outcome != "local" and not in_a_corner


def _share_if_mended(hidden: Hidden, change: Change, enough: float, tries: int = 1) -> Estimate | None:
    """Return the share lost to the altered region, if that is enough, and clearly more than to the given one.

    The interval allows for the number of `tries`, of which one would otherwise fit by chance.
    """
    rows = hidden.rows_with(change.area)
    share, gain = hidden.share(change, rows), hidden.share(change, rows, Change(change.area))
    return share if share.value >= enough and gain.value >= LITTLE and gain.among(tries).low > 0 else None


def _doubted(found: Finding, change: Change, reason: Reason, step: Step) -> Finding:
    reasons = (found.reasons[0], reason)
    return replace(
        found, outcome="not tested", reasons=reasons, obstacle="hiding_setup", is_relied_on=False, doubt=(change, step)
    )


def _with_regions_moved(findings: list[Finding], hidden: Sequence[Hidden]) -> list[Finding]:
    """If most concepts ignore their regions, try the usual mistakes on the region that most of them have."""
    geometry, failing = hidden[0].geometry, [k for k, found in enumerate(findings) if _is_open_to_doubt(found)]
    asked = [k for k in failing if findings[k].own == geometry.questioned]
    if geometry.questioned is None or not asked or 2 * len(failing) < sum(found.own is not None for found in findings):
        return findings
    enough, mended = max(needed_share(geometry, geometry.questioned), MUCH), {}
    for move in geometry.moves:
        change = Change(geometry.questioned, move)
        shares = [_share_if_mended(hidden[k], change, enough, len(geometry.moves)) for k in asked]
        mended[move] = [share.value for share in shares if share]
    best = max(mended, key=lambda move: sum(mended[move]), default=None)
    if best is None or 2 * len(mended[best]) < len(asked):
        return findings
    area, change = geometry.areas[geometry.questioned], Change(geometry.questioned, best)
    reason = because("regions_misplaced", area=area, move=best, share=np.mean(mended[best]))
    step = advise("give_region_units" if changes_unit(best) else "turn_regions")
    return [_doubted(found, change, reason, step) if k in failing else found for k, found in enumerate(findings)]


def _with_wider_disc(found: Finding, hidden: Hidden) -> Finding:
    if found.own is None or found.doubt or not _is_open_to_doubt(found) or not hidden.geometry.can_widen(found.own):
        return found
    change, radius = Change(found.own, WIDE), hidden.geometry.settings.wide_radius
    if share := _share_if_mended(hidden, change, _MOST_OF_A_PART):
        return _doubted(found, change, because("disc_too_small", lost=(share,)), advise("widen_disc", radius=radius))
    return found


def with_doubts(findings: list[Finding], hidden: Sequence[Hidden]) -> list[Finding]:
    """Withdraw each finding that regions in the wrong place, or too small a disc, would explain."""
    return [_with_wider_disc(*pair) for pair in zip(_with_regions_moved(findings, hidden), hidden, strict=True)]
