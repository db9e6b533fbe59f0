"""A methods paragraph for a paper. It says only what this audit did, from the content of its report.json."""

from dataclasses import asdict

from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.report import wording
from cbm_audit.report.wording import Content

_PAPER = (
    "Schmalwasser, Blunk, Penzel, Niebling and Denzler (2026), On the Faithfulness of Post-Hoc Concept Bottleneck "
    "Models, arXiv:2606.30498"
)


def _has(content: Content, column: str) -> bool:
    return any(row.get(column) is not None for row in content["concepts"])


def _span(content: Content, column: str) -> str:
    values = [int(row[column]) for row in content["concepts"] if row.get(column)]
    if not values:
        return ""
    return f"{min(values):,}" if min(values) == max(values) else f"{min(values):,} to {max(values):,}"


def _rows(content: Content) -> list[str]:
    design, found = content.get("design", {}), []
    if span := _span(content, "n_model_truth"):
        found.append(f"Scores were compared with true labels on {span} images a concept.")
        if design.get("cross_validated"):
            found.append("Each image was scored by a fit that left it out.")
        elif design.get("has_split"):
            found.append("Training images were left out.")
        elif design:
            found.append("No split into training and test images was given.")
    if span := _span(content, "n_label_truth"):
        found.append(f"The labeller was compared with true labels on {span} images a concept.")
    if not found:
        return ["No concept was compared with true labels, so none was shown to be faithful."]
    if design.get("is_weighted"):
        found.append("The labelled images were a stratified sample, and were weighted to stand for all.")
    if design.get("groups"):
        found.append(f"Intervals allow for the images' clustering into {design['groups']:,} groups.")
    if span := _span(content, "n_raters"):
        found.append(f"The number of raters a concept was {span}.")
    return found


def floors(content: Content) -> tuple[float, float]:
    """Return the lower limits of AUROC and average precision that a pass needed in this audit."""
    return VerdictRules(**content["rules"]).floors(of_review=bool(content.get("design", {}).get("is_weighted")))


def _rules(content: Content) -> list[str]:
    rules, found = content["rules"], []
    if _has(content, "auroc") or _has(content, "projection_auroc"):
        of_review = bool(content.get("design", {}).get("is_weighted"))
        images = "" if of_review else f"at least {rules['min_truth']:g} labelled images, "
        lowest = floors(content)
        found.append(
            f"A pass needed {images}an AUROC of {rules['good_auroc']:g} and an average precision of "
            f"{rules['good_average_precision']:g}, with 95% intervals above {lowest[0]:g} and {lowest[1]:g}; a concept "
            f"with either interval wholly below {rules['bad_auroc']:g} or {rules['bad_average_precision']:g}, "
            "respectively, was unfaithful."
        )
        found.append(
            f"A pass also needed an AUROC of {rules['good_auroc_apart']:g} with each likely confounder held fixed: any "
            "known class, and the closest other concepts. A score that read its confounder was unfaithful. Where the "
            "class fixed the label, the concept had to carry over to classes that no fit saw."
        )
    if _has(content, "balanced_accuracy"):
        found.append(
            f"At its threshold, a score needed a balanced accuracy of {rules['good_balanced_accuracy']:g} and a "
            f"precision of {rules['good_precision']:g}."
        )
    if sites := {row["site"] for row in content.get("sites") or ()}:
        found.append(
            f"Each concept was also tested at each of {len(sites)} sites or subgroups, with Bonferroni's correction, "
            "and did not pass if it fell short at any."
        )
    if graded := content.get("design", {}).get("graded"):
        found.append(
            f"For {wording.counted(len(graded), 'graded concept')}, AUROC is the concordance, (1 + Somers' D) / 2."
        )
    if _has(content, "systematic"):
        found.append(
            "Label errors were tested for dependence on the activations, given the true label, with Holm's correction "
            f"over concepts at a level of {rules['alpha']:g}."
        )
    if _has(content, "projection_auroc") and not _has(content, "auroc"):
        found.append("The labeller was judged by its errors, and by a linear projection that was fitted to its labels.")
    if _has(content, "share_lost"):
        found.append("Each concept's region was hidden, to test whether its score depends on that region.")
    elif not any(row.get("right_place") for row in content["concepts"]):
        found.append("Where in the image the concepts look was not tested.")
    defaults = asdict(VerdictRules())
    if changed := [f"{name} = {value:g}" for name, value in rules.items() if value != defaults.get(name)]:
        found.append(f"These rules differ from the tool's defaults: {', '.join(changed)}.")
    return found


def sentences(content: Content) -> list[str]:
    versions = dict(content["versions"])
    total = wording.counted(sum(wording.counts(content).values()), "concept")
    return [
        f"We audited {total} on {content['rows']:,} images with cbm-audit {versions.pop('cbm-audit')}, which "
        f"implements and extends {_PAPER}.",
        *_rows(content),
        *_rules(content),
        f"The verdicts were: {wording.tally(content) or 'none'}.",
        f"The seed was {content['seed']}, and the software was "
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}.",
    ]
