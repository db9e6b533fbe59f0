"""The last lines of a run that succeeded."""

from pathlib import Path

from cbm_audit.report import study_page, wording
from cbm_audit.storage.csv_files import read_own_csv


def outcome(root: Path) -> str:
    """The concepts that models dropped, each audit's verdict counts, and where the report is."""
    lines = []
    if (dropped := root / "tables" / "dropped_concepts.csv").exists():
        lines += study_page.dropped_sentences(read_own_csv(dropped, text=("model", "concept")))
    if (audit := root / "tables" / "audit.csv").exists():
        verdicts = read_own_csv(audit, text=("experiment", "subject", "concept"))
        for (experiment, subject), rows in verdicts.groupby(["experiment", "subject"], sort=False):
            counts = wording.counts({"concepts": rows.to_dict("records")})
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
            lines.append(f"{subject} ({experiment}): {tally}")
    return "\n".join([*lines, f"The report is {root / 'report.html'}"])
