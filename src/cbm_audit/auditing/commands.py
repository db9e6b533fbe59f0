"""Next steps as they can be run: a command with the user's own paths or, for inputs in memory, a Python call."""

import os
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.data.verdict import Action, Verdict
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.raters import names_raters
from cbm_audit.report import steps
from cbm_audit.storage.atomic import numbered_names

# Which of an audit's inputs each command takes.
_TAKES = {
    "repair": ("activations", "truth", "model", "scores", "surrogate", "classes", "split", "groups"),
    "sheet": ("activations", "scores", "model", "surrogate", "truth", "split", "groups", "images"),
    "check": ("activations", "scores", "truth", "classes", "predictions", "split", "groups", "images"),
    "review": ("images", "scores", "activations", "model", "split", "classes", "groups"),
}
_CALLS = {"repair": "repair", "sheet": "label_sheet", "check": "audit"}
_FLAGS = {
    "concepts": "concept",
    "rules": "rule",
    "split_codes": "split-code",
    "label_codes": "label-code",
    "mask_values": "mask-value",
}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_on_disk(value: Any) -> bool:
    return all(map(_is_path, value.values())) if names_raters(value) else _is_path(value)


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


def _runnable(sources: Sources, command: str, options: Mapping[str, Any], folder: str) -> str:
    """Return the command, or a Python call if an input is in memory. An option that is None leaves that input out."""
    inputs = {name: value for name, value in sources.given(*_TAKES[command]).items() if name not in options}
    settings = {name: value for name, value in (*options.items(), *sources.reading.items()) if value}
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
    reading = {name: value for name, value in sources.reading.items() if value}
    return command_line("review", paths | reading | {"out": "review"})


def _out(name: str, taken: set[Path]) -> str:
    """Name a folder that neither exists nor is that of another command, which would replace this one's result."""
    folder = next(each for each in numbered_names(Path(name)) if each not in taken and not os.path.lexists(each))
    taken.add(folder)
    return str(folder)


def _sheet(action: Action, case: Case, sources: Sources, taken: set[Path]) -> str:
    """Return the command that draws rows to label, or nothing if every held-out row is labelled already."""
    options, is_free = dict(action.options), case.judges.all(axis=1)
    if not case.truth.is_uniform or case.truth.lacks_weights:  # a review's answers can't join a table
        options["truth"] = None
    if "truth" not in options:
        is_free = is_free & ~case.truth.is_labelled
    options["budget"] = min(options["budget"], int(is_free.sum()))
    return _runnable(sources, "sheet", options, _out("sheet", taken)) if options["budget"] else ""


def _repair(action: Action, concepts: list[str], case: Case, sources: Sources, taken: set[Path]) -> str:
    options, samples, truth = dict(action.options), case.samples, case.truth
    if "only_thresholds" in options and case.evidence.model is None:
        can_tune = truth.is_uniform and samples.is_train[truth.rows].sum() >= samples.is_test[truth.rows].sum()
        tuned = {"thresholds": "tuned", "rules": case.rules.changes}
        return _runnable(sources, "check", tuned, _out("audit-tuned", taken)) if can_tune else ""
    folder = "repaired"
    if "only_thresholds" in options:
        options |= {"concepts": concepts, "surrogate": None}
        folder = "repaired-thresholds"
    elif "balance_within" in options:
        options["concepts"] = concepts
        folder = "repaired-balanced"
    return _runnable(sources, "repair", options, _out(folder, taken))


def _command(action: Action | None, concepts: list[str], case: Case, sources: Sources | None, taken: set[Path]) -> str:
    if action and action.command == "repair-parts":  # it has its own inputs
        return command_line(action.command, {**action.options, "out": _out("repaired-parts", taken)})
    if action is None or sources is None:
        return ""
    return (
        _sheet(action, case, sources, taken)
        if action.command == "sheet"
        else _repair(action, concepts, case, sources, taken)
    )


@dataclass(frozen=True)
class NextStep:
    text: str
    command: str  # empty if there is none

    @property
    def in_full(self) -> str:
        return f"{self.text} Run `{self.command}`" if self.command else self.text


def next_steps(verdicts: Sequence[Verdict], case: Case, sources: Sources | None) -> list[NextStep]:
    """Render each verdict's step. Concepts with the same action share one command."""
    sharing: dict[str, set[str]] = defaultdict(set)
    for concept, verdict in zip(case.concepts, verdicts, strict=True):
        sharing[repr(verdict.step.action)].add(concept)
    actions = {repr(verdict.step.action): verdict.step.action for verdict in verdicts}
    taken: set[Path] = set()
    commands = {key: _command(action, sorted(sharing[key]), case, sources, taken) for key, action in actions.items()}
    rendered = []
    for verdict, has_blank in zip(verdicts, (np.isnan(case.truth.table) & case.judges).any(axis=0), strict=True):
        step, command = verdict.step, commands[repr(verdict.step.action)]
        if sources and not command and step.action and step.action.command == "sheet":
            step = replace(step, kinds=(*step.kinds, "fill_blanks" if has_blank else "new_images"))
        rendered.append(NextStep(steps.in_words(step), command))
    return rendered


def review_command(verdicts: Sequence[Verdict], case: Case, sources: Sources | None) -> str | None:
    """Return the command that starts a review, if the model has no true label at all."""
    if sources and verdicts and all(verdict.step.kinds == ("start_review",) for verdict in verdicts):
        return _review(sources, case)
    return None
