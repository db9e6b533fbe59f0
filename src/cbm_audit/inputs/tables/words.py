"""What the text of one cell or column name means."""

import re

import numpy as np
import pandas as pd

from cbm_audit.core.names import name_key
from cbm_audit.storage.csv_files import unescape

ID_COLUMNS = ("id", "path", "image", "filename")
CLASS_COLUMNS = ("class", "label", "target", "y")
GROUP_COLUMNS = ("group", "groups")
SPLIT_COLUMNS = ("split", "partition", "subset", "set")
PREDICTION_COLUMNS = ("prediction", "predictions", "predicted", "logits")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "test")
UNKNOWN = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
YES = {"yes", "y", "true", "t", "wahr", "vrai"}
NO = {"no", "n", "false", "f", "falsch", "faux"}
PRESENCE = {"present": 1.0, "absent": 0.0}  # labels where they stand alone; beside other words, categories
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?|inf)", re.ASCII | re.IGNORECASE)
FILE_NAME = re.compile(r".+\.(jpe?g|png|bmp|tiff?|gif|webp|dcm|npy|nii(\.gz)?)", re.IGNORECASE)
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|filename)|(.*[ _.-])?(image|img|file)[ _.-]?(id|name|path))|.*[a-z](ID|Id)")


def number(token: str) -> float | None:
    """NaN if the cell is unknown, and None if it is a word."""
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


def tokens(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The column as codes into its distinct texts, so that each is interpreted once."""
    codes, distinct = pd.factorize(values)
    return codes, [*(unescape(str(value).strip()) for value in distinct), ""]  # missing values have code -1


def known_words(values: np.ndarray) -> set[str]:
    return {token.casefold() for token in tokens(values)[1]} - UNKNOWN


def is_yes_no(values: np.ndarray) -> bool:
    words = known_words(values)
    return bool(words) and all(number(word) in (0, 1) for word in words)
