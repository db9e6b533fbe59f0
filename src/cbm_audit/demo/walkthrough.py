"""The demo's steps. They work in the current folder, so that each printed command has short paths."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import audit
from cbm_audit.core.seeds import generator
from cbm_audit.demo import scenes
from cbm_audit.inputs.images import load_image
from cbm_audit.models.model_file import FILE_NAME
from cbm_audit.report import wording
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.training.from_arrays import fit_model

_LEARNT_FROM, _IMAGES = 300, 600
_AGREEMENT = 0.8  # of stamp and stripes
_BATCH = 50
CHECK = (
    "cbm-audit check --activations activations.npz --model my-model --truth labels.csv --classes labels.csv "
    "--split labels.csv --images images --out my-audit"
)


def _say(text: str, indent: str = "") -> None:
    print(wording.wrapped(text, indent), flush=True)


def _activations(images: list[Image.Image]) -> np.ndarray:
    return np.concatenate([scenes.backbone(images[start : start + _BATCH]) for start in range(0, len(images), _BATCH)])


def _fit_model(seed: int) -> None:
    images, labels = scenes.draw_set(_LEARNT_FROM, _AGREEMENT, generator("demo", "old images", seed))
    guessed = labels[scenes.CONCEPTS].assign(striped=labels["stamped"])
    model = fit_model(_activations(images), guessed, method="probe", classes=labels["class"], seed=seed)
    model.save(Path("my-model") / FILE_NAME)


def _write_inputs(folder: Path, name: str, seed: int) -> None:
    images, labels = scenes.draw_set(_IMAGES, _AGREEMENT, generator("demo", name, seed))
    ids = [f"{name}{number:03d}.jpg" for number in range(_IMAGES)]
    files = [folder / "images" / each for each in ids]
    (folder / "images").mkdir(parents=True)
    for file, image in zip(files, images, strict=True):
        image.save(file, quality=95)
    np.savez(folder / "activations.npz", activations=_activations(list(map(load_image, files))), ids=ids)
    rows = pd.DataFrame({"id": ids, "split": np.where(np.arange(_IMAGES) % 2, "test", "train")})
    write_csv(pd.concat([rows, labels], axis=1), folder / "labels.csv")


def _audit(model: str, folder: Path, out: str, seed: int) -> AuditReport:
    tables: dict[str, Any] = dict.fromkeys(("truth", "classes", "split"), folder / "labels.csv")
    report = audit(folder / "activations.npz", model=model, images=folder / "images", seed=seed, **tables)
    report.save(out)
    return report


def _show_verdicts(report: AuditReport) -> None:
    for row in report.concepts.itertuples():
        line = f"{row.concept}: {row.verdict}, with an AUROC of {row.auroc:.2f}."
        if row.verdict != "faithful":
            line = f"{row.concept}: {row.verdict}. {row.reason}"
        _say(line, "   ")
    _say(f"Class accuracy is {report.summary['acc_head']:.2f}.", "   ")


def _point_at_shortcuts(report: AuditReport) -> None:
    page = Path("audit", "report.html").absolute().as_uri()
    for row in report.concepts.query("cause == 'reads_concept'").itertuples():
        _say(
            f"So the audit caught the shortcut: the score for '{row.concept}' reads '{row.rival}'. Its false alarms "
            "and misses show it:",
            "   ",
        )
        print(f"   {page}#c{row.Index}", flush=True)


def walk_through(run_command: Callable[[list[str]], None], seed: int) -> list[str]:
    """Returns the folders of the audits that it wrote."""
    _say(
        f"1. Fitting a concept bottleneck model on {_LEARNT_FROM} drawn images, with a few image filters standing in "
        "for a backbone. Stripes mostly come with a stamp in the top left corner, and the labels that the model "
        "learns from take every stamped object for a striped one."
    )
    _fit_model(seed)
    _say(f"2. Auditing it on {_IMAGES} new images that have true labels.")
    _write_inputs(Path(), "new", seed)
    before = _audit("my-model", Path(), "audit", seed)
    _show_verdicts(before)
    _point_at_shortcuts(before)

    steps = wording.next_steps(before._content())
    repair = next((step for step in steps if step.command.startswith("cbm-audit repair ")), None)
    if repair is None:
        _say("3. The audit found no repair that helps, so there is none to run.")
        return ["audit"]
    _say(f"3. Following the audit's advice: {repair.text}")
    print(f"   {repair.command}", flush=True)
    words = shlex.split(repair.command)
    run_command(words[1:])

    _say("4. Auditing the repaired model, on fresh images, since a repair may use every label.")
    _write_inputs(Path("fresh"), "fresh", seed)
    _show_verdicts(_audit(words[words.index("--out") + 1], Path("fresh"), "audit-repaired", seed))
    return ["audit", "audit-repaired"]
