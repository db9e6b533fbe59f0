"""The words by which concepts and regions name the same part."""

import re

from cbm_audit.core.names import name_key

_SYNONYMS = (
    "beak bill",
    "belly abdomen stomach tummy",
    "breast chest",
    "crown cap",
    "forehead brow",
    "nape hindneck",
    "foot feet paw",
    "tooth teeth",
    "leaf leaves",
    "hoof hooves",
    "muzzle snout",
    "mouth lip",
    "torso body",
    "nucleus nuclei nuclear",
    "cytoplasm cytoplasmic",
    "disc disk",
    "tumour tumor",
    "tyre tire",
    "windscreen windshield",
    "headlight headlamp",
)
# A word, and the parts that it may lie in or be made of. These are only suggested.
_RELATED = {
    "head": "crown forehead nape face",
    "face": "head forehead eye beak",
    "neck": "nape throat",
    "body": "back belly breast",
    "underpart": "belly breast throat",
    "underside": "belly breast throat",
    "upperpart": "back wing nape",
    "crest": "crown head",
    "crown": "head",
    "forehead": "head",
    "chin": "throat",
    "bib": "throat breast",
    "eyebrow": "eye",
    "eyering": "eye",
    "eyeline": "eye",
    "wingbar": "wing",
    "wingtip": "wing",
    "foot": "leg",
    "claw": "leg foot",
    "talon": "leg foot",
    "chromatin": "nucleus",
    "granule": "cytoplasm",
    "vacuole": "cytoplasm",
}


def words(name: str) -> list[str]:
    """Split a name into words in lower case and without a plural's s, so that "hasWings" mentions "wing"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return [word.removesuffix("s") for word in re.findall(r"[^\W_]+", name_key(spaced))]


_USUAL = {word: words(group)[0] for group in _SYNONYMS for word in words(group)}


def usual_words(name: str) -> list[str]:
    """Return a name's words in the form that synonyms and adjectives share: "beak" for "bill" and "billed"."""
    found = []
    for word in words(name):
        stem = re.sub(r"(?<=\w{3})ed$", "", re.sub(r"(?<=\w{3})ie$|(?<=\w{3})ied$", "y", word))
        stem = {"eyed": "eye", "legg": "leg", "capp": "cap"}.get(stem, stem)
        found.append(_USUAL.get(word) or _USUAL.get(stem, stem))
    return [word.removesuffix("e") if len(word) > 3 else word for word in found]  # "nose" and "nosed"


_USUAL_RELATED = {usual_words(word)[0]: usual_words(parts) for word, parts in _RELATED.items()}


def related_words(name: str) -> set[str]:
    """Return a name's usual words, with those of the parts that they suggest."""
    found = usual_words(name)
    return {*found, *(part for word in found for part in _USUAL_RELATED.get(word, ()))}
