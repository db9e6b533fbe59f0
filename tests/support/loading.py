"""Loading sources that are given by keyword."""

from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources


def loaded(activations=None, hold="all", **sources):
    return load(Sources(activations, **sources), hold)
