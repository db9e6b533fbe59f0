"""Progress for long stages."""

import sys

from tqdm import tqdm

SO_FAR = " so far, "  # marks a line of progress in a log


def progress(total: int, description: str, unit: str = "image", done: int = 0) -> tqdm:
    """A bar on a terminal; in a log, a line every 20 seconds."""
    if sys.stderr.isatty():
        return tqdm(total=total, initial=done, desc=description, unit=unit)
    line = "{desc}: {n_fmt}/{total_fmt} [{elapsed}" + SO_FAR + "{remaining} left, {rate_fmt}]\n"
    return tqdm(total=total, initial=done, desc=description, unit=unit, mininterval=20, maxinterval=60, bar_format=line)
