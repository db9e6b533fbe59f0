"""Next steps as they can be run: a command with the user's own paths or, for inputs in memory, a Python call."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.data.verdict import Action, Verdict
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.raters import names_raters
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.report import steps
from cbm_audit.storage.atomic import numbered_names

# Which of an audit's inputs each command takes.
_TAKES = {
    "repair": ("activations", "truth", "model", "scores", "surrogate", "classes", "split", "groups", "thresholds"),
    "sheet": ("activations", "scores", "model", "surrogate", "truth", "classes", "split", "groups", "images"),
    "check": ("activations", "scores", "truth", "classes", "predictions", "split", "groups", "images", "by", "head"),
    "review": ("images", "scores", "activations", "model", "split", "classes", "groups"),
}
_CALLS = {"repair": "repair", "sheet": "label_sheet", "check": "audit"}
_FLAGS = {
    "concepts": "concept",
    "rules": "rule",
    "split_codes": "split-code",
    "label_codes": "label-code",
    "mask_values": "mask-value",
    "types": "type",
}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_on_disk(value: Any) -> bool:
    """Whether an input can be written on a command line."""
    return all(map(_is_path, value.values())) if names_raters(value) else _is_path(value) or isinstance(value, Real)


def _words(keyword: str, value: Any) -> list[str]:
    flag = f"--{_FLAGS.get(keyword, keyword.replace('_', '-'))}"
    if keyword == "truth" and isinstance(value, Mapping):
        flag = "--rater"
    if value is True:
        return [flag]
    if keyword == "long_columns" and not isinstance(value, str):
        value = ",".join(map(str, value))
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    texts = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    return [word for text in texts for word in ([f"{flag}={text}"] if text.startswith("-") else [flag, text])]


def command_line(command: str, keywords: Mapping[str, Any]) -> str:
    return shlex.join(["cbm-audit", command, *(word for pair in keywords.items() for word in _words(*pair))])


def _runnable(case: Case, sources: Sources, command: str, options: Mapping[str, Any], folder: str) -> str:
    """Return the command, or a Python call if an input is in memory. An option that is None leaves that input out."""
    inputs = {name: value for name, value in sources.given(*_TAKES[command]).items() if name not in options}
    settings = {name: value for name, value in (*options.items(), *sources.reading.items()) if value}
    if "truth" not in inputs:
        settings.pop("rater_column", None)
    elif case.evidence.site_column and "by" not in inputs:  # or the sites would become concepts
        settings["ignore"] = [*TableSettings.of(**sources.reading).ignore, case.evidence.site_column]
    if all(map(_is_on_disk, inputs.values())):
        return command_line(command, inputs | settings | {"out": folder})
    if command == "sheet":
        inputs = {"activations": None} | inputs
        settings |= {"concepts": None, "directory": folder}
    arguments = [
        f"{name}={os.fspath(value)!r}" if _is_path(value) else f"{name}={None if value is None else name}"
        for name, value in inputs.items()
    ]
    arguments += [f"{name}={value!r}" for name, value in settings.items()]
    return f"cbm_audit.{_CALLS[command]}({', '.join(arguments)})"


def _review(sources: Sources, case: Case) -> str:
    """Return the command that starts a review. An input that isn't a path gets a placeholder in capitals."""
    inputs = {"images": None} | sources.given(*_TAKES["review"])
    for table in (table for table in case.evidence.readings if table.layout.roles):  # a review takes no table of labels
        inputs |= dict.fromkeys(table.layout.roles, table.origin)
    if "scores" in inputs:
        inputs.pop("activations", None)
    paths = {name: value if _is_path(value) else name.upper() for name, value in inputs.items()}
    reading = {
        name: value for name, value in sources.reading.items() if value and name not in ("rater_column", "types")
    }
    return command_line("review", paths | reading | {"out": _out("review", set())})


def _out(name: str, taken: set[Path]) -> str:
    """Name a folder that neither exists nor is that of another command, which would replace this one's result."""
    folder = next(each for each in numbered_names(Path(name)) if each not in taken and not os.path.lexists(each))
    taken.add(folder)
    return str(folder)


def _sheet(action: Action, case: Case, sources: Sources, taken: set[Path]) -> str:
    """Return the command that draws rows to label, or nothing if all that it could draw are labelled already."""
    options = dict(action.options)
    is_free = case.samples.is_train if options.get("for_repair") else case.judges.all(axis=1)
    has_raters_grades = case.truth.raters and case.truth.is_graded.any()
    if not case.truth.is_uniform or case.truth.lacks_weights or has_raters_grades:  # a sheet can't hold those
        options["truth"] = None
    if "truth" not in options:
        is_free = is_free & ~case.truth.is_labelled
    options["budget"] = min(options["budget"], int(is_free.sum()))
    return _runnable(case, sources, "sheet", options, _out("sheet", taken)) if options["budget"] else ""


def _command(action: Action | None, case: Case, sources: Sources | None, taken: set[Path]) -> str:
    if action and action.command == "repair-parts":  # it has its own inputs
        return command_line(action.command, {**action.options, "out": _out("repaired-parts", taken)})
    if action is None or sources is None:
        return ""
    if action.command == "sheet":
        return _sheet(action, case, sources, taken)
    settings = {"rules": case.rules.changes, "seed": case.seed}
    if action.command == "check":
        return _runnable(case, sources, "check", {"thresholds": "tuned"} | settings, _out("audit-tuned", taken))
    return _runnable(case, sources, "repair", {"best_remedies": True} | settings, _out("repaired", taken))


def _with_one_repair(actions: list[Action | None], seed: int) -> list[Action | None]:
    """Where some concepts need the repair at parts, let that apply the others' remedies too."""
    parts = next((action for action in actions if action and action.command == "repair-parts"), None)
    if parts is None or Action("repair") not in actions:
        return actions
    both = Action(parts.command, {**parts.options, "best_remedies": True} | ({"seed": seed} if seed else {}))
    return [both if action in (parts, Action("repair")) else action for action in actions]


@dataclass(frozen=True)
class NextStep:
    text: str
    command: str  # empty if there is none

    @property
    def in_full(self) -> str:
        return f"{self.text} Run `{self.command}`" if self.command else self.text


def next_steps(verdicts: Sequence[Verdict], case: Case, sources: Sources | None) -> list[NextStep]:
    """Render each verdict's step. Concepts with the same action share one command."""
    actions, taken = _with_one_repair([verdict.step.action for verdict in verdicts], case.seed), set[Path]()
    distinct = {repr(action): action for action in actions}
    commands = {key: _command(action, case, sources, taken) for key, action in distinct.items()}
    rendered, has_blanks = [], (np.isnan(case.truth.table) & case.judges).any(axis=0)
    for verdict, action, has_blank in zip(verdicts, actions, has_blanks, strict=True):
        step, command = verdict.step, commands[repr(action)]
        if sources and not command and action and action.command == "sheet":
            instead = "no_training_rows" if action.options.get("for_repair") else "new_images"
            step = replace(
                step, kinds=(*step.kinds, "fill_blanks" if has_blank and instead == "new_images" else instead)
            )
        rendered.append(NextStep(steps.in_words(step), command))
    return rendered


def review_command(verdicts: Sequence[Verdict], case: Case, sources: Sources | None) -> str | None:
    """Return the command that starts a review, if the model has no true label at all."""
    if sources and verdicts and all(verdict.step.kinds == ("start_review",) for verdict in verdicts):
        return _review(sources, case)
    return None
