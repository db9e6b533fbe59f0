"""Commands for users who already have activations."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbm_audit.cli import images as from_images
from cbm_audit.cli import options
from cbm_audit.core.errors import InputError


def _rules(settings: list[str]) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (setting.split("=") for setting in settings)}
    except ValueError:
        raise InputError(f"--rule got {settings}. Write NAME=NUMBER, as in --rule good_auroc=0.95.") from None


def check(
    out: options.Out,
    activations: options.OptionalActivations = None,
    scores: options.Scores = None,
    predictions: Annotated[Path | None, options.file_option("That model's predicted classes, or its logits.")] = None,
    surrogate: options.Surrogate = None,
    truth: options.Truth = None,
    rater: options.Raters = None,
    auxiliary: options.Auxiliary = None,
    auxiliary_labels: options.AuxiliaryLabels = None,
    classes: options.Classes = None,
    class_concepts: options.ClassConcepts = None,
    model: options.Model = None,
    split: options.Split = None,
    groups: options.Groups = None,
    auxiliary_groups: options.AuxiliaryGroups = None,
    thresholds: options.Thresholds = None,
    images: options.Images = None,
    scorer: from_images.Scorer = None,
    concepts: from_images.Concepts = None,
    backbone: from_images.Backbone = None,
    layer: from_images.Layer = "output",
    pooling: from_images.Pooling = None,
    regions: from_images.Regions = None,
    region_of: from_images.RegionOf = None,
    max_images: from_images.MaxImages = 300,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    label_codes: options.LabelCodes = None,
    list_separator: options.ListSeparator = None,
    long_columns: options.LongColumns = None,
    measure: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also report ois, ctl, icl or nec. Repeatable.")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Change a verdict rule. Repeatable.")
    ] = None,
    seed: options.Seed = 0,
    fail_on_unfaithful: Annotated[
        bool, typer.Option("--fail-on-unfaithful", help="Exit with 1 if any concept is.")
    ] = False,
) -> None:
    """Give each concept a verdict.

    Runs the checks that the inputs allow, and writes report.html, report.json, concepts.csv and figures/.
    """
    from cbm_audit.report import outputs

    tables: dict[str, Any] = {
        "surrogate": surrogate,
        "truth": truth,
        "auxiliary_labels": auxiliary_labels,
        "classes": classes,
    }
    tables |= {"class_concepts": class_concepts, "split": split, "scores": scores, "predictions": predictions}
    tables |= {"groups": groups, "auxiliary_groups": auxiliary_groups}
    options.check_out(out, ("concepts.csv",), activations, Path(thresholds) if thresholds else None, *tables.values())
    outputs.AUDIT.check(out)
    tables["truth"] = options.truth_or_raters(truth, rater)
    where: dict[str, Any] = {"regions": regions, "region_of": region_of, "max_images": max_images}
    audit = from_images.auditor(
        out, scorer, concepts=concepts, backbone=backbone, layer=layer, pooling=pooling, **where
    )
    report = audit(
        activations,
        **tables,
        auxiliary=auxiliary,
        model=model,
        thresholds=thresholds,
        seed=seed,
        rules=_rules(rule or []),
        measures=measure or (),
        images=images,
        **options.how_to_read(id_column, ignore, class_column, split_codes, label_codes, list_separator, long_columns),
    )
    report.save(out)
    print(report._summary(f"The report is {out / 'report.html'}"))
    if fail_on_unfaithful and (report.concepts["verdict"] == "unfaithful").any():
        raise typer.Exit(1)


def sheet(
    out: options.Out,
    budget: Annotated[int, typer.Option(metavar="N", help="How many images you will label.", show_default=False)],
    activations: options.OptionalActivations = None,
    scores: options.Scores = None,
    surrogate: options.Surrogate = None,
    model: options.Model = None,
    truth: Annotated[Path | None, options.file_option("Labels that you have. The sheet adds to them.")] = None,
    rater: options.Raters = None,
    concepts: Annotated[
        Path | None, options.file_option("Concept names, one a line. By default, those of the other inputs.")
    ] = None,
    images: options.Images = None,
    split: options.Split = None,
    groups: options.Groups = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    label_codes: options.LabelCodes = None,
    list_separator: options.ListSeparator = None,
    long_columns: options.LongColumns = None,
    seed: options.Seed = 0,
) -> None:
    """Draw rows to label, as a sheet for --truth.

    The rows are a uniform sample, of the test rows if --split is given. Rows that --surrogate scored come first. Also
    says what size of error that many labels can detect.
    """
    from cbm_audit import label_sheet

    given: dict[str, Any] = {"images": images, "model": model, "split": split, "surrogate": surrogate}
    given |= {"scores": scores, "truth": options.truth_or_raters(truth, rater), "groups": groups}
    given |= options.how_to_read(
        id_column, ignore, class_column, split_codes, label_codes, list_separator, long_columns
    )
    print(label_sheet(activations, concepts, out, budget=budget, seed=seed, **given))
    print(f"Fill in {out / 'labels.xlsx'} (or labels.csv) with 1 or 0, and give it to --truth.")
