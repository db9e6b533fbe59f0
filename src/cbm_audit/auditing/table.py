"""The table of verdicts, with a row for each concept."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case, Check
from cbm_audit.auditing.columns import as_columns
from cbm_audit.auditing.verdicts.judge import judge
from cbm_audit.core.names import attribute_of, split_value
from cbm_audit.data.verdict import REQUIREMENTS, Verdict
from cbm_audit.report import reasons, steps, wording


def _with_one_verdict_each(table: pd.DataFrame, categorical: frozenset[str]) -> pd.DataFrame:
    """Give each value of a categorical concept that concept's name and verdict, which is the worst of its values'."""
    names = {attribute_of(name): split_value(name)[0] for name in table["concept"] if attribute_of(name) in categorical}
    value_of = table["concept"].map(attribute_of).map(names)
    worst = table["verdict"].groupby(value_of).agg(lambda own: min(own, key=wording.ORDER.index))
    return table.assign(value_of=value_of, overall_verdict=value_of.map(worst).fillna(table["verdict"]))


def verdict_table(case: Case, verdicts: Sequence[Verdict], checks: Sequence[Check[Any]]) -> pd.DataFrame:
    """Render the verdicts of the case's first concepts, beside their requirements and the columns of those checks."""
    count = len(verdicts)
    columns: dict[str, Any] = {
        "concept": case.concepts[:count],
        "verdict": [verdict.grade for verdict in verdicts],
        "reason": list(map(reasons.in_words, verdicts)),
        "n_truth": case.truth.counts[:count],
        "cause": [verdict.cause for verdict in verdicts],
        "next_step": [steps.in_words(verdict.step) for verdict in verdicts],
    }
    for name in REQUIREMENTS:
        columns[name] = [each.requirements[name].state if name in each.requirements else "" for each in verdicts]
    for check in checks:
        columns |= as_columns(case.result_if_possible(check).rows[:count])
    table = pd.DataFrame(columns)
    if case.evidence.categorical:
        table = _with_one_verdict_each(table, case.evidence.categorical)
    if "remedy" in table:  # the step has another where no remedy on arrays could earn the pass
        advised = [verdict.step.remedy for verdict in verdicts]
        table.loc[table["remedy"] != advised, table.filter(regex="^remedy_").columns] = np.nan
        table["remedy"] = advised
    return table


def evaluation_table(case: Case, checks: Sequence[Check[Any]] = ()) -> pd.DataFrame:
    """Return an audit's verdicts for a model that is being made, without the search for remedies."""
    return verdict_table(case, [judge(case, k, tries_remedies=False) for k in range(len(case.concepts))], checks)


def tally(table: pd.DataFrame) -> str:
    return wording.tally({"concepts": table.to_dict("records")})
