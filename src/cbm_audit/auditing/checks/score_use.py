"""What a model's scores show without any true label: dead concepts, near duplicates, and mirrors of one class."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SCORES, Case, Check, CheckResult
from cbm_audit.core.errors import some
from cbm_audit.core.parallel import map_blocks
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.data.scores import Scores
from cbm_audit.solvers.basis import spread_of
from cbm_audit.stats.agreement import auroc
from cbm_audit.stats.ranks import Ranking, normal_scores
from cbm_audit.stats.rivals import correlations, explained_by_strata

_ROWS, _BLOCK = 5000, 1000
_NEAR_DUPLICATE = 0.95  # a correlation of normal scores
_MIRROR_AUROC, _MIRROR_PRECISION, _MIRROR_REST = 0.98, 0.8, 0.25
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
    """(K,) the one class that a score picks out, while it barely differs between the others; or -1."""
    scores, codes = scores[codes >= 0], codes[codes >= 0]
    classes = np.flatnonzero(np.bincount(codes) >= _MIN_CLASS_ROWS)
    if len(classes) < 2:
        return np.full(scores.shape[1], -1)
    members = (codes[:, None] == classes).astype(np.float32)
    best = correlations(scores, members).argmax(axis=1)
    mirrors = auroc(scores, members[:, best]) >= _MIRROR_AUROC
    for unit in np.flatnonzero(mirrors):
        is_member = members[:, best[unit]] == 1
        is_precise = Ranking(scores[:, unit]).average_precision(is_member, np.ones(len(codes))) >= _MIRROR_PRECISION
        mirrors[unit] = is_precise and explained_by_strata(scores[~is_member, unit], codes[~is_member]) <= _MIRROR_REST
    return np.where(mirrors, classes[best], -1)


def _in_words(names: list[str], rows: list[ScoreUse]) -> list[str]:
    flagged: dict[str, list[bool | str | None]] = {
        "Dead, since the score never changes or never crosses its threshold": [row.dead for row in rows],
        f"Near duplicates, whose score correlates at {_NEAR_DUPLICATE} with another": [r.duplicate_of for r in rows],
        "Mirrors of a class, whose score is high for one class and little else": [row.mirrors_class for row in rows],
    }
    found = {what: [name for name, flag in zip(names, flags, strict=True) if flag] for what, flags in flagged.items()}
    return [f"{what}: {some(listed, 3)}." for what, listed in found.items() if listed]


def _ends(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(block, axis=0), np.fmax.reduce(block, axis=0)


def _are_dead(scores: Scores) -> np.ndarray:
    """(U,) over every row of the input."""
    lows, highs = zip(*map_blocks(_ends, scores.source), strict=True)
    lowest, highest = np.fmin.reduce(lows), np.fmax.reduce(highs)
    return ~(lowest < highest) | (highest <= scores.thresholds) | (lowest > scores.thresholds)


def _run(case: Case) -> CheckResult[ScoreUse]:
    scores, samples = case.get(SCORES), case.samples
    sampled = at_most(np.arange(len(samples)), _ROWS, generator("score use", case.seed))
    ranked = np.nan_to_num(normal_scores(scores.values[sampled]))
    by_name = np.argsort(scores.names, kind="stable")  # so that a tie between two duplicates falls the same way
    others = _closest_others(ranked[:, by_name])[np.argsort(by_name)]
    classes = _mirrored_classes(ranked, samples.codes[sampled])
    rows = [
        ScoreUse(
            dead=bool(dead),
            duplicate_of=scores.names[by_name[other]] if other >= 0 else None,
            mirrors_class=samples.class_names[code] if code >= 0 else None,
        )
        for dead, other, code in zip(_are_dead(scores), others, classes, strict=True)
    ]
    rows += [ScoreUse()] * (len(case.concepts) - len(rows))
    return CheckResult(rows, sentences=_in_words(case.concepts, rows))


SCORE_USE = Check("score_use", (SCORES,), _run)
