"""Matching concept names that different tools spell differently."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from cbm_audit.core.arrays import all_binary
from cbm_audit.core.errors import some
from cbm_audit.core.names import attribute_of, name_key, split_value
from cbm_audit.data.given import Labels
from cbm_audit.inputs.tables import words


def trainer_key(name: str) -> str:
    """A name as VLG-CBM's trainer writes it: lower case, without punctuation or a leading article."""
    return re.sub(r"^an? ", "", " ".join(re.sub(r"[-,.()]", " ", name_key(name)).split()))


def respellings(names: list[str], reference: list[str]) -> dict[str, str]:
    """For names that `reference` spells otherwise, its spelling. Where two could be meant, there is none."""
    ours = Counter(map(trainer_key, names))
    distinct = {name_key(name): name for name in reversed(reference)}
    theirs = Counter(map(trainer_key, distinct))
    spelling = {trainer_key(name): name for name in distinct.values()}
    unmatched = ((name, trainer_key(name)) for name in names if name_key(name) not in distinct)
    return {name: spelling[key] for name, key in unmatched if key and ours[key] == theirs[key] == 1}


def _answer(name: str) -> tuple[str, bool] | None:
    """Split a name such as x=yes or x=absent into the key of x, and whether it means that x is present."""
    value = name_key(split_value(name)[1])
    meaning = words.number(value) if value.isalpha() else None
    return (attribute_of(name), bool(meaning)) if meaning in (0, 1) else None


def _with_answers_matched(labels: Labels, reference: list[str]) -> Labels:
    """Match a column x of yes and no with the reference's x=yes and x=no, and a column x=yes with its x."""
    names, keys = labels.names or [], set(map(name_key, reference))
    if labels.is_unread or keys.issuperset(map(name_key, names)):
        return labels
    own, plain = set(map(name_key, names)), {name_key(name): name for name in reference}
    answers = {name: answer for name in reference if name_key(name) not in own and (answer := _answer(name))}
    columns: list[tuple[int, str, bool]] = []  # the old position, the new name, and whether it means the same
    for place, name in enumerate(names):
        matches = [(place, other, is_yes) for other, (key, is_yes) in answers.items() if key == name_key(name)]
        if name_key(name) not in keys and matches and all_binary(labels.as_given[:, place]):
            columns += matches
        elif name_key(name) not in keys and (answer := _answer(name)) and answer[0] in keys - own:
            columns += [(place, plain[answer[0]], True)] * answer[1]
        else:
            columns.append((place, name, True))
    if not columns or [name for _, name, _ in columns] == names:
        return labels
    places, new_names, is_same = map(list, zip(*columns, strict=True))
    values = np.where(is_same, labels.values[:, places], 1 - labels.values[:, places])
    return replace(
        labels, values=values, names=new_names, grades=None if labels.grades is None else labels.grades[:, places]
    )


def respelt(labels: Labels, reference: list[str]) -> Labels:
    if changes := respellings(labels.names or [], reference):
        labels = replace(labels, names=[changes.get(name, name) for name in labels.names or []])
    return _with_answers_matched(labels, reference)


def partial_match_note(labels: Labels, reference: list[str], origin: str) -> str | None:
    """Values of a categorical column that only one side uses are no mismatch."""
    keys = set(map(name_key, reference))
    shared_columns = labels.categorical.keys() & {key.partition("=")[0] for key in keys}
    names = labels.names or []
    extra = [n for n in names if name_key(n) not in keys and name_key(n).partition("=")[0] not in shared_columns]
    if not extra:
        return None
    matched = sum(name_key(name) in keys for name in names)
    return (
        f"Only {matched} of the {len(names)} concept names in {labels.origin} match the {len(keys)} in {origin}. "
        f"These {len(extra)} don't: {some(extra)}. If they mean the same, spell them alike."
    )


def without_numbering(lines: list[str]) -> list[str]:
    """Numbers that count the lines, or that a tab or stop sets apart, are no part of the names. '4 legs' stays."""
    found = [re.fullmatch(r"(\d+)(\s*\t|[.):]\s|[.)](?=[^\d\s])|[,;](?!\d)| )\s*(\S.*)", line) for line in lines]
    parts = [match.groups() for match in found if match]
    if len(parts) < max(len(lines), 2):
        return lines
    numbers, names = [int(number) for number, _, _ in parts], [name for _, _, name in parts]
    count_lines = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(lines)))
    is_marked = all(mark != " " for _, mark, _ in parts)
    is_phrase = len({name.removesuffix("s") for name in names}) <= len(names) / 2  # 1 leg, 2 legs
    return names if is_marked or (count_lines and not is_phrase) else lines
