"""The command that mends concepts."""

from typing import Annotated, Any

import typer

from cbm_audit.cli import options
from cbm_audit.core.errors import InputError

_BALANCE = "Balance present and absent within 'class', 'top-scores' or a concept's name."


def repair(
    activations: options.Activations,
    out: options.Out,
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
    scores: options.Scores = None,
    concept: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Change only this one. Repeatable.")] = None,
    balance_within: Annotated[str | None, typer.Option(metavar="WHAT", help=_BALANCE)] = None,
    only_thresholds: Annotated[bool, typer.Option("--only-thresholds", help="Keep the model's directions.")] = False,
    all_labels: Annotated[bool, typer.Option("--all-labels", help="Fit on the labels of test rows too.")] = False,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    label_codes: options.LabelCodes = None,
    list_separator: options.ListSeparator = None,
    long_columns: options.LongColumns = None,
    seed: options.Seed = 0,
) -> None:
    """Mend unfaithful concepts.

    --truth fits them again on true labels, with the help of --surrogate and --model if they are given. But --model with
    --auxiliary repairs shift without labels, and then --truth only evaluates it. Writes model.safetensors and
    evaluation.csv.
    """
    from cbm_audit.evidence.load import load
    from cbm_audit.evidence.sources import Sources
    from cbm_audit.models.model_file import FILE_NAME, REPAIR_OUTPUTS
    from cbm_audit.repairs import labels, shift
    from cbm_audit.repairs.evaluation import in_words
    from cbm_audit.repairs.from_arrays import cautions
    from cbm_audit.storage.csv_files import write_csv

    model_file = model / FILE_NAME if model and model.is_dir() else model
    options.check_out(out, (FILE_NAME, "evaluation.csv"), truth, surrogate, model_file)
    REPAIR_OUTPUTS.check(out)
    unused: dict[str, object] = {"--class-concepts": class_concepts, "--thresholds": thresholds}
    given: dict[str, Any] = {
        "model": model,
        "truth": options.truth_or_raters(truth, rater),
        "split": split,
        "groups": groups,
    }
    given["reading"] = options.how_to_read(
        id_column, ignore, class_column, split_codes, label_codes, list_separator, long_columns
    )
    how = labels.Options(tuple(concept or ()), balance_within, only_thresholds, all_labels)
    if model and auxiliary and not (given["truth"] and surrogate) and how == labels.Options():
        given |= {"auxiliary": auxiliary, "auxiliary_labels": auxiliary_labels, "auxiliary_groups": auxiliary_groups}
        evidence = load(Sources(activations, **given), "labeller")
        repaired, warnings = shift.repair_thresholds(evidence, seed), list(evidence.notes)
        unused |= {"--surrogate": surrogate, "--classes": classes, "--scores": scores}
    elif given["truth"]:
        evidence = load(Sources(activations, classes=classes, surrogate=surrogate, scores=scores, **given), "labeller")
        repaired, warnings = labels.repair_concepts(evidence, seed, how), cautions(evidence, how)
        unused |= {
            "--auxiliary": auxiliary,
            "--auxiliary-labels": auxiliary_labels,
            "--auxiliary-groups": auxiliary_groups,
        }
    else:
        raise InputError("Nothing to repair with. Give --truth, or for shift --model and --auxiliary.")
    assert repaired.evaluation is not None
    with REPAIR_OUTPUTS.saving(out) as draft:
        repaired.save(draft)
        write_csv(repaired.evaluation, draft / "evaluation.csv")
    warnings += [f"This kind of repair doesn't use {flag}." for flag, value in unused.items() if value]
    for warning in warnings:
        print(f"Warning: {warning}")
    print(f"{in_words(repaired.evaluation)}\nThe model is {out / FILE_NAME}; its table is {out / 'evaluation.csv'}")
