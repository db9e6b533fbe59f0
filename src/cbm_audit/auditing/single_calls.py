"""Single measurements for users: each checks its inputs and calls what a study calls."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import Groups, group_numbers
from cbm_audit.data.given import Activations, Column
from cbm_audit.evidence.load import check_same_features, load_tables
from cbm_audit.evidence.sources import Sources
from cbm_audit.evidence.views import (
    labeller_of,
)
from cbm_audit.inputs.columns import are_whole_numbers, as_groups
from cbm_audit.inputs.joins import RowJoin
from cbm_audit.inputs.readers import as_activations
from cbm_audit.solvers.elastic_net import Head, fit_elastic_net
from cbm_audit.stats.divergence import MIN_ROWS, Divergence, divergence
from cbm_audit.stats.surrogate import SurrogateErrors, measure_errors


def surrogate_errors(
    activations: Any, surrogate: Any, truth: Any, *, seed: int = 0, groups: Any = None
) -> SurrogateErrors:
    """Measure how large a labeller's errors are, and whether they depend on the activations.

    `.table` has the columns `concept`, `error`, `rho_signed`, `rho_absolute`, `rho_conditional`, `p_value`,
    `systematic`, `n_truth`, `effect`, `flagged_signed` and `flagged_absolute` (docs/methods.md).
    `p_value` is from the conditional test, and `systematic` corrects it over the
    concepts by Holm's method. What is undefined is missing, never 0. `groups` gives each row's patient, scene or
    other cluster.
    """
    evidence = load_tables(
        Sources(activations, surrogate=surrogate, truth=truth, groups=groups).require("surrogate", "truth")
    )
    values, labels = evidence.samples.activations.values, labeller_of(evidence).scores
    return measure_errors(values, labels, evidence.truth.table, evidence.concepts, seed, groups=evidence.samples.groups)


def _joint_groups(sets: tuple[Activations, Activations], groups: Any) -> tuple[Groups, Groups]:
    """One numbering for both sets, so that a patient who is in both stays in one fold."""
    if groups is None:
        return None, None
    if not isinstance(groups, tuple | list) or len(groups) != 2:
        raise InputError("groups: must be a pair, the source's groups and the target's. Give None for a set without.")
    names = []
    for side, given, role in zip(sets, groups, ("source groups", "target groups"), strict=True):
        column = Column(np.full(side.values.shape[0], None)) if given is None else as_groups(given, role)
        names.append(RowJoin.of(side, [column]).column(column))
    source, target = np.split(group_numbers(np.concatenate(names)), [len(names[0])])
    return source, target


def domain_divergence(source: Any, target: Any, *, seed: int = 0, groups: Any = None) -> Divergence:
    """Measure how well a linear discriminator tells two sets of activations apart: 0 not at all, 2 perfectly.

    The result has `.estimate`, and its interval `.low` and `.high`. It isn't clipped, so for two samples of one
    distribution it scatters on both sides of 0.
    `groups` is a pair: each row's patient or other cluster in the source, and in the target.
    """
    sets = as_activations(source, "source"), as_activations(target, "target")
    check_same_features(*sets)
    for side in sets:
        if side.values.shape[0] < MIN_ROWS:
            raise InputError(f"{side.origin}: has {side.values.shape[0]} rows. A divergence needs at least {MIN_ROWS}.")
    return divergence(sets[0].values, sets[1].values, seed, _joint_groups(sets, groups))


def fit_head(scores: Any, classes: Any, *, lam: float = 7e-4, l1_ratio: float = 0.99, nec: float | None = None) -> Head:
    """Fit the sparse head h to convergence. The penalty applies to standardised scores.

    `.weights` (C, K) and `.bias` (C,) apply to the scores as given, with a row for each of the sorted `.classes`.
    With `nec`, lam is chosen instead so that each class has about that many non-zero weights. The result also has
    `.nec`, `.lam` and `.converged`.
    """
    if not (0 <= lam < np.inf and 0 <= l1_ratio <= 1 and (nec is None or nec > 0)):
        raise InputError(
            f"Got lam={lam}, l1_ratio={l1_ratio} and nec={nec}. Give lam >= 0, l1_ratio in [0, 1] and nec > 0."
        )
    evidence = load_tables(Sources(as_activations(scores, "scores"), classes=classes).require("classes"))
    if len(evidence.samples.class_names) < 2:
        raise InputError(
            f"classes: holds {len(evidence.samples.class_names)} different values. A head needs at least two."
        )
    rows = np.flatnonzero(evidence.samples.codes >= 0)
    values = evidence.samples.read(rows)
    head = fit_elastic_net(
        values, evidence.samples.codes[rows], len(evidence.samples.class_names), lam=lam, l1_ratio=l1_ratio, nec=nec
    )
    if not head.converged:
        warnings.warn("The head did not converge. Raise lam.", RuntimeWarning, stacklevel=2)
    names = evidence.samples.class_names
    numbered = np.asarray(classes).dtype.kind in "iuf" and are_whole_numbers(names)
    return replace(head, classes=[int(name) for name in names] if numbered else names)
