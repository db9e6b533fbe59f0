"""Which checks a report shows, in the order of its columns and sentences. These lists change no verdict."""

from typing import Any

from cbm_audit.auditing.case import Check
from cbm_audit.auditing.checks.answers import ANSWERS
from cbm_audit.auditing.checks.auxiliary_accuracy import AUXILIARY_ACCURACY
from cbm_audit.auditing.checks.calibration import CALIBRATION
from cbm_audit.auditing.checks.categories import CATEGORIES
from cbm_audit.auditing.checks.class_accuracy import HEAD
from cbm_audit.auditing.checks.concept_accuracy import CONCEPT_ACCURACY
from cbm_audit.auditing.checks.confusions import CONFUSIONS
from cbm_audit.auditing.checks.direction_alignment import DIRECTION_ALIGNMENT
from cbm_audit.auditing.checks.divergence import DIVERGENCE
from cbm_audit.auditing.checks.divergence_by_concept import DIVERGENCE_BY_CONCEPT
from cbm_audit.auditing.checks.field_measures import CTL, ICL, NEC, OIS
from cbm_audit.auditing.checks.follows_class import FOLLOWS_CLASS
from cbm_audit.auditing.checks.harm import HARM
from cbm_audit.auditing.checks.independence import INDEPENDENCE
from cbm_audit.auditing.checks.interventions import INTERVENTIONS
from cbm_audit.auditing.checks.label_agreement import LABEL_AGREEMENT
from cbm_audit.auditing.checks.label_noise import RATERS
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION
from cbm_audit.auditing.checks.label_rates import LABEL_RATES
from cbm_audit.auditing.checks.label_selection import LABEL_SELECTION
from cbm_audit.auditing.checks.memorised import MEMORISED
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.model_inputs import MODEL_INPUTS
from cbm_audit.auditing.checks.new_classes import PROBE_ON_NEW_CLASSES
from cbm_audit.auditing.checks.no_bottleneck import NO_BOTTLENECK
from cbm_audit.auditing.checks.oracle_head import ORACLE_HEAD
from cbm_audit.auditing.checks.probe import PROBE
from cbm_audit.auditing.checks.random_directions import RANDOM_DIRECTIONS
from cbm_audit.auditing.checks.reliance import RELIANCE
from cbm_audit.auditing.checks.remedies import REMEDIES
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.checks.score_use import SCORE_USE
from cbm_audit.auditing.checks.sites import SITES
from cbm_audit.auditing.checks.surrogate_errors import SURROGATE_ERRORS

CHECKS: tuple[Check[Any], ...] = (
    MODEL_INPUTS,
    INDEPENDENCE,
    MODEL_CONCEPTS,
    RATERS,
    CONCEPT_ACCURACY,
    CALIBRATION,
    CATEGORIES,
    ANSWERS,
    RIVALS,
    PROBE,
    PROBE_ON_NEW_CLASSES,
    DIRECTION_ALIGNMENT,
    HEAD,
    NO_BOTTLENECK,
    SITES,
    ORACLE_HEAD,
    RELIANCE,
    HARM,
    SCORE_USE,
    INTERVENTIONS,
    FOLLOWS_CLASS,
    LABEL_AGREEMENT,
    LABEL_RATES,
    SURROGATE_ERRORS,
    CONFUSIONS,
    LABEL_PROJECTION,
    DIVERGENCE,
    DIVERGENCE_BY_CONCEPT,
    AUXILIARY_ACCURACY,
    RANDOM_DIRECTIONS,
    REMEDIES,
    LABEL_SELECTION,
    MEMORISED,
)
QUICK_CHECKS = tuple(check for check in CHECKS if check not in (INTERVENTIONS, RANDOM_DIRECTIONS, NO_BOTTLENECK))
ON_REQUEST: tuple[Check[Any], ...] = (OIS, CTL, ICL, NEC)
