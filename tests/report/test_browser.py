"""The pages in Chromium: on a screen, on a phone and on paper."""

import base64
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.browser import BROWSER, launched, opened
from support.loading import loaded
from support.reviews import scored_images

from cbm_audit import audit
from cbm_audit.auditing.explanation import explain_row
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report import explanation_page, study_page
from cbm_audit.solvers.linear import Linear

pytestmark = pytest.mark.skipif(not BROWSER, reason="needs chromium")

ODD = ["<b>x</b>", "=1+1", "</script><img src=x onerror=alert(1)>", "$\\frac{$", "縞模様", "long_" * 16]
NAMES = ["red wing", "red tail", *ODD, *(f"concept {number}" for number in range(56))]
WIDE = pd.DataFrame({f"measure{column}": [column + 0.125, column + 0.375] for column in range(20)})


@pytest.fixture(scope="module")
def browser():
    with launched() as running:
        yield running


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """The scores, the report, and a folder of pages that was moved away from its deleted images."""
    root = tmp_path_factory.mktemp("pages")
    scores, truth = scored_images(root / "images", NAMES, np.linspace(0, 6, len(NAMES)), rows=80)
    report = audit(scores=scores, truth=truth.iloc[:, :-3], images=root / "images")
    report.save(root / "out")

    head = Linear(np.eye(2, len(NAMES)) + np.eye(2, len(NAMES), 6), np.zeros(2))
    identity = Linear(np.eye(len(NAMES)), np.zeros(len(NAMES)))
    model = ConceptModel(NAMES, (identity,), np.zeros(len(NAMES)), head, ["gull", "wren"])
    found = explain_row(loaded(scores.to_numpy(), model=model), "0", 0)
    (root / "out/explanation.html").write_text(explanation_page.render(found, root / "images/secret0.png"))

    about = {"study": "s", "credit": "", "seeds": [0], "backbones": {}, "labellers": {}, "described": {}, "notes": []}
    section = study_page.Section(
        "e", "Title", "", ["A finding."], [], {"A figure": root / "out/figures/auroc.png"}, {"wide": WIDE}
    )
    (root / "out/study.html").write_text(study_page.render(about, [section], [], {}))

    shutil.rmtree(root / "images")
    return scores, report, (root / "out").rename(root / "moved")


def column(page, number):
    return page.locator(f"table.concepts tr:not([hidden]) td:nth-child({number})").all_text_contents()


def test_names_stay_text_and_columns_sort(browser, audited):
    _, report, folder = audited
    assert pd.read_csv(folder / "concepts.csv")["concept"][2:4].tolist() == ["<b>x</b>", "'=1+1"]
    with opened(folder / "report.html", browser) as page:
        assert set(column(page, 1)) == set(NAMES)
        assert list(dict.fromkeys(column(page, 2))) == ["unfaithful", "at risk", "not measurable", "faithful"]
        assert page.locator("table.concepts b, table.concepts img").count() == 0
        found = report.concepts.set_index("concept")["average_precision"]
        for ascending in (True, False):
            page.locator("th button", has_text="Average precision").click()
            np.testing.assert_array_equal(found[column(page, 1)], found.sort_values(ascending=ascending))  # NaN last


def test_the_first_screen_names_the_model_the_worst_concept_and_what_to_do(browser, audited):
    _, report, folder = audited
    worst = report.concepts.loc[report.concepts["auroc"].idxmin()]
    with opened(folder / "report.html", browser) as page:
        assert page.locator("h1").text_content() == "Audit of scores"
        assert worst["reason"] in page.locator(".worst li").first.text_content()
        step = page.locator(".steps li").first
        assert "Unrelated to its name" in step.text_content() and worst["next_step"] in step.text_content()
        assert step.bounding_box()["y"] + step.bounding_box()["height"] < 800


