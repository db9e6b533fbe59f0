"""Commands for users who already have activations."""

from pathlib import Path
from typing import Annotated, Any

import typer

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
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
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
    from cbm_audit import audit

    tables: dict[str, Any] = {
        "surrogate": surrogate,
        "truth": truth,
        "auxiliary_labels": auxiliary_labels,
        "classes": classes,
    }
    tables |= {"class_concepts": class_concepts, "split": split, "scores": scores, "predictions": predictions}
    tables |= {"groups": groups, "auxiliary_groups": auxiliary_groups}
    options.check_out(out, ("concepts.csv",), activations, Path(thresholds) if thresholds else None, *tables.values())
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
        **options.how_to_read(id_column, ignore, class_column, split_codes),
    )
    report.save(out)
    print(report._summary(f"The report is {out / 'report.html'}"))
    if fail_on_unfaithful and (report.concepts["verdict"] == "unfaithful").any():
        raise typer.Exit(1)


def sheet(
    activations: options.Activations,
    out: options.Out,
    budget: Annotated[int, typer.Option(metavar="N", help="How many images you will label.", show_default=False)],
    surrogate: options.Surrogate = None,
    model: options.Model = None,
    concepts: Annotated[
        Path | None, options.file_option("Concept names, one a line. By default, the model's or the surrogate's.")
    ] = None,
    images: options.Images = None,
    split: options.Split = None,
    seed: options.Seed = 0,
) -> None:
    """Draw rows to label, as a sheet for --truth.

    The rows are a uniform sample, of the test rows if --split is given. Rows that --surrogate scored come first. Also
    says what size of error that many labels can detect.
    """
    from cbm_audit import label_sheet
    from cbm_audit.evidence.gather import gather

    options.check_out(out)
    evidence = gather(activations, may_sample=True, surrogate=surrogate, model=model)
    if not concepts and not evidence.concepts:
        raise InputError("The sheet needs concept names. Give --concepts, --surrogate or --model.")
    names = concepts or evidence.concepts
    given: dict[str, Any] = {"images": images, "model": evidence.model, "split": split, "surrogate": surrogate}
    print(label_sheet(evidence.as_given.activations, names, out, budget=budget, seed=seed, **given))
    print(f"Fill in {out / 'labels.xlsx'} (or labels.csv) with 1 or 0, and give it to --truth.")


def repair(
    activations: options.Activations,
    out: options.Out,
    surrogate: options.Surrogate = None,
    truth: options.Truth = None,
    auxiliary: options.Auxiliary = None,
    auxiliary_labels: options.AuxiliaryLabels = None,
    classes: options.Classes = None,
    class_concepts: options.ClassConcepts = None,
    model: options.Model = None,
    split: options.Split = None,
    groups: options.Groups = None,
    auxiliary_groups: options.AuxiliaryGroups = None,
    thresholds: options.Thresholds = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    seed: options.Seed = 0,
) -> None:
    """Mend unfaithful concepts.

    --truth with --surrogate or --model repairs label bias. But --model with --auxiliary repairs shift, and then --truth
    only evaluates it. Writes model.safetensors and evaluation.csv.
    """
    from cbm_audit.evidence.reviewed import gather_with_review
    from cbm_audit.models.concept_model import FILE_NAME
    from cbm_audit.repairs import labels as label_repair
    from cbm_audit.repairs import shift as shift_repair
    from cbm_audit.repairs.evaluation import in_words
    from cbm_audit.storage.csv_files import write_csv

    options.check_out(
        out, (FILE_NAME, "evaluation.csv"), truth, surrogate, model / FILE_NAME if model and model.is_dir() else model
    )
    unused: dict[str, object] = {"--class-concepts": class_concepts, "--thresholds": thresholds}
    shared: dict[str, Any] = {"truth": truth, "split": split, "groups": groups}
    shared |= options.how_to_read(id_column, ignore, class_column, split_codes)
    if truth and (surrogate or (model and not auxiliary)):
        source: dict[str, Any] = {"surrogate": surrogate} if surrogate else {"model": model}
        evidence = gather_with_review(activations, classes=classes, **source, **shared)
        mend, warnings = label_repair.mend, [label_repair.dependence_warning(evidence)]
        unused |= {"--model": surrogate and model, "--auxiliary": auxiliary, "--auxiliary-labels": auxiliary_labels}
        unused |= {"--auxiliary-groups": auxiliary_groups}
    elif model and auxiliary:
        source = {"auxiliary": auxiliary, "auxiliary_labels": auxiliary_labels, "auxiliary_groups": auxiliary_groups}
        evidence = gather_with_review(activations, model=model, **source, **shared)
        mend, warnings = shift_repair.mend, []
        unused |= {"--surrogate": surrogate, "--classes": classes, "a review as --truth": evidence.review}
    else:
        raise InputError(
            "Nothing to repair with. Give --surrogate and --truth, or --model and --truth, for label bias; or --model "
            "and --auxiliary for shift."
        )
    mended = mend(evidence, seed)
    assert mended.evaluation is not None
    mended.save(out / FILE_NAME)
    write_csv(mended.evaluation, out / "evaluation.csv")
    warnings += [f"This kind of repair doesn't use {flag}." for flag, given in unused.items() if given]
    for note in filter(None, [*evidence.notes, *warnings]):
        print(f"Warning: {note}")
    print(f"{in_words(mended.evaluation)}\nThe model is {out / FILE_NAME}; its table is {out / 'evaluation.csv'}")
