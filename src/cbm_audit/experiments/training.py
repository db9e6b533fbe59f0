"""PCBM, LF-CBM and VLG-CBM: three choices of training rows, labels and loss that give one type of model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import ThresholdRule, best_thresholds
from cbm_audit.core.types import name_key
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.methods.classifiers import fit_logistic
from cbm_audit.methods.concept_model import ConceptModel, Linear
from cbm_audit.methods.concept_vectors import concept_vector, stack, unit_rows
from cbm_audit.methods.cos_cubed import fit_cos_cubed

MIN_EXAMPLES = 2
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Trained:
    model: ConceptModel
    dropped: dict[str, str] = field(default_factory=dict)  # concept -> why


Trainer = Callable[[Evidence], Trained]  # from the task, of which it may use the training rows


def _trained(
    task: Evidence, names: list[str], layer: Linear, thresholds: np.ndarray, dropped: dict[str, str]
) -> Trained:
    return Trained(ConceptModel(names, (layer,), thresholds, space=task.activations.space), dropped)


def _require_some(kept: list[str], dropped: dict[str, str], source: str) -> None:
    if not kept:
        cause = (
            f"For example, {next(iter(dropped))!r}: {next(iter(dropped.values()))}" if dropped else "It has no concepts"
        )
        raise InputError(
            f"No concept is left to learn from {source!r}. {cause}. Give more labels, or relax the filters."
        )


def train_pcbm(source: Evidence, task: Evidence, *, examples: int, c: float, negatives: str, seed: int) -> Trained:
    source = task if source.name == task.name else source  # whose split may have changed, in cross-validation
    other = task if negatives == "target" else source
    other_truth = other.truth_of(source.concepts)
    chosen, dropped = {}, {}
    for column, name in enumerate(source.concepts):
        rng = generator("pcbm", source.name, name_key(name), seed)
        present = np.flatnonzero(source.is_train & (source.truth[:, column] == 1))
        absent = np.flatnonzero(other.is_train & (other_truth[:, column] == 0))
        if (count := min(examples, len(present), len(absent))) < MIN_EXAMPLES:
            dropped[name] = f"{len(present)} positive and {len(absent)} negative training examples"
        else:
            chosen[name] = at_most(present, count, rng), at_most(absent, count, rng)
    _require_some(list(chosen), dropped, source.name)
    needed = [np.unique(np.concatenate(side)) for side in zip(*chosen.values(), strict=True)]
    values = source.rows(needed[0]), other.rows(needed[1])
    vectors = [
        concept_vector(values[0][np.searchsorted(needed[0], present)], values[1][np.searchsorted(needed[1], absent)], c)
        for present, absent in chosen.values()
    ]
    return _trained(task, list(chosen), stack(vectors), np.zeros(len(chosen)), dropped)


def train_text_pcbm(task: Evidence, names: list[str], embeddings: np.ndarray, rule: ThresholdRule) -> Trained:
    return set_thresholds(_trained(task, names, unit_rows(embeddings), np.zeros(len(names)), {}).model, rule, task)


def set_thresholds(model: ConceptModel, rule: ThresholdRule, task: Evidence) -> Trained:
    seen = task.with_model(model)
    return Trained(replace(model, thresholds=seen.thresholds_by(rule, seen.scores)))


def _labelled_rows(task: Evidence, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled training rows, split by the seed into those to fit and those to validate on. Groups stay whole."""
    surrogate = task.labeller()
    rows = np.flatnonzero(task.is_train & ~np.isnan(surrogate.scores).all(axis=1))
    groups = rows if task.groups is None else task.groups[rows]
    distinct = np.unique(groups)
    if len(rows) < 15 or len(distinct) < 5:
        raise InputError(
            f"The labeller {surrogate.name!r} labelled {len(rows)} training images. Give it at least 15, and if they "
            "come in groups, 5 groups."
        )
    chosen = at_most(distinct, round(len(distinct) * _VALIDATION_SHARE), generator("validation", surrogate.name, seed))
    validates = np.isin(groups, chosen)
    return rows[~validates], rows[validates]


def train_lfcbm(task: Evidence, *, min_top_score: float | None, min_similarity: float | None, seed: int) -> Trained:
    surrogate, (rows, validation) = task.labeller(), _labelled_rows(task, seed)
    values, targets = task.rows(rows), surrogate.scores[rows]
    layer, similarity = fit_cos_cubed(values, targets, task.rows(validation), surrogate.scores[validation])
    dropped = {}
    for name, column, fit in zip(task.concepts, targets.T, similarity, strict=True):
        ranked = np.sort(column[~np.isnan(column)])
        if not len(ranked) or ranked[0] == ranked[-1]:
            dropped[name] = "its scores are the same for every image"
        elif min_top_score is not None and ranked[-5:].mean() <= min_top_score:
            dropped[name] = f"its five highest scores average {ranked[-5:].mean():.3f}, not above {min_top_score}"
        elif min_similarity is not None and fit <= min_similarity:
            dropped[name] = f"its validation cos-cubed is {fit:.3f}, not above {min_similarity}"
    kept = np.array([name not in dropped for name in task.concepts])
    names = [name for name in task.concepts if name not in dropped]
    _require_some(names, dropped, surrogate.name)
    # LF-CBM defines no threshold. This one agrees best with the labeller, so it needs no true labels.
    scores, labels = layer.select(kept)(values), surrogate.labels[rows][:, kept]
    cuts = best_thresholds(scores, labels)
    one_sided = np.where((labels == 1).any(axis=0), scores.min(axis=0), scores.max(axis=0))
    trained = _trained(task, names, layer.select(kept), np.where(np.isnan(cuts), one_sided, cuts), dropped)
    return replace(trained, model=replace(trained.model, scores_are_standardised=True))


def train_vlgcbm(task: Evidence, *, soft_labels: bool, positive_weight: float, l2: float, seed: int) -> Trained:
    surrogate, (rows, _) = task.labeller(), _labelled_rows(task, seed)
    targets = (surrogate.scores if soft_labels else surrogate.labels)[rows]
    if ((targets < 0) | (targets > 1)).any():
        raise InputError(f"The scores of {surrogate.name!r} aren't probabilities. Set soft_labels to false.")
    kept = ~np.isnan(targets).all(axis=0)
    names = [name for name, keep in zip(task.concepts, kept, strict=True) if keep]
    dropped = dict.fromkeys(sorted(set(task.concepts) - set(names)), "no training image has a label for it")
    _require_some(names, dropped, surrogate.name)
    layer = fit_logistic(task.rows(rows), targets[:, kept], l2=l2, positive_weight=positive_weight)
    return _trained(task, names, layer, np.zeros(len(names)), dropped)
