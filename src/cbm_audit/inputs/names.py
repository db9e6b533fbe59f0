"""Matching concept names that different tools spell differently."""

import re
from collections import Counter
from dataclasses import replace

from cbm_audit.core.errors import some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Labels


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


def respelt(labels: Labels, reference: list[str]) -> Labels:
    changes = respellings(labels.names or [], reference)
    return replace(labels, names=[changes.get(name, name) for name in labels.names or []]) if changes else labels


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
