"""Commands for users who already have activations."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbm_audit.core.errors import InputError


def _file(text: str) -> Any:
    return typer.Option(help=text, metavar="FILE", show_default=False)


_ACTIVATIONS = "The task's activations: .npy, .npz, .pt, .safetensors, Zarr or a table."
Activations = Annotated[Path, _file(_ACTIVATIONS)]
Groups = Annotated[Path | None, _file("Each row's patient, scene or other cluster: an array, or a 'group' column.")]
AuxiliaryGroups = Annotated[Path | None, _file("The same for the auxiliary set.")]
Surrogate = Annotated[Path | None, _file("A labeller's labels or scores, or a VLG-CBM annotation folder.")]
Truth = Annotated[Path | None, _file("True concept labels, for some rows or all. Empty cells are unknown.")]
Auxiliary = Annotated[Path | None, _file("Activations of the set that the concepts were learnt on.")]
AuxiliaryLabels = Annotated[Path | None, _file("Concept labels of the auxiliary set.")]
Classes = Annotated[Path | None, _file("Each row's class: an array, or a table with a 'class' or 'label' column.")]
Split = Annotated[Path | None, _file("'train' or 'test' for each row: an array, or a table with a 'split' column.")]
ClassConcepts = Annotated[Path | None, _file("Which concepts each class has, for the oracle head.")]
Model = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="A PCBM, LF-CBM or VLG-CBM model, weight arrays, or a model saved here."),
]
Thresholds = Annotated[
    str | None,
    typer.Option(
        metavar="RULE|FILE", help="Turns scores into presence: a number, median, prevalence:0.3, tuned, or a table."
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of every random choice.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder to write to.", show_default=False)]


def _rules(settings: list[str]) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (setting.split("=") for setting in settings)}
    except ValueError:
        raise InputError(f"--rule got {settings}. Write NAME=NUMBER, as in --rule good_auroc=0.95.") from None


def _check_out(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. Give --out a folder.")


def _spare_inputs(out: Path, written: tuple[str, ...], *inputs: Path | None) -> None:
    _check_out(out)
    for path in inputs:
        if path and path.resolve() in [(out / name).resolve() for name in written]:
            raise InputError(f"{path}: is an input, and the results would overwrite it. Give --out another folder.")


def check(
    out: Out,
    activations: Annotated[Path | None, _file(f"{_ACTIVATIONS} Optional with --scores.")] = None,
    scores: Annotated[Path | None, _file("Any model's concept scores, a column a concept.")] = None,
    predictions: Annotated[Path | None, _file("That model's predicted classes, or its logits.")] = None,
    surrogate: Surrogate = None,
    truth: Truth = None,
    auxiliary: Auxiliary = None,
    auxiliary_labels: AuxiliaryLabels = None,
    classes: Classes = None,
    class_concepts: ClassConcepts = None,
    model: Model = None,
    split: Split = None,
    groups: Groups = None,
    auxiliary_groups: AuxiliaryGroups = None,
    thresholds: Thresholds = None,
    measure: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also report ois, ctl, icl or nec. Repeatable.")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Change a verdict rule. Repeatable.")
    ] = None,
    seed: Seed = 0,
    fail_on_unfaithful: Annotated[
        bool, typer.Option("--fail-on-unfaithful", help="Exit with 1 if any concept is.")
    ] = False,
) -> None:
    """Give each concept a verdict.

    Runs the checks that the inputs allow, and writes report.html, report.json and concepts.csv.
    """
    from cbm_audit import audit

    tables = {"surrogate": surrogate, "truth": truth, "auxiliary_labels": auxiliary_labels, "classes": classes}
    tables |= {"class_concepts": class_concepts, "split": split, "scores": scores, "predictions": predictions}
    tables |= {"groups": groups, "auxiliary_groups": auxiliary_groups}
    _spare_inputs(out, ("concepts.csv",), activations, Path(thresholds) if thresholds else None, *tables.values())
    report = audit(
        activations,
        **tables,
        auxiliary=auxiliary,
        model=model,
        thresholds=thresholds,
        seed=seed,
        rules=_rules(rule or []),
        measures=measure or (),
    )
    report.save(out)
    print(f"{report}\nThe report is {out / 'report.html'}")
    if fail_on_unfaithful and (report.concepts["verdict"] == "unfaithful").any():
        raise typer.Exit(1)


def sheet(
    activations: Activations,
    out: Out,
    budget: Annotated[int, typer.Option(metavar="N", help="How many images you will label.", show_default=False)],
    surrogate: Surrogate = None,
    model: Model = None,
    concepts: Annotated[
        Path | None, _file("Concept names, one a line. By default, the model's or the surrogate's.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The images that the ids name, for thumbnails.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Draw rows to label, as a sheet for --truth.

    The rows are a uniform sample. Also says what size of error that many labels can detect.
    """
    from cbm_audit import label_sheet
    from cbm_audit.evidence.gather import gather

    _check_out(out)
    evidence = gather(activations, surrogate=surrogate, model=model)
    if not concepts and not evidence.concepts:
        raise InputError("The sheet needs concept names. Give --concepts, --surrogate or --model.")
    names = concepts or evidence.concepts
    print(label_sheet(evidence.activations, names, out, budget=budget, images=images, model=evidence.model, seed=seed))
    print(f"Fill in {out / 'labels.xlsx'} (or labels.csv) with 1 or 0, and give it to --truth.")


