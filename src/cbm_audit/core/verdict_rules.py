"""The thresholds behind verdicts. docs/verdicts.md says how each is used."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from cbm_audit.core.errors import InputError, choices


@dataclass(frozen=True)
class VerdictRules:
    min_truth: float = 50
    min_per_side: float = 5
    alpha: float = 0.05
    good_auroc: float = 0.9
    auroc_margin: float = 0.05
    bad_auroc: float = 0.75
    good_balanced_accuracy: float = 0.8
    chance_agreement: float = 0.6
    small_error: float = 0.025
    large_error: float = 0.1
    min_effect: float = 0.1
    min_rows_for_random: float = 200
    large_divergence: float = 1.0
    good_average_precision: float = 0.7
    bad_average_precision: float = 0.5
    good_precision: float = 0.5
    good_auroc_apart: float = 0.7
    min_rows_apart: float = 15
    min_probe_gain: float = 0.02
    min_rows_for_probe: float = 200
    useful_gain: float = 0.05
    label_error: float = 0

    def floors(self, *, of_review: bool) -> tuple[float, float]:
        """Return the lower limits of AUROC and average precision that a pass needs.

        A review stops as soon as it can pass a concept, so it needs more of average precision.
        """
        precision = self.good_average_precision - 0.1 if of_review else self.bad_average_precision
        return round(max(self.good_auroc - self.auroc_margin, self.bad_auroc), 9), precision

    @property
    def changes(self) -> dict[str, float]:
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}

    @classmethod
    def of(cls, changes: Mapping[str, float] | None, origin: str = "rules", label_error: float = 0) -> "VerdictRules":
        changes = {**(changes or {}), "label_error": label_error} if label_error else changes
        names = [field.name for field in fields(cls)]
        for name, value in (changes or {}).items():
            if name not in names:
                raise InputError(f"{origin}: there is no rule named {name!r}. {choices(name, names)}")
            counts_rows = name in ("min_truth", "min_per_side") or name.startswith("min_rows")
            low, high = (1, 10**9) if counts_rows else (0, 2 if name == "large_divergence" else 1)
            if not isinstance(value, int | float) or not low <= value <= high:
                raise InputError(f"{origin}: {name} is {value!r}. Give a number from {low} to {high:,}.")
        rules = cls(**(changes or {}))
        if rules.bad_auroc > rules.good_auroc or rules.small_error > rules.large_error:
            raise InputError(f"{origin}: bad_auroc can't be above good_auroc, nor small_error above large_error.")
        if rules.label_error >= 0.5:
            raise InputError(f"{origin}: label_error is {rules.label_error}. Give a share below 0.5.")
        if rules.bad_average_precision > rules.good_average_precision:
            raise InputError(f"{origin}: bad_average_precision can't be above good_average_precision.")
        return rules
