"""Runs the named benchmarks, or all, and writes their tables to results/reference/benchmarks."""

import sys
from importlib import import_module
from pathlib import Path

from cbm_audit.storage.csv_files import write_csv

NAMES = (
    *("head", "concept_vectors", "projection", "correlations"),
    *("extraction", "feed", "labelling", "questions", "detector"),
    *("size", "imagenet", "every_row", "scale", "tables"),
    *("advice", "build", "build_choice", "raters", "naming"),
    *(
        "cheats",
        "validity",
        "review",
        "calibration",
        "grouped",
        "shift_risk",
        "confusions",
        "label_repair",
        "shift_repair",
    ),
    *("locality", "locality_birds", "locality_speed"),
)
ON_REQUEST = ("naming_cells",)  # needs a library that no extra installs

if __name__ == "__main__":
    wanted = sys.argv[1:] or NAMES
    if unknown := set(wanted) - {*NAMES, *ON_REQUEST}:
        sys.exit(f"Unknown benchmark {unknown.pop()!r}. Choose from: {', '.join(NAMES)}")
    for name in wanted:
        table = import_module(f"benchmarks.{name}").run()
        write_csv(table, Path("results/reference/benchmarks") / f"{name}.csv")
        print(f"\n{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
