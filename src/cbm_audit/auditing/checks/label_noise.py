"""How far the true labels can be trusted, and whether a concept's failure may be theirs."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import SCORES, SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.label_agreement import LABEL_AGREEMENT
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION, projection_case
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS, ScoreMetrics
from cbm_audit.auditing.checks.rivals import RIVALS, Rival
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.arrays import ratio
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.reviewed import rater_of
from cbm_audit.stats import label_errors, raters
from cbm_audit.stats.intervals import Z
from cbm_audit.stats.tracking import measured_label_errors

_NOTICEABLE = 0.03  # in AUROC or average precision. Labels that cost a perfect score less explain no failure.
_MANY_ERRORS = 0.25  # of the rows that part a concept from its rival. Fewer explain no loss.
_NAMED = 5


@dataclass(frozen=True)
class Raters:
    n_raters: int
    kappa: float
    auroc_raters: float


@dataclass(frozen=True)
class Noise:
    ceiling: float = field(default=1.0, metadata=INTERNAL)  # the AUROC of a perfect score against these labels
    could_explain: bool = field(default=False, metadata=INTERNAL)
    errors_apart: float = field(default=0, metadata=INTERNAL)  # wrong labels that may explain a loss to the rival
    to_judge_again: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    suspected_rate: float = field(default=0, metadata=INTERNAL)  # of one rater's errors, which nothing has measured
    disagreements: int = field(default=0, metadata=INTERNAL)  # of label and score, if that rate is suspected


def _share_present(truth: LabelSample) -> np.ndarray:
    known = truth.weights * ~np.isnan(truth.labels)
    return ratio(np.nansum(truth.labels * known, axis=0), known.sum(axis=0))


def _agreement(truth: LabelSample, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K,) each, kappa and the raters' AUROC.

    Where doubtful labels were the likeliest to be judged again, both follow from the slip rate, which allows for that.
    """
    if truth.is_uniform:
        return raters.fleiss_kappa(votes), raters.auroc_of_raters(votes)
    rates, share = measured_label_errors(truth).rates, _share_present(truth)
    ppv, npv = (1 if each is None else each for each in (truth.ppv, truth.npv))
    prevalence = share * ppv + (1 - share) * (1 - npv)
    has_repeat = ((~np.isnan(votes)).sum(axis=0) > 1).any(axis=0)
    kappas = np.where(has_repeat, label_errors.kappa_at(rates, rates + prevalence * (1 - 2 * rates)), np.nan)
    return kappas, (1 + kappas) / 2


def _raters(case: Case) -> CheckResult[Raters]:
    if not case.truth.raters:
        return CheckResult()
    votes, names = np.array(list(case.truth.raters.values())), np.array(list(map(rater_of, case.truth.raters)))
    counts = [len(set(names[has_voted])) for has_voted in (~np.isnan(votes)).any(axis=1).T]
    kappas, areas = _agreement(case.truth, votes)
    rows = list(map(Raters, counts, kappas, areas))
    if np.isnan(kappas).all():
        return CheckResult(rows, sentences=["No image has labels by two raters, so their agreement is unknown."])
    sentence = (
        f"The true labels were judged more than once. Fleiss' kappa is {np.nanmin(kappas):.2f} to "
        f"{np.nanmax(kappas):.2f}, with a median of {np.nanmedian(kappas):.2f}."
    )
    return CheckResult(rows, sentences=[sentence])


def _reliability(case: Case) -> tuple[np.ndarray, np.ndarray] | None:
    """(K,) each, PPV and NPV: as measured, or as they follow from an error rate that the user stated."""
    truth, error = case.truth, case.rules.label_error
    if truth.ppv is not None and truth.npv is not None:
        return truth.ppv, truth.npv
    if not error:
        return None
    return raters.reliability(np.clip((_share_present(truth) - error) / (1 - 2 * error), 0.01, 0.99), error)


def _could_rank_well(found: ScoreMetrics, ppv: float, npv: float, rules: VerdictRules) -> bool:
    """Errors that don't depend on the score shrink AUROC - 1/2 by the factor PPV + NPV - 1, and precision by PPV."""
    reaches_auroc = 0.5 + (found.auroc.high - 0.5) / max(ppv + npv - 1, 1e-6) >= rules.good_auroc
    return reaches_auroc and found.average_precision.high >= ppv * rules.good_average_precision


