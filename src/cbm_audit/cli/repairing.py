"""The command that repairs concepts."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import cbm_audit
from cbm_audit.cli import options
from cbm_audit.core.errors import InputError

_BALANCE = "Balance present and absent within 'class', 'top-scores' or a concept's name."


def save_repair(repair: Callable[..., Any], out: Path, **inputs: Any) -> Path:
    """Call a public repair on the inputs, save its result, and print its warnings and summary. Return the file."""
    from cbm_audit.models.concept_model import save_result
    from cbm_audit.models.model_file import FILE_NAME, REPAIR_OUTPUTS
    from cbm_audit.repairs.evaluation import in_words, losses

    REPAIR_OUTPUTS.check(out, inputs, inputs["model"] and inputs["model"] / FILE_NAME)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        repaired = repair(**inputs)
    save_result(repaired, out, REPAIR_OUTPUTS)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        if message not in losses(repaired.evaluation):  # the summary has those
            print(f"Warning: {message}")
    print(in_words(repaired.evaluation))
    return out / FILE_NAME


@options.with_groups
def repair(
    *,
    activations: options.Activations,
    out: options.Out,
    surrogate: options.Surrogate = None,
    truth: options.Truth,
    rows: options.Rows,
    auxiliary: options.Auxiliary,
    class_concepts: options.ClassConcepts = None,
    model: options.Model = None,
    thresholds: options.Thresholds = None,
    scores: options.Scores = None,
    concept: Annotated[list[str] | None, options.name_option("Change only this one. Repeatable.")] = None,
    balance_within: Annotated[str | None, typer.Option(metavar="WHAT", help=_BALANCE)] = None,
    only_thresholds: Annotated[bool, typer.Option("--only-thresholds", help="Keep the model's directions.")] = False,
    all_labels: Annotated[bool, typer.Option("--all-labels", help="Fit on the labels of test rows too.")] = False,
    best_remedies: options.BestRemedies = False,
    rules: options.Rules,
    label_error: options.LabelError = 0,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Mend unfaithful concepts.

    --truth fits them again on true labels, with the help of --surrogate and --model if they are given. But --model with
    --auxiliary repairs shift without labels, and then --truth only evaluates it. Writes model.safetensors and
    evaluation.csv.
    """
    how: dict[str, Any] = {
        "concepts": concept or (),
        "balance_within": balance_within,
        "only_thresholds": only_thresholds,
        "all_labels": all_labels,
        "best_remedies": best_remedies,
    }
    given = rows | auxiliary | {"model": model, "truth": truth, "surrogate": surrogate, "scores": scores}
    if model and auxiliary["auxiliary"] and not (truth and surrogate) and not any(how.values()):
        call = partial(cbm_audit.repair_shift, target=activations, seed=seed, **reading)
        unused = {name: given.pop(name) for name in ("surrogate", "classes", "scores")}
        unused |= {"thresholds": thresholds, "rule": rules, "label_error": label_error}
    elif truth:
        how |= {"thresholds": thresholds, "rules": rules, "label_error": label_error}
        call = partial(cbm_audit.repair, activations, seed=seed, **how, **reading)
        unused = {name: given.pop(name) for name in auxiliary}
    else:
        raise InputError("Nothing to repair with. Give --truth, or for shift --model and --auxiliary.")
    for name, value in (unused | {"class_concepts": class_concepts}).items():
        if value:
            print(f"Warning: This kind of repair doesn't use --{name.replace('_', '-')}.")
    file = save_repair(call, out, **given)
    print(f"The model is {file}; its table is {out / 'evaluation.csv'}")
