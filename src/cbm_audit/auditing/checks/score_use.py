"""What a model's scores show without any true label: dead concepts, near duplicates, and mirrors of one class."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import MODEL, Case, Check, Found
from cbm_audit.auditing.every_row import sweep
from cbm_audit.core.errors import some
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.solvers.basis import spread_of
from cbm_audit.stats.agreement import auroc
from cbm_audit.stats.rivals import correlations

_ROWS, _BLOCK = 5000, 1000
_NEAR_DUPLICATE = 0.95  # a correlation
_MIRROR_AUROC, _MIRROR_VARIANCE = 0.98, 0.5
_MIN_CLASS_ROWS = 5


@dataclass(frozen=True)
class ScoreUse:
    dead: bool | None = None
    duplicate_of: str | None = None
    mirrors_class: str | None = None


def _closest_others(scores: np.ndarray) -> np.ndarray:
    """(K,) the concept that each is a near duplicate of, or -1."""
    units = ((scores - scores.mean(axis=0)) / spread_of(scores) / np.sqrt(len(scores))).astype(np.float32)
    closest = []
    for start in range(0, scores.shape[1], _BLOCK):
        links = units[:, start : start + _BLOCK].T @ units
        np.fill_diagonal(links[:, start:], 0)
        closest.append(np.where(links.max(axis=1) >= _NEAR_DUPLICATE, links.argmax(axis=1), -1))
    return np.concatenate(closest)


def _mirrored_classes(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(K,) the one class that a score picks out, and that explains most of it; or -1."""
    scores, codes = scores[codes >= 0], codes[codes >= 0]
    classes = np.flatnonzero(np.bincount(codes) >= _MIN_CLASS_ROWS)
    if len(classes) < 2:
        return np.full(scores.shape[1], -1)
    members = (codes[:, None] == classes).astype(np.float32)
    links = correlations(scores, members)
    best = links.argmax(axis=1)
    mirrors = (auroc(scores, members[:, best]) >= _MIRROR_AUROC) & (links.max(axis=1) ** 2 >= _MIRROR_VARIANCE)
    return np.where(mirrors, classes[best], -1)


def _in_words(names: list[str], rows: list[ScoreUse]) -> list[str]:
    flagged: dict[str, list[bool | str | None]] = {
        "Dead, since the score never changes or never crosses its threshold": [row.dead for row in rows],
        f"Near duplicates, whose score correlates at {_NEAR_DUPLICATE} with another": [r.duplicate_of for r in rows],
        "Mirrors of a class, whose score is high for one class and little else": [row.mirrors_class for row in rows],
    }
    found = {what: [name for name, flag in zip(names, flags, strict=True) if flag] for what, flags in flagged.items()}
    return [f"{what}: {some(listed, 3)}." for what, listed in found.items() if listed]


def _run(case: Case) -> Found[ScoreUse]:
    evidence = case.evidence
    everywhere, ends = evidence.complete_scores, case.once(sweep)
    cuts = evidence.thresholds[: everywhere.shape[1]]
    is_dead = ~(ends.lowest < ends.highest) | (ends.highest <= cuts) | (ends.lowest > cuts)
    sampled = at_most(np.arange(len(evidence)), _ROWS, generator("score use", case.seed))
    others = _closest_others(everywhere[sampled])
    classes = _mirrored_classes(everywhere[sampled], evidence.codes[sampled])
    rows = [
        ScoreUse(
            dead=bool(dead),
            duplicate_of=evidence.concepts[other] if other >= 0 else None,
            mirrors_class=evidence.class_names[code] if code >= 0 else None,
        )
        for dead, other, code in zip(is_dead, others, classes, strict=True)
    ]
    rows += [ScoreUse()] * (len(evidence.concepts) - len(rows))
    return Found(rows, sentences=_in_words(evidence.concepts, rows))


SCORE_USE = Check("score_use", (MODEL,), _run)
