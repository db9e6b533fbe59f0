"""Simulated activations with known concepts."""

import numpy as np
import pandas as pd


def concepts_in_features(rows=600, width=24, count=4, prevalence=0.35, strength=1.0, seed=0):
    """Activations (rows, width) that encode independent binary concepts (rows, count) linearly, and the generator."""
    rng = np.random.default_rng(seed)
    truth = (rng.random((rows, count)) < prevalence).astype(float)
    return strength * truth @ rng.normal(size=(count, width)) + rng.normal(size=(rows, width)), truth, rng


def flip(truth, rate, rng):
    return np.where(rng.random(truth.shape) < rate, 1 - truth, truth)


def named(values, ids=None):
    return pd.DataFrame(values, columns=list("abcdefghij")[: values.shape[1]], index=ids)


def first_rows(truth, count):
    return np.where(np.arange(len(truth))[:, None] < count, truth, np.nan)


def patients(count=120, images=5, concepts=10, width=256, seed=0, spread=0.1):
    """Activations that hold only the patient, labels that are each patient's own, the groups, and the generator."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), images)
    values = rng.normal(size=(count, width))[groups] + rng.normal(size=(len(groups), width)) * spread
    return values, (rng.random((count, concepts)) < 0.5)[groups] * 1.0, groups, rng
