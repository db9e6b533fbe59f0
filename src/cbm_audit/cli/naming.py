"""The command that names a model's units."""

from pathlib import Path
from typing import Annotated

from cbm_audit.cli import options


def name(
    out: options.Out,
    scores: Annotated[Path | None, options.file_option("The units' values, a column a unit. May be sparse.")] = None,
    truth: options.Truth = None,
    rater: options.Raters = None,
    surrogate: Annotated[Path | None, options.file_option("A labeller's scores, a column a word.")] = None,
    activations: options.OptionalActivations = None,
    model: options.Model = None,
    split: options.Split = None,
    groups: options.Groups = None,
    classes: options.Classes = None,
    images: options.Images = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    label_codes: options.LabelCodes = None,
    list_separator: options.ListSeparator = None,
    long_columns: options.LongColumns = None,
    seed: options.Seed = 0,
) -> None:
    """Name unnamed units, such as a sparse autoencoder's.

    Give --scores, or --activations and --model. Names come from --truth, or as suggestions from --surrogate. They are
    chosen on some rows and judged on others. Writes report.html, report.json, concepts.csv and coverage.csv.
    """
    from cbm_audit.naming import from_labeller, result, wording
    from cbm_audit.naming.run import name_units

    written = ("concepts.csv", "coverage.csv", from_labeller.FILE_NAME)
    options.check_out(out, written, scores, truth, surrogate, split, groups, classes)
    result.OUTPUTS.check(out)
    report = name_units(
        scores,
        truth=options.truth_or_raters(truth, rater),
        surrogate=surrogate,
        split=split,
        groups=groups,
        classes=classes,
        images=images,
        seed=seed,
        activations=activations,
        model=model,
        **options.how_to_read(id_column, ignore, class_column, split_codes, label_codes, list_separator, long_columns),
    )
    print(wording.terminal_summary(report._save(out), f"The report is {out / 'report.html'}"))
