"""Commands that fit, compare and explain models, from arrays."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbm_audit.cli import options
from cbm_audit.core.errors import InputError, some


def fit(
    activations: options.Activations,
    labels: Annotated[Path, options.file_option("Concept labels, or a labeller's scores.")],
    method: Annotated[str, typer.Option(metavar="NAME", help="pcbm, lfcbm or vlgcbm.", show_default=False)],
    out: options.Out,
    classes: options.Classes = None,
    split: options.Split = None,
    seed: options.Seed = 0,
) -> None:
    """Fit a concept bottleneck model.

    It gets a head if --classes is given. Writes model.safetensors; give its folder to --model.
    """
    from cbm_audit import fit_model
    from cbm_audit.models.concept_model import FILE_NAME

    options.check_out(out)
    model = fit_model(activations, labels, method=method, classes=classes, split=split, seed=seed)
    model.save(out / FILE_NAME)
    head = " and a head" if model.head else ""
    print(f"Fitted {len(model.concept_names)} concepts{head}. The model is {out / FILE_NAME}")


def _several(text: str) -> Any:
    return typer.Option(metavar="[NAME=]PATH", help=f"{text} Repeatable.", show_default=False)


def _named(given: str) -> tuple[str, Path]:
    name, _, path = given.partition("=")
    return (name, Path(path)) if path and not Path(given).exists() else (given, Path(given))


def compare(
    out: options.Out,
    truth: Annotated[list[Path], options.file_option("True labels or a review's folder: one for all, or one each.")],
    model: Annotated[list[str] | None, _several("A model.")] = None,
    scores: Annotated[list[str] | None, _several("A model's concept scores.")] = None,
    surrogate: Annotated[list[str] | None, _several("A labeller's labels or scores.")] = None,
    activations: Annotated[list[Path] | None, options.file_option("One for all, or one each for backbones.")] = None,
    classes: options.Classes = None,
    split: options.Split = None,
    groups: options.Groups = None,
    seed: options.Seed = 0,
) -> None:
    """Set several models, backbones or labellers side by side.

    They are taken in the order --model, --scores, --surrogate, and each is compared with the first. Writes
    comparison.csv, .tex, .png and .pdf, and comparison_by_concept.csv.
    """
    import cbm_audit

    roles = {"model": model, "scores": scores, "surrogate": surrogate}
    subjects = [(role, *_named(each)) for role, given in roles.items() for each in given or ()]
    names = [name for _, name, _ in subjects]
    if len(set(names)) < max(len(names), 2):
        raise InputError(
            f"compare needs two subjects or more with different names, and got {some(names) or 'none'}. "
            "Repeat --model, --scores or --surrogate, each as NAME=PATH."
        )

    def for_each(flag: str, given: list[Path] | None) -> list[Path | None]:
        if given and len(given) not in (1, len(subjects)):
            raise InputError(f"{flag} is given {len(given)} times for {len(subjects)} subjects. Give one, or one each.")
        return [given[number % len(given)] if given else None for number in range(len(subjects))]

    options.check_out(out)
    shared: dict[str, Any] = {"classes": classes, "split": split, "groups": groups, "seed": seed}
    inputs = zip(subjects, for_each("--activations", activations), for_each("--truth", truth), strict=True)
    reports = {}
    for (role, name, path), values, labels in inputs:
        keywords: dict[str, Any] = shared | {role: path}
        reports[name] = cbm_audit.audit(values, truth=labels, **keywords)
    comparison = cbm_audit.compare(reports)
    comparison.save(out)
    for name, report in reports.items():
        for warning in report.warnings:
            print(f"Warning, {name}: {warning}")
    print(f"{comparison}\nThe table is {out / 'comparison.csv'}")


def explain(
    activations: options.Activations,
    model: options.RequiredModel,
    image: Annotated[str, typer.Option("--id", metavar="ID", help="The image's id, or its row number without ids.")],
    out: options.Out,
    images: options.Images = None,
    truth: options.Truth = None,
    classes: options.Classes = None,
    split: options.Split = None,
    groups: options.Groups = None,
    seed: options.Seed = 0,
) -> None:
    """Explain the model's decision on one image.

    Shows each contributing concept with its share and, given --truth, its verdict. Writes explanation.html.
    """
    from cbm_audit.auditing.explanation import explain_row
    from cbm_audit.core.names import id_key
    from cbm_audit.datasets.image_files import image_files
    from cbm_audit.evidence.reviewed import gather_with_review
    from cbm_audit.report import explanation_page
    from cbm_audit.storage.atomic import write_text

    options.check_out(out)
    inputs = {"model": model, "truth": truth, "classes": classes, "split": split, "groups": groups}
    evidence = gather_with_review(activations, may_sample=True, needed_ids={id_key(image)}, **inputs)
    explanation = explain_row(evidence, image, seed)
    ids = evidence.activations.ids and [explanation.image]
    file = image_files(images, ids, str(activations))[0] if images else None
    write_text(out / "explanation.html", explanation_page.render(explanation, file))
    print(f"{explanation_page.as_text(explanation)}\nThe page is {out / 'explanation.html'}")
