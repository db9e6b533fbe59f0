"""An audit's page, and its section in a study's report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.report import pages, wording
from cbm_audit.report.section import Section

_CARDS = 60  # concepts that are shown with their images and evidence; the table has all

# The columns that the page shows, with their heading and meaning. concepts.csv has the rest.
_COLUMNS = {
    "n_model_truth": ("Rows", "Rows on which the model was measured"),
    "auroc": ("AUROC", "The model's score against the truth; 0.5 is chance"),
    "auroc_auxiliary": ("AUROC, auxiliary", "The same on the set that the concept was learnt on"),
    "average_precision": ("Average precision", "How often the concept is present among the top scores"),
    "precision": ("Precision", "How often the concept is present when the score fires"),
    "missed": ("Missed", "Share of the images with the concept on which the score doesn't fire"),
    "rival": ("Rival", "The class or concept that best explains the score"),
    "auroc_apart": ("AUROC apart", "Among images that agree on the rival"),
    "auroc_probe": ("Probe", "AUROC of a linear probe trained on true labels"),
    "balanced_accuracy": ("Balanced accuracy", "Of the model's thresholded score"),
    "cosine": ("Cosine", "To a direction fitted on true labels. Near 0 is no proof of unfaithfulness"),
    "score_correlation": ("Score corr.", "With that direction's scores"),
    "reliance": ("Reliance", "The concept's share of what the head reads"),
    "harm": ("Harm", "Unfaithfulness times the head's reliance on the concept"),
    "classes_affected": ("Classes affected", "Those that rely on the concept most"),
    "duplicate_of": ("Near duplicate of", "A concept with nearly the same score"),
    "mirrors_class": ("Mirrors class", "The score is high for this class and little else"),
    "dead": ("Dead", "The score never changes, or never crosses its threshold"),
    "n_label_truth": ("Labels checked", "Rows with both a surrogate and a true label"),
    "agreement": ("Label agreement", "Balanced accuracy of labels, or AUROC of scores; 0.5 is chance"),
    "projection_auroc": ("Projection", "AUROC of a projection trained on the labeller's labels"),
    "miss_rate": ("Misses", "Share of true positives that the labeller misses"),
    "false_alarm_rate": ("False alarms", "Share of true negatives that the labeller reports"),
    "effect": ("Effect", "How strongly the label errors follow the activations, corrected for chance"),
    "systematic": ("Systematic", "Conditional test, Holm-corrected over the concepts"),
    "follows_class": ("Follows class", "The labels follow the class and not the image"),
    "divergence": ("Divergence", "Of the auxiliary set from the task along this concept, from 0 to 2"),
    "shift_risk": ("Shift risk", "How far the scores moved from the auxiliary set's; it needs no task labels"),
    "ctl": ("CTL", "Concepts-task leakage"),
    "icl": ("ICL", "Interconcept leakage"),
}
_ON_CARDS = (
    *("reliance", "auroc", "average_precision", "precision", "missed", "auroc_apart", "auroc_probe", "auroc_auxiliary"),
    *("agreement", "projection_auroc", "duplicate_of", "mirrors_class", "dead"),
)


@dataclass(frozen=True)
class Pictures:
    by_concept: dict[int, dict[str, list[tuple[int, str]]]]  # concept's number -> heading -> (row, note)
    uris: dict[int, str]  # by row, so that an image is stored once

    @classmethod
    def of(cls, shown: dict[int, dict[str, list[tuple[int, str]]]], files: list[Path]) -> "Pictures":
        rows = sorted({row for strips in shown.values() for strip in strips.values() for row, _ in strip})
        return cls(shown, {row: pages.jpeg_uri(thumbnail(load_image(files[row]), 160)) for row in rows})


def cards(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Concepts without true labels come last, since there is least to say about them."""
    return sorted(wording.most_urgent_first(content), key=lambda row: row["reason"] == wording.NO_LABELS)[:_CARDS]


def view(content: dict[str, Any], pictures: Pictures | None = None, figures: Path | None = None) -> dict[str, Any]:
    """With `figures`, the plots are also saved in that folder."""
    from cbm_audit.report.audit_figures import plots  # matplotlib takes a while to import

    rows = wording.most_urgent_first(content)
    table = pd.DataFrame(rows).infer_objects()
    curve = pd.DataFrame(content["interventions"]) if content["interventions"] else None
    columns = {name: about for name, about in _COLUMNS.items() if name in table and table[name].notna().any()}
    return content | {
        "concepts": rows,
        "cards": cards(content),
        "columns": columns,
        "card_columns": {name: columns[name] for name in _ON_CARDS if name in columns},
        "counts": wording.counts(content),
        "order": wording.ORDER,
        "headline": wording.headline(content),
        "findings": wording.findings(content),
        "next_steps": wording.next_steps(content),
        "next_command": content.get("next_command"),
        "skipped_by_need": wording.skipped_by_need(content),
        "pictures": pictures,
        "plots": plots(table, curve, figures),
    }


def render(
    content: dict[str, Any],
    pictures: Pictures | None = None,
    figures: Path | None = None,
    sections: Sequence[Section] = (),
) -> str:
    return pages.render("audit.html", audit=view(content, pictures, figures), sections=sections)
