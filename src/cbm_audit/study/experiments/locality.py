"""Where each concept of each model looks: the audit, with the hiding test."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from cbm_audit.auditing.check_lists import CHECKS
from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.core.settings import LocalPath
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import with_model
from cbm_audit.inputs.regions import as_marks
from cbm_audit.inputs.regions.marks import RegionOptions
from cbm_audit.locality.areas import MAX_IMAGES, POINT_RADIUS, Geometry
from cbm_audit.locality.check import Judges, audit_with_hiding, judge_hiding
from cbm_audit.locality.gaps import share_of_gap
from cbm_audit.locality.matching import image_ids, own_regions
from cbm_audit.report import style
from cbm_audit.storage.store import Store, open_store
from cbm_audit.study.experiments.experiment import Needs, OnModels, Saved, Tables
from cbm_audit.study.experiments.study_data import StudyData, labelled

_COLUMNS = [
    *("concept", "verdict", "cause", "auroc", "region", "locality", "n_hidden"),
    *(
        f"{name}{end}"
        for name in ("share_lost", "share_lost_swapped", "share_lost_elsewhere")
        for end in ("", "_low", "_high")
    ),
    *("elsewhere", "relies_on"),
]
_PANELS_ACROSS = 3


class Locality(OnModels):
    kind: Literal["locality"]
    regions: LocalPath | None = None
    region_of: LocalPath | dict[str, str | list[str]] | None = None
    region_units: str | None = None
    box_format: str | None = None
    mask_values: dict[str, int | str | list[int | str]] | None = None
    images: Annotated[int, Field(ge=20, strict=True)] = MAX_IMAGES
    point_radius: Annotated[float, Field(ge=0.01, le=0.5)] = POINT_RADIUS
    rules: dict[str, float] = Field(default_factory=dict)

    rule: ClassVar = "measure_locality"
    title: ClassVar = "Where the concepts look"
    about: ClassVar = (
        "A concept's gap is the mean score of test images with it, less that of those without. A concept that looks at "
        "its own region loses its gap when that is hidden. These verdicts, for the first seed, count that test too."
    )
    tables: ClassVar = ("locality", "locality_counts", "dropped_concepts")
    shown: ClassVar = ("locality_counts",)

    def needs(self, task: str) -> Needs:
        return replace(super().needs(task), hidden=True)

    def region_options(self) -> RegionOptions:
        return RegionOptions(self.region_units, self.box_format, self.mask_values)

    def misfits(self) -> Iterator[str]:
        yield from super().misfits()
        try:
            VerdictRules.of(self.rules, "rules")
            self.region_options()
        except InputError as error:
            yield str(error)
        if self.region_of and not self.regions:
            yield "has region_of, but no regions. Give those too"

    def check(self, data: StudyData) -> None:
        if not (data.task.truth.is_labelled & data.task.samples.is_test).any():
            raise InputError("The hiding test needs true labels for test images. Add them, or drop the experiment.")
        if self.regions:
            ids = data.task.population.ids
            marks = as_marks(self.regions, ids, self.region_options())
            own_regions(data.task.concepts, marks.names, self.region_of)
            image_ids(marks, ids)

    def run(self, data: StudyData, folder: Path) -> Tables:
        assert data.hidden is not None
        seed, store, tables = data.scope.seeds[0], open_store(data.hidden), []
        for name, method in data.scope.models.items():
            print(f"Auditing {name}.", flush=True)
            evidence = with_model(method.task(data.sources, seed), data.model(name, seed))
            table = _audited(evidence, store, VerdictRules.of(self.rules), seed, folder / name)
            tables.append(labelled(table, backbone=data.scope.backbone, subject=name, seed=seed))
        joined = pd.concat(tables)
        return {"locality": joined, "locality_counts": _counts(joined)}

    def figures(self, has_images: bool) -> dict[str, str]:
        return {"": "The share of each concept's gap that is lost when its region, or another area, is hidden."}

    def draw(self, ending: str, saved: Saved) -> Figure:
        by_model = saved.table("locality").groupby("subject", sort=False)
        columns, rows = min(len(by_model), _PANELS_ACROSS), -(-len(by_model) // _PANELS_ACROSS)
        figure = Figure(figsize=(max(3.3 * columns, 5.5), 3 * rows + 0.6))
        panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
        for axes in panels[len(by_model) :]:
            axes.remove()
        for axes, (name, table) in zip(panels, by_model, strict=False):
            axes.axhline(0, color="#cccccc", linewidth=0.8, zorder=0)
            axes.vlines(table["auroc"], table["share_lost_elsewhere"], table["share_lost"], "#dddddd", zorder=0)
            axes.plot(table["auroc"], table["share_lost_elsewhere"], "k_", markersize=5, label="costliest other area")
            for verdict, (colour, marker) in style.VERDICTS.items():
                own = table[table["verdict"] == verdict]
                axes.scatter(own["auroc"], own["share_lost"], 20, colour, marker=marker, label=f"own region: {verdict}")
            axes.set_title(style.short(name))
            axes.set_xlabel("AUROC")
        figure.supylabel("Share of the gap lost", fontsize="medium")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return figure


def _audited(evidence: Evidence, store: Store, rules: VerdictRules, seed: int, folder: Path) -> pd.DataFrame:
    assert evidence.model is not None
    details, ids = store.details, evidence.samples.ids
    case = prepare(replace(evidence, notes=(*evidence.notes, *details.get("notes", ()))), rules, seed)
    geometry, row_of = Geometry.from_json(details["geometry"]), {name: row for row, name in enumerate(ids)}
    rows = np.array([row_of[name] for name in details["images"]])
    changes = geometry.changes()
    hidden, changed = np.split(evidence.model.project(store.read()), [len(geometry.pairs(changes))])
    regions = {name_key(concept): tuple(names) for concept, names in details["regions"].items()}
    own = [regions.get(name_key(concept), ()) for concept in evidence.concepts]
    judges = Judges.of(case, pd.Index(ids).get_indexer(case.samples.ids), len(ids))
    tested = judge_hiding(case, own, judges, rows, geometry, geometry.by_change(changes, hidden).__getitem__)
    report = audit_with_hiding(case, tested, CHECKS)
    report.save(folder)

    exact = np.full(len(evidence.concepts), np.nan)
    for concept, name in enumerate(evidence.concepts):
        if name in details["counterfactuals"] and concept < changed.shape[1]:
            found, after = tested.hidden[concept], changed[:, concept].reshape(len(rows), -1)
            drops, known = found.scores - after[:, details["counterfactuals"].index(name)], found.is_labelled
            exact[concept] = share_of_gap(drops[known], found.scores[known], found.sides.select(known)).value
    return report.concepts.reindex(columns=_COLUMNS).assign(share_lost_counterfactual=exact)


def _counts(table: pd.DataFrame) -> pd.DataFrame:
    outcomes = ("local", "unclear", "not local", "elsewhere", "not tested")
    flags = {outcome.replace(" ", "_"): table["locality"] == outcome for outcome in outcomes}
    flags["local_and_faithful"] = flags["local"] & (table["verdict"] == "faithful")
    counts = pd.DataFrame(flags).groupby(table["subject"].to_numpy(), sort=False).sum()
    means = table.groupby("subject", sort=False)[["share_lost", "share_lost_elsewhere"]].mean().add_prefix("mean_")
    return pd.concat([counts, means], axis=1).rename_axis("subject").reset_index()