def repair(
    activations: Activations,
    out: Out,
    surrogate: Surrogate = None,
    truth: Truth = None,
    auxiliary: Auxiliary = None,
    auxiliary_labels: AuxiliaryLabels = None,
    classes: Classes = None,
    class_concepts: ClassConcepts = None,
    model: Model = None,
    split: Split = None,
    groups: Groups = None,
    auxiliary_groups: AuxiliaryGroups = None,
    thresholds: Thresholds = None,
    seed: Seed = 0,
) -> None:
    """Mend unfaithful concepts.

    --surrogate with --truth repairs label bias. Otherwise, --model with --auxiliary repairs shift, and --truth only
    evaluates it. Writes model.safetensors and evaluation.csv.
    """
    from cbm_audit.evidence.gather import gather
    from cbm_audit.io.tables import write_csv
    from cbm_audit.methods.concept_model import FILE_NAME
    from cbm_audit.repairs import labels as label_repair
    from cbm_audit.repairs import shift as shift_repair
    from cbm_audit.repairs.evaluation import in_words

    _spare_inputs(
        out, (FILE_NAME, "evaluation.csv"), truth, surrogate, model / FILE_NAME if model and model.is_dir() else model
    )
    unused: dict[str, object] = {"--class-concepts": class_concepts, "--thresholds": thresholds}
    if surrogate and truth:
        evidence = gather(activations, surrogate=surrogate, truth=truth, classes=classes, split=split, groups=groups)
        mend, warnings = label_repair.mend, [label_repair.dependence_warning(evidence)]
        unused |= {"--model": model, "--auxiliary": auxiliary, "--auxiliary-labels": auxiliary_labels}
        unused |= {"--auxiliary-groups": auxiliary_groups}
    elif model and auxiliary:
        evidence = gather(
            activations,
            model=model,
            auxiliary=auxiliary,
            auxiliary_labels=auxiliary_labels,
            truth=truth,
            split=split,
            groups=groups,
            auxiliary_groups=auxiliary_groups,
        )
        mend, warnings = shift_repair.mend, []
        unused |= {"--surrogate": surrogate, "--classes": classes}
    else:
        raise InputError(
            "Nothing to repair with. Give --surrogate and --truth for label bias, or --model and --auxiliary for shift."
        )
    mended = mend(evidence, seed)
    assert mended.evaluation is not None
    mended.save(out / FILE_NAME)
    write_csv(mended.evaluation, out / "evaluation.csv")
    warnings += [f"This kind of repair doesn't use {flag}." for flag, given in unused.items() if given]
    for note in filter(None, [*evidence.notes, *warnings]):
        print(f"Warning: {note}")
    print(f"{in_words(mended.evaluation)}\nThe model is {out / FILE_NAME}; its table is {out / 'evaluation.csv'}")
