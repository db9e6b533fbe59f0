"""Python's garbage collector, for the programs that are ours: the command and a study's jobs."""

import atexit
import gc


def collect_seldom() -> None:
    gc.set_threshold(100_000)  # the default of 700 walks every imported module many times
    atexit.register(gc.freeze)  # and so does the exit
