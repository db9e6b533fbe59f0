"""The paper's Elements values (arXiv:2606.30498, Tables 1 and 2, Fig. 5, Section 4.5), to set beside a study's own."""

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
# Where the paper's model wasn't run, this one is shown in its place, and named.
_STAND_INS = {
    ("vlgcbm", "grounding_dino"): "owlvit",
    ("lfcbm", "clip"): "owlvit",
    ("labeller", "grounding_dino"): "owlvit",
}


def _ours(table: pd.DataFrame | None, measure: str, **where: str) -> float:
    if table is None:
        return np.nan
    rows = table[np.logical_and.reduce([table[column] == value for column, value in where.items()])]
    rows = rows[rows["experiment"] == rows["experiment"].iloc[0]] if len(rows) else rows
    return rows[measure].mean() if "model" not in rows or rows["model"].nunique() == 1 else np.nan


def comparison(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows: list[tuple[str, str, str, float, float, str]] = []

    def add(
        place: str, row: str, measure: str, paper: float, ours: float, stand_in: float = np.nan, name: str = ""
    ) -> None:
        if np.isnan(ours) and not np.isnan(stand_in):
            rows.append((place, row, measure, paper, stand_in, f"stand-in: {name}"))
        else:
            rows.append((place, row, measure, paper, ours, "not run" if np.isnan(ours) else ""))

    for (method, source), values in _TABLE_1.items():
        other = _STAND_INS.get((method, source), "")
        for measure, value in zip(_MEASURES, values, strict=True):
            ours = [_ours(tables.get("faithfulness"), measure, method=method, source=name) for name in (source, other)]
            add("Table 1", f"{method} {source}", measure, value, ours[0], ours[1], other)
    for measure, matrix in _FIGURE_5.items():
        for source, line in zip(_DOMAINS, matrix, strict=True):
            for target, value in zip(_DOMAINS, line, strict=True):
                add(
                    "Fig. 5",
                    f"{source} to {target}",
                    measure,
                    value,
                    _ours(tables.get("shift"), measure, source=source, target=target),
                )
    published = [np.array(matrix) for matrix in _FIGURE_5.values()]
    for measure, cells in (
        ("with_diagonal", np.ones((4, 4), dtype=bool)),
        ("without_diagonal", ~np.eye(4, dtype=bool)),
    ):
        value = round(np.corrcoef(published[0][cells], published[1][cells])[0, 1], 2)
        add(
            "Fig. 5",
            "correlation",
            measure,
            value,
            _ours(tables.get("shift_correlation"), measure, error="generalization_error"),
        )
    for labeller, value in _MEAN_RHO.items():
        other = _STAND_INS.get(("labeller", labeller), "")
        ours = [_ours(tables.get("labeller_ranking"), "rho_absolute", labeller=name) for name in (labeller, other)]
        add("Figs. 6, 10", labeller, "rho_absolute", value, ours[0], ours[1], other)
    for measure, line in _TABLE_2.items():
        for source, value in zip(_DOMAINS, line, strict=True):
            add(
                "Table 2",
                f"pcbm {source}",
                measure,
                value,
                _ours(tables.get("leakage"), measure, method="pcbm", source=source),
            )
    table = pd.DataFrame(rows, columns=["place", "row", "measure", "paper", "ours", "note"])
    return table[table.groupby("place")["ours"].transform("count") > 0]
