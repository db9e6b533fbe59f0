"""Progress for long stages."""

import sys
from functools import partial

from tqdm import tqdm

SO_FAR = " so far, "  # marks a line of progress in a log


def progress(total: int, description: str, unit: str = "image", done: int = 0) -> tqdm:
    """A bar on a terminal; in a log, a line every 20 seconds. Work that takes less than a second shows nothing."""
    bar = partial(tqdm, total=total, initial=done, desc=description, unit=unit, delay=1)
    if sys.stderr.isatty():
        return bar()
    line = "{desc}: {n_fmt}/{total_fmt} [{elapsed}" + SO_FAR + "{remaining} left, {rate_fmt}]\n"
    return bar(mininterval=20, maxinterval=60, bar_format=line)
