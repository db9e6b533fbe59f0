"""Commands for users who already have activations."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cbm_audit
from cbm_audit.cli import images as from_images
from cbm_audit.cli import options


@options.with_groups
def check(
    *,
    out: options.Out,
    activations: options.OptionalActivations = None,
    scores: options.Scores = None,
    predictions: Annotated[Path | None, options.file_option("That model's predicted classes, or its logits.")] = None,
    head: options.Head = None,
    surrogate: options.Surrogate = None,
    truth: options.Truth,
    rows: options.Rows,
    by: Annotated[Path | None, options.file_option(options.BY)] = None,
    auxiliary: options.Auxiliary,
    class_concepts: options.ClassConcepts = None,
    model: options.Model = None,
    thresholds: options.Thresholds = None,
    images: options.Images = None,
    scorer: from_images.Scorer = None,
    image_options: from_images.ImageOptions,
    region_options: from_images.RegionOptions,
    reading: options.Reading,
    measure: Annotated[list[str] | None, options.name_option("Also report ois, ctl, icl or nec. Repeatable.")] = None,
    rules: options.Rules,
    seed: options.Seed = 0,
    fail_on_unfaithful: Annotated[
        bool, typer.Option("--fail-on-unfaithful", help="Exit with 1 if any concept is, or none can be measured.")
    ] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="REPORT", help="An earlier audit. Exit with 1 if a concept got worse.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Print every finding, warning and step.")] = False,
) -> None:
    """Give each concept a verdict.

    Runs the checks that the inputs allow, and writes report.html, report.json, concepts.csv, tables/ and figures/.
    """
    from cbm_audit.auditing import gate
    from cbm_audit.report import outputs, screen, wording

    inputs = {
        "activations": activations,
        "scores": scores,
        "predictions": predictions,
        "surrogate": surrogate,
        "truth": truth,
        "class_concepts": class_concepts,
        "model": model,
        "thresholds": thresholds,
        "images": images,
        "by": by,
        **rows,
        **auxiliary,
    }
    outputs.AUDIT.check(out, inputs)
    keywords: dict[str, Any] = (
        inputs | reading | {"seed": seed, "rules": rules, "measures": measure or (), "head": head}
    )
    earlier = baseline and gate.read_baseline(baseline, out)
    reads_images = images and model and activations is None  # as a model from `build` does by itself
    if scorer is None and image_options["backbone"] is None and not reads_images:
        from_images.refuse_unused(image_options | region_options)
        report = cbm_audit.audit(**keywords)
    else:
        report = from_images.audit(out, scorer, **keywords, **image_options, **region_options)
    report.save(out)
    content, where = report._content(), f"The report is {out / 'report.html'}"
    print(wording.terminal_summary(content, where) if verbose else screen.one_screen(content, where))
    failures = gate.unfaithful_or_unmeasured(content) if fail_on_unfaithful else []
    failures += gate.worse_than(content, earlier) if earlier else []
    if failures:
        print(*(wording.wrapped(f"Failed: {failure}") for failure in failures), sep="\n")
        raise typer.Exit(1)


@options.with_groups
def sheet(
    *,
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
    rows: options.Rows,
    for_repair: Annotated[bool, typer.Option("--for-repair", help="Draw training rows instead.")] = False,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Draw rows to label, as a sheet for --truth.

    The rows are a uniform sample, of the test rows if --split is given. Rows that --surrogate scored come first. Also
    says what size of error that many labels can detect.
    """
    labelled = options.truth_or_raters(truth, rater)
    given: dict[str, Any] = (
        reading | rows | {"scores": scores, "surrogate": surrogate, "truth": labelled, "for_repair": for_repair}
    )
    print(
        cbm_audit.label_sheet(activations, concepts, out, budget=budget, images=images, model=model, seed=seed, **given)
    )
    answers = "1 or 0, or grades where they apply" if "types" in reading else "1 or 0"
    print(f"Fill in {out / 'labels.xlsx'} (or labels.csv) with {answers}, and give it to --truth.")
