"""Algorithm 1: the divergence and generalisation error between a source and a target domain."""

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import one_row_each
from cbm_audit.core.seeds import generator
from cbm_audit.core.types import name_key
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.methods.concept_vectors import concept_vector
from cbm_audit.metrics.agreement import rates
from cbm_audit.metrics.divergence import fit_discriminators

_MIN_EXAMPLES = 4


def shared_concepts(domains: list[Evidence]) -> list[str]:
    keys = set.intersection(*(set(map(name_key, domain.concepts)) for domain in domains))
    if not keys:
        raise InputError(f"{some(d.name for d in domains)} share no concept. Match their names with `concept_map`.")
    return [name for name in domains[0].concepts if name_key(name) in keys]


def _target_rows(truth: np.ndarray, count: int, sample: str, rng: np.random.Generator) -> np.ndarray:
    """At most half of the rows. Balanced ones come as two positives, two negatives and so on, so both halves are."""
    if sample == "natural":
        known = rng.permutation(np.flatnonzero(~np.isnan(truth)))
        return known[: min(count, len(known) // 2)]
    sides = [rng.permutation(np.flatnonzero(truth == value)) for value in (1, 0)]
    pairs = min(count, *map(len, sides)) // 4
    return np.hstack([side[: 2 * pairs].reshape(-1, 2) for side in sides]).ravel()


def _one_row_a_group(domain: Evidence, name: str, seed: int) -> np.ndarray:
    """The concept's labels, unknown for all but one row of each group, so that no group both trains and tests."""
    truth = domain.truth_of([name])[:, 0]
    if domain.groups is None:
        return truth
    kept = one_row_each(domain.groups, generator("shift rows", domain.name, name_key(name), seed))
    return np.where(np.isin(np.arange(len(truth)), kept), truth, np.nan)


def _draw(domains: tuple[Evidence, ...], name: str, examples: int, sample: str, seed: int) -> list[np.ndarray] | None:
    """Lines 7 to 9: n positives, n negatives and 2n target rows, each from its domain, with no row used twice."""
    target = domains[2]
    rng = generator("shift", domains[0].name, target.name, name_key(name), seed)
    truths = [_one_row_a_group(domain, name, seed) for domain in domains]
    task = _target_rows(truths[2], 2 * examples, sample, rng)  # first, to keep its prevalence
    sides = []
    for domain, truth, value in zip(domains, truths, (1, 0), strict=False):
        rows = np.flatnonzero(truth == value)
        sides.append(rng.permutation(np.setdiff1d(rows, task) if domain.name == target.name else rows))
    half = min(examples, len(sides[0]), len(sides[1]), len(task) // 2) // 2
    return [sides[0][: 2 * half], sides[1][: 2 * half], task[: 4 * half]] if 2 * half >= _MIN_EXAMPLES else None


def _one_concept(
    positives: np.ndarray, negatives: np.ndarray, task: np.ndarray, truth: np.ndarray, c: float
) -> dict[str, float]:
    """Even rows train and odd rows test; they are in random order."""
    vector = concept_vector(positives[::2], negatives[::2], c)
    train, test = (np.vstack([positives[part::2], negatives[part::2], task[part::2]]) for part in (0, 1))
    is_task = np.arange(len(train))[:, None] >= len(positives)
    discriminator_error = ((fit_discriminators(train, is_task.astype(float))(test) > 0) != is_task).mean()
    aux_error = ((vector(positives[1::2]) <= 0).mean() + (vector(negatives[1::2]) > 0).mean()) / 2
    on_target = rates(vector(task[1::2]) > 0, truth[1::2]).iloc[0]
    divergence = 2 * (1 - 2 * discriminator_error)
    return {
        "divergence": divergence,
        "generalization_error": on_target["error"] - aux_error,
        "balanced_generalization_error": 1 - on_target["balanced_accuracy"] - aux_error,
        "aux_error": aux_error,
        "target_error": on_target["error"],
        "bound": aux_error + divergence / 2,  # Eq. 6 without its finite-sample and adaptability terms
    }


def shift_by_concept(
    source: Evidence,
    target: Evidence,
    concepts: list[str],
    *,
    examples: int,
    c: float,
    negatives: str,
    target_sample: str,
    seed: int,
) -> pd.DataFrame:
    """A row a concept. One with too few examples has no values."""
    domains = (source, target if negatives == "target" else source, target)
    draws = {name: _draw(domains, name, examples, target_sample, seed) for name in concepts}
    drawn = {name: rows for name, rows in draws.items() if rows}
    if not drawn:
        raise InputError(
            f"No concept has {_MIN_EXAMPLES} examples a side in {source.name!r} and {target.name!r}. Add images."
        )
    needed = [np.unique(np.concatenate(part)) for part in zip(*drawn.values(), strict=True)]
    values = [domain.rows(rows) for domain, rows in zip(domains, needed, strict=True)]
    measured = {}
    for name, rows in drawn.items():
        positives, negatives_, task = (values[i][np.searchsorted(needed[i], rows[i])] for i in range(3))
        measured[name] = _one_concept(positives, negatives_, task, target.truth_of([name])[rows[2]], c)
    return pd.DataFrame.from_dict(measured, orient="index").reindex(concepts).rename_axis("concept").reset_index()


def shift_correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between the two matrices of Fig. 5, each averaged over seeds."""
    errors = ["generalization_error", "balanced_generalization_error"]
    means = table.groupby(["source", "target"])[["divergence", *errors]].mean()
    apart = means[means.index.get_level_values(0) != means.index.get_level_values(1)]

    def pearson(pairs: pd.DataFrame, error: str) -> float:
        defined = len(pairs) > 2 and pairs["divergence"].nunique() > 1 and pairs[error].nunique() > 1
        return pairs["divergence"].corr(pairs[error]) if defined else np.nan

    return pd.DataFrame(
        [{"error": e, "with_diagonal": pearson(means, e), "without_diagonal": pearson(apart, e)} for e in errors]
    )
