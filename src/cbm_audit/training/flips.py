"""A control: the true labels, flipped at random. They differ by seed, so they are drawn where used and not stored."""

from typing import Literal

from cbm_audit.core.settings import Section, Share
from cbm_audit.evidence.evidence import Evidence


class Flips(Section):
    kind: Literal["flips"]
    rate: Share

    def label(self, task: Evidence, name: str, seed: int) -> Evidence:
        return task.with_flips(name, self.rate, seed)
