"""Commands that fit and compare models, from arrays."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import cbm_audit
from cbm_audit.cli import options
from cbm_audit.core.errors import InputError, some


@options.with_groups
def fit(
    *,
    activations: options.Activations,
    labels: Annotated[Path | None, options.file_option("Concept labels, or a labeller's scores.")] = None,
    rater: options.Raters = None,
    label_error: options.LabelError = 0,
    method: Annotated[str, typer.Option(metavar="NAME", help="pcbm, lfcbm, vlgcbm or probe.", show_default=False)],
    out: options.Out,
    rows: options.Rows,
    setting: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Of the method or the head. Repeatable.")
    ] = None,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Fit a concept bottleneck model, and cross-validate it.

    It gets a head if --classes is given. Writes model.safetensors, and evaluation.csv if the labels are 1 and 0. Give
    the folder to --model.
    """
    from cbm_audit.auditing.table import tally
    from cbm_audit.models.concept_model import save_result
    from cbm_audit.models.model_file import FILE_NAME, FIT_OUTPUTS

    if (tables := options.truth_or_raters(labels, rater)) is None:
        raise InputError("Give --labels, or --rater NAME=FILE for each rater.")
    FIT_OUTPUTS.check(out, tables, rows)
    given = options.pairs(setting, "--set", "NAME=VALUE", "examples=200")
    settings = {name.strip().replace("-", "_"): value for name, value in given.items()}
    keywords: dict[str, Any] = settings | rows | reading | {"method": method, "seed": seed, "label_error": label_error}
    model = cbm_audit.fit_model(activations, tables, **keywords)
    save_result(model, out, FIT_OUTPUTS)
    head = " and a head" if model.head else ""
    print(f"Fitted {len(model.concept_names)} concept scores{head}. The model is {out / FILE_NAME}")
    if model.evaluation is not None:
        print(f"Against these labels, on held-out rows: {tally(model.evaluation)}. See {out / 'evaluation.csv'}")


_HEADS = typer.Option(metavar="MODULE:FUNCTION", help="A model's own head. One for all, or one each.")


def _several(text: str) -> Any:
    return typer.Option(metavar="[NAME=]PATH", help=f"{text} Repeatable.", show_default=False)


def _each(text: str) -> Any:
    return options.file_option(f"{text} One for all, or one each.")


@options.with_groups
def compare(
    *,
    out: options.Out,
    truth: Annotated[list[Path], _each("True labels or a review's folder.")],
    model: Annotated[list[str] | None, _several("A model.")] = None,
    scores: Annotated[list[str] | None, _several("A model's concept scores.")] = None,
    surrogate: Annotated[list[str] | None, _several("A labeller's labels or scores.")] = None,
    activations: Annotated[list[Path] | None, _each("Activations.")] = None,
    predictions: Annotated[list[Path] | None, options.file_option("Classes or logits: one for each --scores.")] = None,
    classes: Annotated[list[Path] | None, _each("Each row's class.")] = None,
    split: Annotated[list[Path] | None, _each("'train' or 'test' for each row.")] = None,
    groups: Annotated[list[Path] | None, _each("Each row's patient or other cluster.")] = None,
    by: Annotated[list[Path] | None, _each(options.BY)] = None,
    head: Annotated[list[str] | None, _HEADS] = None,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Set several models, backbones, labellers or sites side by side.

    They are taken in the order --model, --scores, --surrogate, and each is compared with the first. Those with the
    same NAME are runs of one method. For one model at several sites, give it once, with each site's --activations and
    --truth. Writes comparison.csv, .tex, .png and .pdf, and comparison_by_concept.csv.
    """
    from cbm_audit.report import outputs

    roles = {"model": model, "scores": scores, "surrogate": surrogate}
    subjects = [(role, *options.named(each)) for role, given in roles.items() for each in given or ()]
    if len(subjects) == 1 and model and len(activations or ()) > 1:
        subjects = [("model", str(site), subjects[0][2]) for site in activations or ()]
    names = [name for _, name, _ in subjects]
    if len(set(names)) < 2:
        raise InputError(
            f"compare needs two subjects or more with different names, and got {some(names) or 'none'}. "
            "Repeat --model, --scores or --surrogate, each as NAME=PATH."
        )
    if repeated := [path for (_, _, path), count in Counter(subjects).items() if count > 1]:
        raise InputError(f"{repeated[0]}: is given twice under one name. Give each run once, or use different names.")
    if predictions and len(predictions) != len(scores or ()):
        raise InputError(f"--predictions is given {len(predictions)} times. Give it once for each --scores.")
    inputs: dict[str, Any] = {"activations": activations, "truth": truth, "classes": classes, "split": split}
    inputs |= {"groups": groups, "by": by, "head": head}
    for flag, files in inputs.items():
        if files and len(files) not in (1, len(subjects)):
            raise InputError(
                f"--{flag} is given {len(files)} times for {len(subjects)} subjects. Give one, or one each."
            )
    outputs.COMPARISON.check(out)
    reports: dict[str, list[Any]] = {}
    own_predictions = iter(predictions or ())
    for number, (role, name, path) in enumerate(subjects):
        keywords: dict[str, Any] = {flag: files[number % len(files)] for flag, files in inputs.items() if files}
        keywords |= {role: path, "predictions": next(own_predictions, None) if role == "scores" else None}
        reports.setdefault(name, []).append(cbm_audit.audit(seed=seed, **keywords, **reading))
    comparison = cbm_audit.compare(reports)
    comparison.save(out)
    for name, runs in reports.items():
        for warning in dict.fromkeys(warning for run in runs for warning in run.warnings):
            print(f"Warning, {name}: {warning}")
    print(f"{comparison}\nThe table is {out / 'comparison.csv'}")
