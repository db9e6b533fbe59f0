"""What the text of one cell or column name means."""

import re
import unicodedata

import numpy as np
import pandas as pd

from cbm_audit.core.names import name_key
from cbm_audit.storage.csv_files import unescape

ID_COLUMNS = ("id", "path", "image", "filename")
CLASS_COLUMNS = ("class", "label", "target", "y", "class_label")
ALWAYS_CLASSES = ("class", "label", "class_label")  # the others may be concepts
NOT_CONCEPTS = (*ALWAYS_CLASSES, "split")
GROUP_COLUMNS = ("group", "groups")
SITE_COLUMNS = ("site", "subgroup", "by", "centre", "center", "hospital", *GROUP_COLUMNS)
SPLIT_COLUMNS = ("split", "partition", "subset", "set")
PREDICTION_COLUMNS = ("prediction", "predictions", "predicted", "logits")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "test")
UNKNOWN = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
LINE_BREAK = "\u2028"  # stands for one within a cell
YES = {"yes", "y", "true", "t", "wahr", "vrai"}
NO = {"no", "n", "false", "f", "falsch", "faux"}
PRESENCE = {"present": 1.0, "absent": 0.0}  # labels where they stand alone; beside other words, categories
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?|inf)", re.ASCII | re.IGNORECASE)
FILE_NAME = re.compile(r".+\.(jpe?g|png|bmp|tiff?|gif|webp|dcm|npy|nii(\.gz)?)", re.IGNORECASE)
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|filename)|(.*[ _.-])?(image|img|file)[ _.-]?(id|name|path))|.*[a-z](ID|Id)")
_COUNTER_NAME = re.compile(
    r"((image|img|photo|picture|file|frame|slice|sample|row|case)[ _.-]?)?(num|number|no|nr|idx|index|#)\.?|n|row"
)


def number(token: str) -> float | None:
    """Return a cell's number: NaN if it is unknown, and None if it is a word."""
    word = token.casefold().replace("\u2212", "-").replace(" %", "%")
    if word in UNKNOWN:
        return np.nan
    if word in YES or word in NO:
        return float(word in YES)
    if not NUMBER.fullmatch(word):
        return PRESENCE.get(word)
    return float(word.removesuffix("%").replace(",", ".")) / (100 if word.endswith("%") else 1)


def is_named_like_ids(name: str) -> bool:
    return name_key(name) in ID_COLUMNS or bool(_ID_NAME.fullmatch(name))


def is_named_like_a_counter(name: str) -> bool:
    return bool(_COUNTER_NAME.fullmatch(name_key(name)))


def category_key(token: str) -> str:
    """Return the key that spellings share if they differ only in case, spacing, width or a final stop."""
    key = name_key(unicodedata.normalize("NFKC", token))
    return key.removesuffix(".") if key[:-1].isalpha() else key


def code_key(token: str) -> str:
    """Return a cell as `label_codes` knows it: -1 and -1.0 are one code, and so are 'Maybe' and 'maybe'."""
    word = name_key(token).replace("\u2212", "-")
    return repr(number(word)) if NUMBER.fullmatch(word) else word


def tokens(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return a column as codes into its distinct texts, so that each is interpreted once."""
    codes, distinct = pd.factorize(values)
    return codes, [*(unescape(str(value).strip()) for value in distinct), ""]  # missing values have code -1


def are_blank(values: np.ndarray) -> np.ndarray:
    codes, texts = tokens(values)
    return np.array([not text for text in texts])[codes]


def known_words(values: np.ndarray) -> set[str]:
    return {token.casefold() for token in tokens(values)[1]} - UNKNOWN


def has_fractions(values: np.ndarray) -> bool:
    """Whether a column's first cells hold a fraction."""
    return any((found := number(token)) is not None and found % 1 > 0 for token in tokens(values[:100])[1])


def is_yes_no(values: np.ndarray) -> bool:
    words = known_words(values)
    return bool(words) and all(number(word) in (0, 1) for word in words)
