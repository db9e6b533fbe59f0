"""When two names, or two ids, are the same."""

import unicodedata


def name_key(name: object) -> str:
    """Names match whatever their letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def id_key(row_id: object) -> str:
    """Ids match whichever system wrote them. Letter case counts, as it does in file names."""
    text = unicodedata.normalize("NFC", str(row_id)).strip().replace("\\", "/").removeprefix("./")
    whole = text.removesuffix(".0")
    return whole if whole.isdecimal() else text
