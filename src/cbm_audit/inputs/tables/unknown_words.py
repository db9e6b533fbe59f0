"""Words that stand for an unknown label, and the meanings that the user gave to other codes."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import some
from cbm_audit.core.names import name_key
from cbm_audit.inputs.label_values import code_option
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.frame import Frame

_UNKNOWN = re.compile(
    r"[-\u2013\u2014?.]+|n[./] ?[adk]\.?|#(value!|div/0!|ref!|null!)|\\n|<?missing( (data|value))?>?|unk|tbd"
    r"|un(known|available|sure|certain|clear|specified|determined|defined|labell?ed|annotated|rated|assessable|readable)"
    r"|indeterminate|no (data|answer|info|information|label|value)|(don'?t|do not) know"
    r"|not (available|applicable|known|sure|visible|given|done|stated|specified|reported|recorded|provided|determined"
    r"|assess(ed|able)|evalua(ted|ble)|measured|rated|labell?ed|annotated|examined|tested)"
    r"|(can'?t|can ?not|unable to) (tell|say|judge|assess|determine|be (assessed|determined))"
    r"|unbekannt|k\. ?a\.|inconnu|desconocido"
)
_DOUBT = re.compile(r"\(\?+\)|\?")
_SPELLING = {"present": "present", "absent": "absent", "unknown": "NA"}


def _plain(token: str) -> str:
    word = name_key(token.replace("_", " ").replace("\u2019", "'")).strip("[]()")
    return re.sub(r"(?<=\w)-(?=\w)", " ", word)


def words_for_unknown(tokens: list[str]) -> set[str]:
    """Find a column's words for unknown. Beside its opposite, as 'unclear' is beside 'clear', a word is a value."""
    plain = {token: _plain(token) for token in tokens if not words.NUMBER.fullmatch(token)}
    found = {token for token, word in plain.items() if _UNKNOWN.fullmatch(word) or _UNKNOWN.fullmatch(word.rstrip("."))}
    others = {word for token in plain.keys() - found for word in plain[token].split()}

    def opposite(word: str) -> str:
        return "+" if word == "-" else word.removeprefix("un").removeprefix("not ")

    return {token for token in found if opposite(plain[token]) not in others and token.casefold() not in words.UNKNOWN}


def doubted_values(values: set[str], codes: Mapping[str, str]) -> dict[str, str]:
    """Map each value that is another with a question mark, such as 'red?', to that other value."""
    plain = {words.category_key(value): value for value in values if "?" not in value}
    stems = {value: words.category_key(_DOUBT.sub("", value)) for value in values if "?" in value}
    return {value: plain[stem] for value, stem in stems.items() if stem in plain and words.code_key(value) not in codes}


def with_words_read(frame: Frame, codes: Mapping[str, str]) -> Frame:
    """Write 'NA', 'present' and 'absent' for the words that mean so. Among numbers, codes are applied later."""
    columns, assumed = dict(frame.columns), set()
    for name, values in frame.columns.items():
        if values.dtype.kind != "O" or name_key(name) in words.NOT_CONCEPTS:
            continue
        places, tokens = words.tokens(values)
        meanings = dict.fromkeys(words_for_unknown(tokens), "unknown")
        given = (
            {token: codes[key] for token in tokens if token and (key := words.code_key(token)) in codes}
            if codes
            else {}
        )
        has_words = any(words.number(token) is None for token in set(tokens) - meanings.keys() - given.keys())
        assumed |= meanings.keys() - given.keys()
        meanings |= {
            token: meaning for token, meaning in given.items() if has_words or not words.NUMBER.fullmatch(token)
        }
        if meanings:
            spelt = [_SPELLING.get(meanings.get(token, ""), token) for token in tokens]
            columns[name] = np.array(spelt, dtype=object)[places]
    if not assumed:
        return replace(frame, columns=columns)
    note = (
        f"In {frame.origin}, cells that say {some(sorted(assumed))} were read as unknown. If that is wrong, give "
        f"{code_option(min(assumed), 'absent')}, or =category for a value of its own."
    )
    return replace(frame, columns=columns, notes=(*frame.notes, note))
