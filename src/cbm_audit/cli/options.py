"""Options that several commands share, and the groups in which they come.

A group is a function whose parameters are options. A command with the decorator `with_groups` takes one as a single
parameter, and gets what that function returns.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from cbm_audit.core.errors import InputError


def file_option(text: str) -> Any:
    return typer.Option(help=text, metavar="FILE", show_default=False)


def name_option(text: str) -> Any:
    return typer.Option(help=text, metavar="NAME")


_ACTIVATIONS = "The task's activations: .npy, .npz, .pt, .safetensors, Zarr or a table."
_TRUTH = "True concept labels for some rows or all (empty cells are unknown), or a review's folder."
_CLASSES = "Each row's class: an array, or a table with a 'class' or 'label' column."
_MODEL = typer.Option(metavar="PATH", help="A PCBM, LF-CBM, VLG-CBM or DN-CBM, CAVs, weights, or one saved here.")
_IMAGES = typer.Option(metavar="DIR", help="The folder of images that the ids name.", show_default=False)
_SPLIT_CODE = typer.Option(
    "--split-code", metavar="CODE=PART", help="What a code in --split means, as in 0=train. Repeatable."
)
_LABEL_CODE = typer.Option(
    "--label-code",
    metavar="CODE=MEANING",
    help="Whether a cell means present, absent or unknown, as in -1=unknown or blank=absent. Repeatable.",
)
_LIST_SEPARATOR = typer.Option(
    metavar="COLUMN=MARK", help="What joins the values in a column's cells, as in tags=space or tags=none. Repeatable."
)
_TYPE = typer.Option(
    "--type",
    metavar="CONCEPT=KIND",
    help="binary, categorical, ordinal or continuous, as in grade=ordinal. Repeatable.",
)
_LONG_COLUMNS = typer.Option(
    metavar="ID,CONCEPT,VALUE", help="The columns of a table with a row for each image and concept."
)

Activations = Annotated[Path, file_option(_ACTIVATIONS)]
OptionalActivations = Annotated[Path | None, file_option(f"{_ACTIVATIONS} Optional with --scores.")]
Scores = Annotated[Path | None, file_option("Any model's concept scores, a column a concept.")]
Surrogate = Annotated[Path | None, file_option("A labeller's labels or scores, or a VLG-CBM annotation folder.")]
Raters = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="One rater's true labels, in the place of --truth. Repeatable."),
]
Split = Annotated[
    Path | None, file_option("'train' or 'test' for each row: an array, or a table with a 'split' column.")
]
Groups = Annotated[
    Path | None, file_option("Each row's patient, scene or other cluster: an array, or a 'group' column.")
]
ClassConcepts = Annotated[Path | None, file_option("Which concepts each class has, for the oracle head.")]
Model = Annotated[Path | None, _MODEL]
Images = Annotated[Path | None, _IMAGES]
RequiredImages = Annotated[Path, _IMAGES]
Thresholds = Annotated[
    str | None,
    typer.Option(
        metavar="RULE|FILE", help="Turns scores into presence: a number, median, prevalence:0.3, tuned, or a table."
    ),
]
Head = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="The model's own head, from concept scores to logits.")
]
BY = "Each row's site or subgroup: an array, or a table with a 'site' column."
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of every random choice.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder to write to.", show_default=False)]


class OnceEach(TyperCommand):
    """A command that refuses a repeated model, and warns that any other repeated option keeps its last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = {name for parameter in self.params if not parameter.multiple for name in parameter.opts}
        given = Counter(name for word in args if (name := word.partition("=")[0]) in single)
        for name in (name for name, count in given.items() if count > 1):
            repeated = f"{name} is given {given[name]} times, and this command takes one."
            if name in ("--model", "--scores"):
                raise InputError(f"{repeated} To set several side by side, use `cbm-audit compare`.")
            print(f"Warning: {repeated} The last is used.")
        return super().parse_args(ctx, args)


@dataclass(frozen=True)
class Group:
    """Marks a command's parameter as standing for all the options of a function."""

    combine: Callable[..., Any]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each group's options in the place of its parameter."""
    groups = {}
    shown: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        group = next((mark for mark in get_args(parameter.annotation) if isinstance(mark, Group)), None)
        if group:
            groups[name] = group.combine
        shown += signature(group.combine).parameters.values() if group else [parameter]

    @wraps(command)
    def run(**given: Any) -> None:
        for name, combine in groups.items():
            given[name] = combine(**{option: given.pop(option) for option in signature(combine).parameters})
        command(**given)

    run.__signature__ = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in shown])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in shown}
    return run


