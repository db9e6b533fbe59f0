"""A study's tables: those of its experiments joined by name, and their means over seeds."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cbm_audit.study.experiments import paper
from cbm_audit.study.experiments.experiment import Experiment, Saved
from cbm_audit.study.experiments.study_data import labelled


def table_names(experiments: Mapping[str, Experiment], has_training: bool, beside_paper: bool) -> list[str]:
    names = {name for experiment in experiments.values() for name in experiment.tables}
    names |= {f"{name}_summary" for experiment in experiments.values() for name in experiment.summaries}
    return sorted([*names, *["backbone"] * has_training, *["paper_comparison"] * beside_paper])


def _summary(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Mean and standard deviation over seeds."""
    keys = ["experiment", *keys]
    if table.empty:
        return pd.DataFrame(columns=keys)
    measures = [
        name
        for name in table.select_dtypes(["number", "bool"])
        if name not in (*keys, "seed") and not name.endswith(("_low", "_high"))
    ]
    by_seed = table.groupby([*keys, "seed"], sort=False, dropna=False)[measures].mean().reset_index()
    grouped = by_seed.groupby(keys, sort=False, dropna=False)[measures]
    both = pd.concat([grouped.mean(), grouped.std().add_suffix("_sd")], axis=1)
    return both[[column for name in measures for column in (name, f"{name}_sd")]].reset_index()


def _join(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """A part without rows would turn the others' numbers into objects."""
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def joined_tables(
    experiments: Mapping[str, Experiment], folders: dict[str, Path], trainings: dict[str, Path], beside_paper: bool
) -> dict[str, pd.DataFrame]:
    """`folders` hold the experiments' own tables, and `trainings` those of the ConvNets."""
    parts = defaultdict(list)
    for name, folder in sorted(trainings.items()):
        parts["backbone"].append(labelled(Saved(folder).table("backbone"), experiment=name))
    for name, experiment in sorted(experiments.items()):
        for table in experiment.tables:
            parts[table].append(labelled(Saved(folders[name]).table(table), experiment=name))
    tables = {name: _join(found) for name, found in parts.items()}
    for experiment in experiments.values():
        tables |= {f"{name}_summary": _summary(tables[name], keys) for name, keys in experiment.summaries.items()}
    if beside_paper:
        tables["paper_comparison"] = paper.comparison(tables)
    return tables
