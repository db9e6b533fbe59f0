"""When two names, or two ids, are the same."""

import re
import unicodedata


def name_key(name: object) -> str:
    """Names match whatever their letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def unnumbered(names: list[str]) -> list[str]:
    """A review files a name that repeats as "red (2)". That is "red" again, if "red" is there too."""
    known = set(names)
    return [base if (base := re.sub(r" \(\d+\)$", "", name)) in known else name for name in names]


def split_value(name: str) -> tuple[str, str]:
    """The attribute and the value in a name such as colour=red or has_wing_color::blue. A plain name has no value."""
    attribute, *value = re.split("=|::", name, maxsplit=1)
    return attribute, "".join(value)


def attribute_of(name: str) -> str:
    """The key that the values of one attribute share."""
    return name_key(split_value(name)[0])


def id_key(row_id: object) -> str:
    """Ids match whichever system wrote them. Letter case counts, as it does in file names."""
    text = unicodedata.normalize("NFC", str(row_id)).strip().replace("\\", "/").removeprefix("./")
    whole = text.removesuffix(".0")
    return whole if whole.isdecimal() else text