def pairs(given: list[str] | None, option: str, form: str, example: str) -> dict[str, str]:
    """Split each value of a repeatable option at its last equals sign."""
    found = {}
    for text in given or ():
        name, sign, value = text.rpartition("=")
        if not sign:
            raise InputError(f"{option} got {text!r}. Write {form}, as in {option} {example}.")
        found[name] = value
    return found


def named(given: str) -> tuple[str, Path]:
    """Split NAME=PATH. A bare path is its own name."""
    name, _, path = given.partition("=")
    return (name, Path(path)) if path and not Path(given).exists() else (given, Path(given))


def how_to_read(
    id_column: Annotated[str | None, name_option("The tables' column of ids, if it isn't found.")] = None,
    ignore: Annotated[list[str] | None, name_option("A column that is no concept. Repeatable.")] = None,
    class_column: Annotated[str | None, name_option("The column of --classes that holds the class.")] = None,
    split_codes: Annotated[list[str] | None, _SPLIT_CODE] = None,
    label_codes: Annotated[list[str] | None, _LABEL_CODE] = None,
    list_separator: Annotated[list[str] | None, _LIST_SEPARATOR] = None,
    long_columns: Annotated[str | None, _LONG_COLUMNS] = None,
    rater_column: Annotated[str | None, name_option("The column of the true labels that names the rater.")] = None,
    types: Annotated[list[str] | None, _TYPE] = None,
) -> dict[str, Any]:
    """Return the keywords that say how to read tables, without those that weren't given."""
    separators = [given if "=" in given[:-1] else f"={given}" for given in list_separator or ()]
    options = {
        "id_column": id_column,
        "ignore": ignore,
        "class_column": class_column,
        "split_codes": pairs(split_codes, "--split-code", "CODE=PART", "0=train"),
        "label_codes": pairs(label_codes, "--label-code", "CODE=MEANING", "-1=unknown"),
        "list_separator": {column: mark for column, _, mark in (given.partition("=") for given in separators)},
        "long_columns": long_columns,
        "rater_column": rater_column,
        "types": pairs(types, "--type", "CONCEPT=KIND", "grade=ordinal"),
    }
    return {name: value for name, value in options.items() if value}


def truth_or_raters(
    truth: Annotated[Path | None, file_option(_TRUTH)] = None, rater: Raters = None
) -> Path | dict[str, Path] | None:
    if not rater:
        return truth
    files = {name: Path(file) for name, _, file in (given.partition("=") for given in rater) if name and file}
    if truth or len(files) < len(rater):
        raise InputError("Give --truth, or --rater NAME=FILE for each rater, with a different name for each.")
    return files


def _about_rows(
    classes: Annotated[Path | None, file_option(_CLASSES)] = None, split: Split = None, groups: Groups = None
) -> dict[str, Any]:
    return {"classes": classes, "split": split, "groups": groups}


def _auxiliary_set(
    auxiliary_groups: Annotated[Path | None, file_option("The same for the auxiliary set.")] = None,
    auxiliary: Annotated[Path | None, file_option("Activations of the set that the concepts were learnt on.")] = None,
    auxiliary_labels: Annotated[Path | None, file_option("Concept labels of the auxiliary set.")] = None,
) -> dict[str, Any]:
    return {"auxiliary": auxiliary, "auxiliary_labels": auxiliary_labels, "auxiliary_groups": auxiliary_groups}


def _rules(
    rule: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Change a verdict rule. Repeatable.")
    ] = None,
) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (setting.split("=") for setting in rule or ())}
    except ValueError:
        raise InputError(f"--rule got {rule}. Write NAME=NUMBER, as in --rule good_auroc=0.95.") from None


LabelError = Annotated[float, typer.Option(metavar="SHARE", help="Of the true labels that are wrong, if known.")]
BestRemedies = Annotated[bool, typer.Option("--best-remedies", help="Give each concept the remedy that check advises.")]
Rules = Annotated[dict[str, float], Group(_rules)]
Truth = Annotated[Any, Group(truth_or_raters)]
# Each of these is a dict of keywords for the public functions.
Reading = Annotated[dict[str, Any], Group(how_to_read)]
Rows = Annotated[dict[str, Any], Group(_about_rows)]
Auxiliary = Annotated[dict[str, Any], Group(_auxiliary_set)]  # its help reads on from that of Rows
