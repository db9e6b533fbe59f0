"""The paper's Elements values (arXiv:2606.30498, Tables 1 and 2, Fig. 5, Section 4.5), to set beside a study's own."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

_DOMAINS = ("task", "near_all", "near_some", "ood")
_MEASURES = ("cosine", "acc_aux", "acc_task", "acc_head", "acc_oracle")
_TABLE_1 = {
    ("pcbm", "task"): (0.96, 1.00, 1.00, 1.00, 1.00),
    ("pcbm", "near_all"): (0.97, 1.00, 0.70, 1.00, 0.99),
    ("pcbm", "near_some"): (0.57, 0.82, 0.89, 1.00, 0.85),
    ("pcbm", "ood"): (0.47, 0.98, 0.77, 1.00, 0.21),
    ("lfcbm", "noise25"): (0.02, 0.75, 0.98, 1.00, 0.98),
    ("lfcbm", "clip"): (0.05, 0.79, 0.56, 0.99, 0.54),
    ("lfcbm", "dinov3"): (0.05, 0.85, 0.58, 1.00, 0.78),
    ("vlgcbm", "grounding_dino"): (0.02, 0.74, 0.85, 1.00, 0.04),
}
_FIGURE_5 = {
    "divergence": (
        (-0.03, 0.76, 0.46, 0.84),
        (0.71, -0.02, 0.47, 0.86),
        (0.62, 0.62, -0.01, 0.75),
        (0.71, 0.79, 0.57, -0.03),
    ),
    "generalization_error": (
        (0, 0.50, 0.32, 0.49),
        (0.45, 0, 0.26, 0.49),
        (0.39, 0.49, 0, 0.47),
        (0.49, 0.50, 0.40, 0),
    ),
}
_TABLE_2 = {"task_error": (0, 0.5, 0.3225, 0.4852), "leakage_nats": (0.004, 0.004, 0.0047, 0.0048)}
_MEAN_RHO = {"grounding_dino": 0.142, "clip": 0.152, "dinov3": 0.155, "noise25": 0.06, "noise40": 0.06}
# Where the paper's model wasn't run, the first of these that was is shown in its place, and named.
_STAND_INS = {
    "vlgcbm grounding_dino": [("source", "owlvit")],
    "lfcbm clip": [("source", "clip_rn50"), ("source", "siglip"), ("source", "owlvit")],
    "grounding_dino": [("labeller", "owlvit")],
    "clip": [("labeller", "clip_rn50"), ("labeller", "siglip")],
}
# The paper's place, row, measure and value; then our table, and the filter that finds the row in it.
_Value = tuple[str, str, str, float, str, dict[str, str]]


def _ours(table: pd.DataFrame | None, measure: str, **where: str) -> tuple[str, float]:
    """The first experiment that has this row, and its mean. With several models to choose from there is no value."""
    if table is None:
        return "", np.nan
    rows = table[np.logical_and.reduce([table[column] == value for column, value in where.items()])]
    if rows.empty:
        return "", np.nan
    rows = rows[rows["experiment"] == rows["experiment"].iloc[0]]
    ambiguous = "model" in rows and rows["model"].nunique() > 1
    return rows["experiment"].iloc[0], np.nan if ambiguous else rows[measure].mean()


def _published() -> Iterator[_Value]:
    for (method, source), values in _TABLE_1.items():
        for measure, value in zip(_MEASURES, values, strict=True):
            yield "Table 1", f"{method} {source}", measure, value, "faithfulness", {"method": method, "source": source}
    for measure, matrix in _FIGURE_5.items():
        for (source, target), value in zip(product(_DOMAINS, repeat=2), np.ravel(matrix), strict=True):
            yield "Fig. 5", f"{source} to {target}", measure, value, "shift", {"source": source, "target": target}
    divergence, error = (np.array(matrix) for matrix in _FIGURE_5.values())
    apart = ~np.eye(len(_DOMAINS), dtype=bool)
    for measure, cells in (("with_diagonal", np.ones_like(apart)), ("without_diagonal", apart)):
        value = round(np.corrcoef(divergence[cells], error[cells])[0, 1], 2)
        yield "Fig. 5", "correlation", measure, value, "shift_correlation", {"error": "generalization_error"}
    for labeller, value in _MEAN_RHO.items():
        yield "Figs. 6, 10", labeller, "rho_absolute", value, "labeller_ranking", {"labeller": labeller}
    for measure, line in _TABLE_2.items():
        for source, value in zip(_DOMAINS, line, strict=True):
            yield "Table 2", f"pcbm {source}", measure, value, "leakage", {"method": "pcbm", "source": source}


def comparison(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for place, row, measure, value, kind, where in _published():
        (experiment, ours), note = _ours(tables.get(kind), measure, **where), ""
        for column, name in _STAND_INS.get(row, []):
            if not experiment:
                experiment, ours = _ours(tables.get(kind), measure, **(where | {column: name}))
                note = f"stand-in: {name}"
        rows.append((experiment, place, row, measure, value, ours, note if experiment else "not run"))
    table = pd.DataFrame(rows, columns=["experiment", "place", "row", "measure", "paper", "ours", "note"])
    return table[table.groupby("place")["ours"].transform("count") > 0]
