"""Options that several commands share, and the checks on them."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cbm_audit.core.errors import InputError


def file_option(text: str) -> Any:
    return typer.Option(help=text, metavar="FILE", show_default=False)


_ACTIVATIONS = "The task's activations: .npy, .npz, .pt, .safetensors, Zarr or a table."
_MODEL = typer.Option(metavar="PATH", help="A PCBM, LF-CBM, VLG-CBM or DN-CBM, CAVs, weights, or one saved here.")
_IMAGES = typer.Option(metavar="DIR", help="The folder of images that the ids name.", show_default=False)

Activations = Annotated[Path, file_option(_ACTIVATIONS)]
OptionalActivations = Annotated[Path | None, file_option(f"{_ACTIVATIONS} Optional with --scores.")]
Scores = Annotated[Path | None, file_option("Any model's concept scores, a column a concept.")]
Surrogate = Annotated[Path | None, file_option("A labeller's labels or scores, or a VLG-CBM annotation folder.")]
Truth = Annotated[
    Path | None,
    file_option("True concept labels for some rows or all (empty cells are unknown), or a review's folder."),
]
Raters = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="One rater's true labels, in the place of --truth. Repeatable."),
]
Auxiliary = Annotated[Path | None, file_option("Activations of the set that the concepts were learnt on.")]
AuxiliaryLabels = Annotated[Path | None, file_option("Concept labels of the auxiliary set.")]
Classes = Annotated[
    Path | None, file_option("Each row's class: an array, or a table with a 'class' or 'label' column.")
]
Split = Annotated[
    Path | None, file_option("'train' or 'test' for each row: an array, or a table with a 'split' column.")
]
Groups = Annotated[
    Path | None, file_option("Each row's patient, scene or other cluster: an array, or a 'group' column.")
]
AuxiliaryGroups = Annotated[Path | None, file_option("The same for the auxiliary set.")]
ClassConcepts = Annotated[Path | None, file_option("Which concepts each class has, for the oracle head.")]
Model = Annotated[Path | None, _MODEL]
RequiredModel = Annotated[Path, _MODEL]
Images = Annotated[Path | None, _IMAGES]
RequiredImages = Annotated[Path, _IMAGES]
Thresholds = Annotated[
    str | None,
    typer.Option(
        metavar="RULE|FILE", help="Turns scores into presence: a number, median, prevalence:0.3, tuned, or a table."
    ),
]
IdColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The tables' column of ids, if it isn't found.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A column that is no concept. Repeatable.")]
ClassColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column of --classes that holds the class.")]
SplitCodes = Annotated[
    list[str] | None,
    typer.Option("--split-code", metavar="CODE=PART", help="What a code in --split means, as in 0=train. Repeatable."),
]
LabelCodes = Annotated[
    list[str] | None,
    typer.Option(
        "--label-code",
        metavar="CODE=MEANING",
        help="Whether a cell means present, absent or unknown, as in -1=unknown or blank=absent. Repeatable.",
    ),
]
ListSeparator = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=MARK",
        help="What joins the values in a column's cells, as in tags=space or tags=none. Repeatable.",
    ),
]
LongColumns = Annotated[
    str | None,
    typer.Option(metavar="ID,CONCEPT,VALUE", help="The columns of a table with a row for each image and concept."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of every random choice.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder to write to.", show_default=False)]


class OnceEach(TyperCommand):
    """An option that is given twice keeps its last value. That is refused for a model, and otherwise warned of."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = {name for parameter in self.params if not parameter.multiple for name in parameter.opts}
        given = Counter(name for word in args if (name := word.partition("=")[0]) in single)
        for name in (name for name, count in given.items() if count > 1):
            repeated = f"{name} is given {given[name]} times, and this command takes one."
            if name in ("--model", "--scores"):
                raise InputError(f"{repeated} To set several side by side, use `cbm-audit compare`.")
            print(f"Warning: {repeated} The last is used.")
        return super().parse_args(ctx, args)


def how_to_read(
    id_column: str | None = None,
    ignore: list[str] | None = None,
    class_column: str | None = None,
    split_codes: list[str] | None = None,
    label_codes: list[str] | None = None,
    list_separator: list[str] | None = None,
    long_columns: str | None = None,
) -> dict[str, Any]:
    """As keywords of `audit`. An option that wasn't given is left out."""
    separators = [given if "=" in given[:-1] else f"={given}" for given in list_separator or ()]
    options = {
        "id_column": id_column,
        "ignore": ignore,
        "class_column": class_column,
        "split_codes": _pairs(split_codes, "--split-code", "CODE=PART", "0=train"),
        "label_codes": _pairs(label_codes, "--label-code", "CODE=MEANING", "-1=unknown"),
        "list_separator": {column: mark for column, _, mark in (given.partition("=") for given in separators)},
        "long_columns": long_columns,
    }
    return {name: value for name, value in options.items() if value}


def _pairs(given: list[str] | None, option: str, form: str, example: str) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        code, sign, meaning = text.rpartition("=")
        if not sign:
            raise InputError(f"{option} got {text!r}. Write {form}, as in {option} {example}.")
        pairs[code] = meaning
    return pairs


def truth_or_raters(truth: Path | None, raters: list[str] | None) -> Path | dict[str, Path] | None:
    if not raters:
        return truth
    files = {name: Path(file) for name, _, file in (given.partition("=") for given in raters) if name and file}
    if truth or len(files) < len(raters):
        raise InputError("Give --truth, or --rater NAME=FILE for each rater, with a different name for each.")
    return files


def check_out(out: Path, written: tuple[str, ...] = (), *inputs: Path | None) -> None:
    """`written` are the files in `out` that none of the inputs may be."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file. Give --out a folder.")
    for path in inputs:
        if path and path.resolve() in [(out / name).resolve() for name in written]:
            raise InputError(f"{path}: is an input, and the results would overwrite it. Give --out another folder.")
