"""An audit in words, from the content of its report.json."""

import textwrap
from collections import Counter
from typing import Any

ORDER = ("unfaithful", "at risk", "not measurable", "faithful")
Content = dict[str, Any]
_SHOWN = 8


def worst_first(content: Content) -> list[Content]:
    def badness(row: Content) -> tuple[float, ...]:
        quality = next((row[name] for name in ("auroc", "agreement") if row.get(name) is not None), 1)
        return ORDER.index(row["verdict"]), -(row.get("harm") or 0), quality

    return sorted(content["concepts"], key=badness)


def counts(content: Content) -> dict[str, int]:
    found = Counter(row["verdict"] for row in content["concepts"])
    return {verdict: found[verdict] for verdict in ORDER}


def findings(content: Content) -> list[str]:
    """Sentences about the model or labeller as a whole."""
    summary, lines = content["summary"], []
    agreements = [row["agreement"] for row in content["concepts"] if row.get("agreement") is not None]
    if agreements:
        mean = sum(agreements) / len(agreements)
        bad = " That is little better than chance: this labeller labels these images badly." if mean < 0.65 else ""
        lines.append(f"The labels' mean agreement with the truth is {mean:.2f}, where chance is 0.5.{bad}")
    if summary.get("acc_head") is not None:
        lines.append(f"Class accuracy is {summary['acc_head']:.3f} with the learned head ({summary['head']}).")
    if summary.get("acc_oracle") is not None:
        lines.append(f"It is {summary['acc_oracle']:.3f} with the oracle head, which takes each concept at its name.")
    if random := summary.get("random_directions"):
        outcome = (
            "better than"
            if random["gain_low"] > 0
            else "worse than"
            if random["gain_high"] < 0
            else "not measurably better than"
        )
        lines.append(
            f"For predicting the class, the concepts are {outcome} {random['k']} random directions of like sparsity: "
            f"{random['acc_concepts']:.3f} against {random['acc_random']:.3f} "
            f"(difference {random['gain_low']:+.3f} to {random['gain_high']:+.3f})."
        )
    if shift := summary.get("divergence"):
        lines.append(
            f"The auxiliary set's divergence from the task is {shift['estimate']:.2f} of 2 ({shift['low']:.2f} to "
            f"{shift['high']:.2f}). A large one is a risk, not proof of error."
        )
    lines += [
        f"{whose.capitalize()} thresholds: {summary[key]}."
        for whose in ("label", "model")
        if (key := f"{whose}_threshold_rule") in summary
    ]
    return lines


def _wrapped(text: str, indent: str = "") -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, 110, initial_indent=indent, subsequent_indent=indent + "  ")


def terminal_summary(content: Content) -> str:
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts(content).items() if count)
    total = len(content["concepts"])
    lines = [f"{total} concept{'s' * (total != 1)} on {content['rows']:,} rows" + (f": {tally}" if tally else "")]
    doubtful = [row for row in worst_first(content) if row["verdict"] != "faithful"]
    lines += [_wrapped(f"{row['concept']}: {row['verdict']}. {row['reason']}", "  ") for row in doubtful[:_SHOWN]]
    if len(doubtful) > _SHOWN:
        lines.append(f"  ... and {len(doubtful) - _SHOWN} more that aren't shown faithful")
    lines += [_wrapped(line) for line in findings(content)]
    lines += [_wrapped(f"Warning: {warning}") for warning in content["warnings"]]
    groups = [
        f"{', '.join(check for check, its_need in content['skipped'].items() if its_need == need)} ({need})"
        for need in dict.fromkeys(content["skipped"].values())
    ]
    lines += [_wrapped(f"Skipped: {'; '.join(groups)}.")] if groups else []
    return "\n".join(lines)
