"""Rows that repeat one another, and so are no independent evidence."""

import numpy as np

from cbm_audit.core.arrays import Rows
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.solvers.basis import spread_of

_ROWS = 3000
_NEIGHBOUR = 25
_NEAR = 0.25  # of the distance to that neighbour
_MIN_WIDTH = 16  # in few dimensions, independent rows also fall close together


def duplicates_warning(values: Rows, rows: np.ndarray, groups: Groups) -> str | None:
    """A sentence, if some of those rows have a copy or a near copy outside their own group."""
    rows = at_most(rows, _ROWS, generator("duplicates"))
    if len(rows) <= 2 * _NEIGHBOUR or values.shape[1] < 2:
        return None
    sample, own_groups = take_rows(values, rows).astype(np.float64), groups_of(groups, rows)
    if (sample == np.round(sample)).all():  # whole numbers repeat by chance
        return None
    points = (sample - sample.mean(axis=0)) / spread_of(sample)
    squares = (points**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * (points @ points.T), 0))
    np.fill_diagonal(distances, np.inf)
    if own_groups is not None:
        distances[own_groups[:, None] == own_groups] = np.inf
    distances.partition([0, _NEIGHBOUR], axis=1)
    nearest, further = distances[:, 0], distances[:, _NEIGHBOUR]
    copies = int((nearest < 1e-5).sum())
    near = int((np.isfinite(further) & (nearest < _NEAR * further)).sum()) if values.shape[1] >= _MIN_WIDTH else 0
    if near > max(copies, len(rows) / 4):
        found = f"{near} of {len(rows)} rows examined are near duplicates of another row"
    elif copies:
        found = f"{copies} of {len(rows)} rows examined are duplicates of another row"
    else:
        return None
    return (
        f"{found}. Such rows aren't independent, so intervals are too narrow and held-out results too good. Remove the "
        "copies, or give groups that say which rows belong together."
    )
