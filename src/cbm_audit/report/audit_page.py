"""An audit's page, and its section in a study's report."""

from typing import Any

import pandas as pd

from cbm_audit.report import pages, wording

# The columns that the page shows, with their heading and meaning. concepts.csv has the rest.
_COLUMNS = {
    "n_model_truth": ("Rows", "Rows on which the model was measured"),
    "auroc": ("AUROC", "The model's score against the truth; 0.5 is chance"),
    "auroc_auxiliary": ("AUROC, auxiliary", "The same on the set that the concept was learnt on"),
    "average_precision": ("Average precision", "How often the concept is present among the top scores"),
    "precision": ("Precision", "How often the concept is present when the score fires"),
    "rival": ("Rival", "The class or concept that best explains the score"),
    "auroc_apart": ("AUROC apart", "Among images that agree on the rival"),
    "auroc_probe": ("Probe", "AUROC of a linear probe trained on true labels"),
    "balanced_accuracy": ("Balanced accuracy", "Of the model's thresholded score"),
    "cosine": ("Cosine", "To a direction fitted on true labels. Near 0 is no proof of unfaithfulness"),
    "score_correlation": ("Score corr.", "With that direction's scores"),
    "harm": ("Harm", "Unfaithfulness times the head's reliance on the concept"),
    "classes_affected": ("Classes affected", "Those that rely on the concept most"),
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


def view(content: dict[str, Any]) -> dict[str, Any]:
    from cbm_audit.report.audit_figures import plots  # matplotlib takes a while to import

    rows = wording.worst_first(content)
    table = pd.DataFrame(rows).infer_objects()
    curve = pd.DataFrame(content["interventions"]) if content["interventions"] else None
    return content | {
        "concepts": rows,
        "columns": {name: about for name, about in _COLUMNS.items() if name in table and table[name].notna().any()},
        "counts": wording.counts(content),
        "order": wording.ORDER,
        "findings": wording.findings(content),
        "next_steps": wording.next_steps(content),
        "skipped_by_need": wording.skipped_by_need(content),
        "plots": plots(table, curve),
    }


def render(content: dict[str, Any]) -> str:
    return pages.render("audit.html", audit=view(content))
