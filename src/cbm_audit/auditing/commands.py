"""Next steps as they can be run: a command with the user's own paths or, for inputs in memory, a Python call."""

import os
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.auditing.verdicts.outcomes import NEXT_STEPS, REVIEW_IT, Action, Verdict
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import can_judge
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.raters import names_raters
from cbm_audit.storage.atomic import numbered_names

# Which of an audit's inputs each command takes.
_TAKES = {
    "repair": ("activations", "truth", "model", "scores", "surrogate", "classes", "split", "groups"),
    "sheet": ("activations", "scores", "model", "surrogate", "truth", "split", "groups", "images"),
    "check": ("activations", "scores", "truth", "classes", "predictions", "split", "groups", "images"),
    "review": ("images", "scores", "activations", "model", "split", "classes", "groups"),
}
_CALLS = {"repair": "repair", "sheet": "label_sheet", "check": "audit"}
_FLAGS = {"concepts": "concept", "rules": "rule", "split_codes": "split-code", "label_codes": "label-code"}
_FILL_BLANKS = " Every held-out row is in your table already, so fill in its blanks, on rows picked at random."
_NEW_IMAGES = " Every held-out row has labels already, so that takes new images."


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


def _review(sources: Sources) -> str:
    """Return the command that starts a review. An input that isn't a path gets a placeholder in capitals."""
    inputs = {"images": None} | sources.given(*_TAKES["review"])
    if "scores" in inputs:
        inputs.pop("activations", None)
    paths = {name: value if _is_path(value) else name.upper() for name, value in inputs.items()}
    reading = {name: value for name, value in sources.reading.items() if value}
    return command_line("review", paths | reading | {"out": "review"})


def _out(name: str, taken: set[Path]) -> str:
    """A folder that neither exists nor is that of another command, which would replace this one's result."""
    folder = next(each for each in numbered_names(Path(name)) if each not in taken and not os.path.lexists(each))
    taken.add(folder)
    return str(folder)


def _sheet(action: Action, evidence: Evidence, sources: Sources, taken: set[Path]) -> str | None:
    """None if every held-out row is labelled already."""
    options, is_free = dict(action.options), evidence.samples.is_test
    if not evidence.truth.is_uniform or evidence.truth.lacks_weights:  # a review's answers can't join a table
        options["truth"] = None
    if "truth" not in options:
        is_free = is_free & ~evidence.truth.is_labelled
    if evidence.is_fitted is not None:
        is_free = is_free & ~evidence.is_fitted.any(axis=1)
    options["budget"] = min(options["budget"], int(is_free.sum()))
    return _runnable(sources, "sheet", options, _out("sheet", taken)) if options["budget"] else None


def _repair(
    action: Action, concepts: list[str], evidence: Evidence, sources: Sources, taken: set[Path], rules: VerdictRules
) -> str | None:
    options, samples = dict(action.options), evidence.samples
    if "only_thresholds" in options and evidence.model is None:
        can_tune = (
            evidence.truth.is_uniform
            and (samples.is_train & evidence.truth.is_labelled).sum() >= samples.is_test[evidence.truth.rows].sum()
        )
        tuned = {"thresholds": "tuned", "rules": rules.changes}
        return _runnable(sources, "check", tuned, _out("audit-tuned", taken)) if can_tune else None
    if "only_thresholds" in options:
        return _runnable(
            sources, "repair", options | {"concepts": concepts, "surrogate": None}, _out("repaired-thresholds", taken)
        )
    if "balance_within" in options:
        return _runnable(sources, "repair", options | {"concepts": concepts}, _out("repaired-balanced", taken))
    return _runnable(sources, "repair", options, _out("repaired", taken))


def next_steps(
    verdicts: Sequence[Verdict], evidence: Evidence, sources: Sources | None, rules: VerdictRules
) -> list[str]:
    """Each verdict's, with its command in backticks. Concepts with the same remedy share one command."""
    sharing: dict[str, set[str]] = defaultdict(set)
    for concept, verdict in zip(evidence.concepts, verdicts, strict=True):
        sharing[repr(verdict.action)].add(concept)
    commands: dict[str, str | None] = {}
    taken: set[Path] = set()
    steps = []
    has_blanks = (np.isnan(evidence.truth.table) & can_judge(evidence)).any(axis=0)
    for verdict, has_blank in zip(verdicts, has_blanks, strict=True):
        step, action, key = verdict.next_step or NEXT_STEPS[verdict.cause], verdict.action, repr(verdict.action)
        if action and sources and key not in commands:
            if action.command == "sheet":
                commands[key] = _sheet(action, evidence, sources, taken)
            else:
                commands[key] = _repair(action, sorted(sharing[key]), evidence, sources, taken, rules)
        if command := commands.get(key):
            step += f" Run `{command}`"
        elif action and action.command == "sheet" and sources:
            step += _FILL_BLANKS if has_blank else _NEW_IMAGES
        steps.append(step)
    return steps


def review_command(verdicts: Sequence[Verdict], sources: Sources | None) -> str | None:
    """For a model without any true label."""
    if sources and verdicts and all(verdict.next_step == REVIEW_IT for verdict in verdicts):
        return _review(sources)
    return None