def test_the_filter_goes_by_name_and_by_verdict(browser, audited):
    _, report, folder = audited
    with opened(folder / "report.html", browser) as page:
        page.get_by_label("Filter by name").fill("RED")  # which the reasons hold too, in "measured"
        assert sorted(column(page, 1)) == ["red tail", "red wing"]
        assert (page.locator(".card:visible").count(), page.locator("output").text_content()) == (2, "2 of 64")
        page.get_by_label("Filter by name").fill("")
        page.get_by_label("Filter by verdict").select_option("faithful")
        assert set(column(page, 1)) == set(report.concepts.query("verdict == 'faithful'")["concept"])


def test_the_filter_takes_an_underscore_for_a_space_and_still_holds_after_back(browser, audited):
    with browser.new_page() as page:
        page.goto((audited[2] / "report.html").as_uri())
        page.get_by_label("Filter by name").fill("red_tail")
        page.goto((audited[2] / "study.html").as_uri())
        assert page.locator("h2").first.text_content() == "What was found"
        page.go_back()
        page.wait_for_function("document.querySelector('output').value")
        assert (page.get_by_label("Filter by name").input_value(), column(page, 1)) == ("red_tail", ["red tail"])


def test_every_row_leads_to_its_named_images_which_can_be_enlarged(browser, audited):
    scores, _, folder = audited
    first_images = """links => Object.fromEntries(links.map(link =>
        [link.textContent, document.getElementById(link.hash.slice(1)).querySelector(".example small").textContent]))"""
    with opened(folder / "report.html", browser) as page:
        assert page.locator("table.concepts a").evaluate_all(first_images) == scores.idxmax().to_dict()
        page.locator("table.concepts a", has_text="concept 50").click()
        example, name = page.locator(".card:target .example").first, scores["concept 50"].idxmax()
        assert 0 <= example.bounding_box()["y"] < 800
        example.click()
        large = page.locator("#enlarged i")
        assert large.bounding_box()["width"] > 4 * example.bounding_box()["width"]
        assert page.locator("#enlarged p").text_content().startswith(name)
        uri = large.evaluate("picture => getComputedStyle(picture).backgroundImage")
        red = Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1][:-2]))).getpixel((4, 4))[0]
        assert red == pytest.approx(scores.index.get_loc(name), abs=2)
        page.keyboard.press("Escape")
        assert not large.is_visible()


@pytest.mark.parametrize("name", ["report.html", "explanation.html", "study.html"])
def test_nothing_is_wider_than_a_phone(browser, audited, name):
    too_wide = "all => all.filter(each => each.getBoundingClientRect().right > 390).map(each => each.outerHTML)"
    with opened(audited[2] / name, browser, width=390) as page:
        page.locator("details").evaluate_all("all => all.forEach(details => { details.open = true; })")
        assert page.locator("body *").evaluate_all(too_wide) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def printed(page, file, tool, *options):
    page.pdf(path=file, format="A4")
    return subprocess.run([tool, *options], capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_print_has_every_row_number_image_and_closed_part(browser, audited, tmp_path):
    _, report, folder = audited
    file = tmp_path / "printed.pdf"
    with opened(folder / "report.html", browser) as page:
        page.get_by_label("Filter by name").fill("red")
        text = " ".join(printed(page, file, "pdftotext", "-layout", file, "-").split())
    for row in report.concepts.iloc[8:-3].itertuples():
        assert f"{row.auroc:.3f} {row.average_precision:.3f}" in text  # in the table
        assert f"{row.concept} {row.verdict}" in text and f"AUROC {row.auroc:.3f}" in text
    assert text.count("Concept Verdict Cause") > 1  # on each of the table's pages
    assert "80 scored, 0 unknown" in text
    listed = subprocess.run(["pdfimages", "-list", file], capture_output=True, text=True, check=True).stdout
    assert len(listed.splitlines()) >= 9 * len(NAMES)

    with opened(folder / "study.html", browser) as page:
        text = printed(page, file, "pdftotext", file, "-")
    assert [value for value in WIDE.to_numpy().flat if f"{value:.3f}" not in text] == []