def _errors_apart(found: ScoreMetrics, rival: Rival, ppv: float, npv: float, rules: VerdictRules) -> float:
    """The expected number of wrong labels, if they could explain a loss to the rival; else 0.

    Where a concept nearly always goes with its rival, the rows that part the two are mostly slips, which any score
    ranks at chance. They shrink the stratified AUROC's lead over 1/2 by the factor 1 - slips / rows apart.
    """
    wrong = found.n_model_positives * (1 - ppv) + (found.n_model_truth - found.n_model_positives) * (1 - npv)
    if not rival.auroc_apart.value < rules.good_auroc_apart:
        return 0
    factor = 1 - (wrong + Z * np.sqrt(wrong)) / rival.rows_apart  # their number is about Poisson
    could_hold = rival.auroc_apart.high - 0.5 >= factor * (rules.good_auroc_apart - 0.5)
    return wrong if could_hold and wrong >= _MANY_ERRORS * rival.rows_apart else 0


def _labeller_could_pass(case: Case, concept: int, ppv: float, npv: float) -> bool:
    """Tell whether the labeller could pass on clean labels. Errors shrink its agreement as they do an AUROC."""
    found = case.row(LABEL_AGREEMENT, concept)
    if found is None or found.agreement.high - 0.5 < (ppv + npv - 1) * (0.5 - case.rules.large_error):
        return False
    if case.row(LABEL_PROJECTION, concept) is None:
        return False
    return _could_rank_well(case.once(projection_case).result(MODEL_CONCEPTS).rows[concept], ppv, npv, case.rules)


def _doubts(case: Case) -> np.ndarray:
    """(n, K) by the votes alone. Asking again only where a label contradicts the score would favour the model."""
    truth = case.truth
    doubts = np.where(truth.labels == 1, 1.0, 0.0)
    if truth.raters and truth.is_uniform:
        doubts = 0.5 - np.abs(raters.chances_present(np.array(list(truth.raters.values()))) - 0.5)
    judges = case.judges[truth.rows] if case.has(SCORES) else True
    return np.where(judges, np.nan_to_num(doubts), -1)


def _least_sure(case: Case, concept: int) -> tuple[str, ...]:
    rows = np.argsort(-case.once(_doubts)[:, concept], kind="stable")[:_NAMED]
    return tuple(sorted(case.samples.ids[row] for row in case.truth.rows[rows]))


def _noise_of(case: Case, concept: int, ppv: float, npv: float) -> Noise:
    is_corrected = bool(case.truth.raters) and not case.truth.is_uniform  # a review's intervals allow for slips
    ceiling, errors_apart = (ppv + npv) / 2, 0.0
    if found := case.row(MODEL_CONCEPTS, concept):
        left = (1, 1) if is_corrected else (ppv, npv)
        could_pass = _could_rank_well(found, left[0], left[1], case.rules)
        if could_pass and case.truth.is_uniform:
            errors_apart = _errors_apart(found, case.result(RIVALS).rows[concept], ppv, npv, case.rules)
    else:
        could_pass = _labeller_could_pass(case, concept, ppv, npv)
    could_explain = could_pass and 1 - min(ceiling, ppv) >= _NOTICEABLE
    again = _least_sure(case, concept) if could_explain and not is_corrected else ()
    return Noise(ceiling, could_explain, errors_apart, again)


def _suspected_noise(case: Case, concept: int, found: ScoreMetrics) -> Noise:
    """Return the errors of a single rater that would explain why a score falls short, if a few percent would."""
    rules, truth = case.rules, case.held_out.truth
    if not (found.auroc.high < rules.good_auroc or found.average_precision.high < rules.good_average_precision):
        return Noise()
    rows = np.flatnonzero(~np.isnan(case.held_out.scores[:, concept] + truth.labels[:, concept]))
    present = truth.labels[rows, concept] == 1
    fires = raters.answers_behind_errors(case.held_out.scores[rows, concept], present, rules.large_error)
    if fires is None:
        return Noise()
    rate, wrong = float((fires != present).mean()), truth.rows[rows[fires != present]]
    ppv, npv = map(float, raters.reliability(fires.mean(), rate))
    if not _could_rank_well(found, ppv, npv, rules):
        return Noise()
    named = tuple(sorted(case.samples.ids[row] for row in wrong)[:_NAMED])
    return Noise((ppv + npv) / 2, True, 0, named, rate, len(wrong))


def _noise(case: Case) -> CheckResult[Noise]:
    if not (case.has(SCORES) or case.has(SURROGATE)):
        return CheckResult()
    if reliability := _reliability(case):
        return CheckResult([_noise_of(case, k, *own) for k, own in enumerate(zip(*reliability, strict=True))])
    measured = case.result_if_possible(MODEL_CONCEPTS).rows if case.has(UNIFORM_TRUTH) else ()
    return CheckResult([_suspected_noise(case, concept, found) for concept, found in enumerate(measured)])


RATERS = Check("raters", (), _raters)
LABEL_NOISE = Check("label_noise", (), _noise)
