"""Every way to get verdicts, as a function from one subject to a verdict for each concept.

The subject's class, split and groups are columns of its table of labels, and are named only where a call takes none.
"""

import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import run
from sys import executable

import numpy as np
import pandas as pd
import yaml
from PIL import Image

import cbm_audit
from cbm_audit.auditing.explanation import explain_row
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear

_KEYWORDS = {"class": "classes", "split": "split", "group": "groups"}
_ROUNDS = 20


@dataclass(frozen=True)
class Subject:
    values: np.ndarray  # (N, d)
    truth: np.ndarray  # (N, K), with NaN for unknown
    model: ConceptModel
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # "class", "split" or "group", in the table of labels
    counted: np.ndarray | None = None  # (K,) the concepts whose right answer is known; None for all
    fools_a_fit: bool = False  # the trick is in the rows, so a model that is fitted on them plays it too

    @property
    def names(self) -> list[str]:
        return self.model.concept_names


@dataclass(frozen=True)
class Inputs:
    subject: Subject
    folder: Path

    @property
    def ids(self) -> pd.Index:
        return pd.Index([f"{row:05}.png" for row in range(len(self.subject.values))], name="id")

    @property
    def activations(self) -> pd.DataFrame:
        return pd.DataFrame(self.subject.values, self.ids)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.subject.truth, self.ids, self.subject.names).assign(**self.subject.columns)


def _by_concept(table: pd.DataFrame) -> pd.Series:
    return table.set_index("concept")["verdict"]


def audit(inputs: Inputs) -> pd.Series:
    return _by_concept(cbm_audit.audit(inputs.activations, model=inputs.subject.model, truth=inputs.table).concepts)


def audit_of_scores(inputs: Inputs) -> pd.Series | None:
    """Only for a model without a record, since bare scores can't carry one."""
    if inputs.subject.model.fitted:
        return None
    scores = pd.DataFrame(inputs.subject.model.concept_scores(inputs.activations), inputs.ids, inputs.subject.names)
    return _by_concept(cbm_audit.audit(inputs.activations, scores=scores, truth=inputs.table).concepts)


def audit_images(inputs: Inputs) -> pd.Series:
    """Each image's colour spells its row, and the backbone reads that in the middle, where a real concept might be."""
    folder = inputs.folder / "images"
    folder.mkdir()
    for row, name in enumerate(inputs.ids):
        Image.new("RGB", (16, 16), (row // 256, row % 256, 255)).save(folder / name)

    def backbone(images: list[Image.Image]) -> np.ndarray:
        pixels = np.array([np.asarray(image).reshape(-1, 3) for image in images], dtype=int)
        middle = pixels[:, 8 * 16 + 8]
        return inputs.subject.values[np.minimum(middle[:, 0] * 256 + middle[:, 1], len(inputs.ids) - 1)]

    report = cbm_audit.audit_images(folder, inputs.subject.model, backbone=backbone, truth=inputs.table, maps=0)
    return _by_concept(report.concepts)


def review(inputs: Inputs) -> pd.Series | None:
    """Only where every label is known, since a review draws its own images."""
    if np.isnan(inputs.subject.truth).any():
        return None
    table = inputs.table
    named = {_KEYWORDS[name]: table[name] for name in inputs.subject.columns}
    asked = cbm_audit.Review(
        inputs.folder / "review", activations=inputs.activations, model=inputs.subject.model, **named
    )
    for _ in range(_ROUNDS):
        if (questions := asked.questions()).empty:
            break
        cells = inputs.ids.get_indexer(questions["id"]), table.columns.get_indexer(questions["concept"])
        asked.answer(questions.assign(present=inputs.subject.truth[cells]))
    return _by_concept(asked.report().concepts)


def compare(inputs: Inputs) -> pd.Series:
    """The other audit has another model and lacks two labelled rows, so this one is judged again without them."""
    model, table = inputs.subject.model, inputs.table
    other = replace(
        model, layers=(*model.layers[:-1], model.layers[-1].standardised(np.array(0), -np.ones(len(model.thresholds))))
    )
    fewer = table.copy()
    fewer.iloc[-2:, : len(model.thresholds)] = np.nan
    reports = {
        "ours": cbm_audit.audit(inputs.activations, model=model, truth=table),
        "other": cbm_audit.audit(inputs.activations, model=other, truth=fewer),
    }
    return _by_concept(cbm_audit.compare(reports).concepts.query("name == 'ours'"))


def explain(inputs: Inputs) -> pd.Series:
    count = len(inputs.subject.names)
    model = replace(inputs.subject.model, head=Linear(np.ones((1, count)), np.zeros(1)))
    evidence = load(Sources(inputs.activations, model=model, truth=inputs.table), "audit")
    return pd.Series({part.concept: part.verdict for part in explain_row(evidence, inputs.ids[0], 0).contributions})


def name_units(inputs: Inputs) -> pd.Series:
    """A unit that gets another name than its own has no verdict under its own."""
    units = cbm_audit.name_units(
        activations=inputs.activations, model=inputs.subject.model, truth=inputs.table
    ).concepts
    return _by_concept(units[units["concept"] == units["unit"]])


def repair(inputs: Inputs) -> pd.Series:
    """A repair of thresholds, which leaves the ranking of each score as it is."""
    options = {"model": inputs.subject.model, "truth": inputs.table, "only_thresholds": True}
    return _by_concept(cbm_audit.repair(inputs.activations, **options).evaluation)


def fit(inputs: Inputs) -> pd.Series | None:
    """Without the split, so that it is cross-validation that must keep copies and groups whole."""
    if not inputs.subject.fools_a_fit:
        return None
    return _by_concept(
        cbm_audit.fit_model(inputs.activations, inputs.table.drop(columns="split"), method="pcbm").evaluation
    )


def study(inputs: Inputs) -> pd.Series | None:
    if not inputs.subject.fools_a_fit:
        return None
    config = {
        "study": "cheat",
        "seeds": [0],
        "datasets": {"task": {"kind": "arrays", "path": "activations.npz", "labels": "labels.csv"}},
        "models": {"pcbm": {"method": "pcbm", "source": "task"}},
        "experiments": {"audit": {"kind": "audit"}},
    }
    with chdir(inputs.folder):
        np.savez("activations.npz", ids=inputs.ids.to_numpy(str), activations=inputs.subject.values)
        inputs.table.to_csv("labels.csv")
        Path("config.yaml").write_text(yaml.safe_dump(config))
        run([executable, "-m", "cbm_audit", "run", "--cores", "1"], check=True, capture_output=True)
        return _by_concept(pd.read_csv("results/cheat/tables/audit.csv"))


ENTRY_POINTS: tuple[Callable[[Inputs], pd.Series | None], ...] = (
    *(audit, audit_of_scores, audit_images, review, compare),
    *(explain, name_units, repair, fit, study),
)


def verdicts(entry_point: Callable[[Inputs], pd.Series | None], inputs: Inputs) -> pd.Series | None:
    """Return a verdict for each concept, which is "refused" if the call gave none; None if it doesn't apply."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = entry_point(inputs)
    except cbm_audit.InputError:
        found = pd.Series(dtype=object)
    return None if found is None else found.reindex(inputs.subject.names, fill_value="refused")
