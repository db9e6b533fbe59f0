"""The command that names a model's units."""

from pathlib import Path
from typing import Annotated, Any

import cbm_audit
from cbm_audit.cli import options


@options.with_groups
def name(
    *,
    out: options.Out,
    scores: Annotated[Path | None, options.file_option("The units' values, a column a unit. May be sparse.")] = None,
    truth: options.Truth,
    surrogate: Annotated[Path | None, options.file_option("A labeller's scores, a column a word.")] = None,
    activations: options.OptionalActivations = None,
    model: options.Model = None,
    rows: options.Rows,
    images: options.Images = None,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Name unnamed units, such as a sparse autoencoder's.

    Give --scores, or --activations and --model. Names come from --truth, or as suggestions from --surrogate. They are
    chosen on some rows and judged on others. Writes report.html, report.json, concepts.csv and coverage.csv.
    """
    from cbm_audit.naming import result, wording

    inputs: dict[str, Any] = rows | {"scores": scores, "truth": truth, "surrogate": surrogate}
    result.OUTPUTS.check(out, inputs)
    report = cbm_audit.name_units(activations=activations, model=model, images=images, seed=seed, **inputs, **reading)
    print(wording.terminal_summary(report._save(out), f"The report is {out / 'report.html'}"))
