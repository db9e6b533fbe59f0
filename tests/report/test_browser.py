import numpy as np
import pandas as pd
import pytest
from support.browser import BROWSER, opened
from support.planted import concepts_in_features

from cbm_audit import audit

NAMES = ["<b>x</b>", "=1+1", "</script><img src=x onerror=alert(1)>", "$\\frac{$", "縞模様"]


@pytest.mark.skipif(not BROWSER, reason="needs chromium")
def test_a_thousand_concepts_sort_and_filter_with_no_error_or_request(tmp_path):
    _, truth, rng = concepts_in_features(rows=80, width=8, count=1000)
    scores = truth * np.linspace(-1, 6, 1000) + rng.normal(size=truth.shape)
    names = NAMES + [f"concept {number}" for number in range(995)]
    report = audit(scores=pd.DataFrame(scores, columns=names), truth=pd.DataFrame(truth, columns=names).iloc[:, :-3])
    report.save(tmp_path)
    assert pd.read_csv(tmp_path / "concepts.csv")["concept"][:2].tolist() == ["<b>x</b>", "'=1+1"]
    with opened(tmp_path / "report.html") as page:

        def column(number):
            return page.locator(f"table.concepts td:nth-child({number})").all_text_contents()

        assert set(column(1)) == set(names)
        assert list(dict.fromkeys(column(2))) == ["unfaithful", "at risk", "not measurable", "faithful"]
        assert page.locator("table.concepts b, table.concepts img").count() == 0
        found = report.concepts.set_index("concept")["average_precision"]
        for ascending in (True, False):
            page.locator("th button", has_text="Average precision").click()
            np.testing.assert_array_equal(found[column(1)], found.sort_values(ascending=ascending))  # missing last
        page.locator("input").fill("=1+")
        shown = page.locator("table.concepts tbody tr:not([hidden])").all_text_contents()
        assert 0 < len(shown) < 5 and all("=1+1" in row for row in shown)  # it may also be named as a rival
