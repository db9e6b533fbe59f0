"""A ridge probe for each concept, with its penalty chosen by cross-validation. It is the audit's own reference."""

import numpy as np

from cbm_audit.core.folds import Folds
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import generator
from cbm_audit.core.thresholds import best_thresholds
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import labeller_of
from cbm_audit.solvers.ridge import fit_ridge
from cbm_audit.training.method import Trained, labelled_rows, linear_model, record_of, require_some


def train_probe(task: Evidence, *, seed: int) -> Trained:
    """A concept whose labels are 1 and 0 gets the threshold that suits its cross-fitted scores best."""
    surrogate, rows = labeller_of(task), np.union1d(*labelled_rows(task, seed))
    targets = surrogate.scores[rows]
    kept = np.fmax.reduce(targets, axis=0) > np.fmin.reduce(targets, axis=0)
    names = [name for name, keep in zip(task.concepts, kept, strict=True) if keep]
    dropped = {name: "its labels don't vary" for name, keep in zip(task.concepts, kept, strict=True) if not keep}
    require_some(names, dropped, surrogate.name)
    folds = Folds.random(len(rows), generator("probe", seed), groups_of(task.samples.groups, rows))
    fit = fit_ridge(task.samples.read(rows), targets[:, kept], folds)
    cuts = best_thresholds(np.nan_to_num(fit.out_of_fold), surrogate.labels[rows][:, kept])
    return linear_model(task, names, fit.layer, cuts, dropped, record_of(task, surrogate.scores))
