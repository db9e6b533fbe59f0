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


def id_key(row_id: object) -> str:
    """Ids match whichever system wrote them. Letter case counts, as it does in file names."""
    text = unicodedata.normalize("NFC", str(row_id)).strip().replace("\\", "/").removeprefix("./")
    whole = text.removesuffix(".0")
    return whole if whole.isdecimal() else text
