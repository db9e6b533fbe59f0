"""The last lines of a run that succeeded."""

from pathlib import Path

from cbm_audit.io.tables import read_own_csv
from cbm_audit.report import study_page, wording


def outcome(root: Path) -> str:
    """The concepts that models dropped, each audit's verdict counts, and where the report is."""
    lines = []
    if (dropped := root / "tables" / "dropped_concepts.csv").exists():
        lines += study_page.dropped_sentences(read_own_csv(dropped, text=("model", "concept")))
    if (audit := root / "tables" / "audit.csv").exists():
        verdicts = read_own_csv(audit, text=("experiment", "subject"))
        for (experiment, subject), rows in verdicts.groupby(["experiment", "subject"], sort=False):
            counts = rows["verdict"].value_counts()
            tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in wording.ORDER if verdict in counts)
            lines.append(f"{subject} ({experiment}): {tally}")
    return "\n".join([*lines, f"The report is {root / 'report.html'}"])
