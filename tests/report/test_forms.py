"""An audit's words, LaTeX and figures."""

import html
import json
import re
import shlex
import shutil
import subprocess
import warnings
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from support import layouts, studies
from support.planted import concepts_in_features, named
from typer.testing import CliRunner

from cbm_audit import audit
from cbm_audit.cli import app
from cbm_audit.data.verdict import Cause
from cbm_audit.report import audit_figures, audit_page, latex, methods, style, terms, wording
from cbm_audit.study.config.loading import check_config
from cbm_audit.study.stages import publishing
from cbm_audit.study.stages.truth import read_truth


@pytest.fixture(scope="module")
def report():
    _, truth, rng = concepts_in_features(rows=200)
    scores = named(truth * [0, 1.5, 5, 5] + rng.normal(size=truth.shape))
    return audit(scores=scores, truth=named(truth).assign(note="seen"), rules={"good_auroc": 0.95})


def with_names(report, names):
    """Its content, with its rows repeated under those names."""
    content = report._content()
    return content | {"concepts": [content["concepts"][row % 4] | {"concept": name} for row, name in enumerate(names)]}


def test_every_cause_has_a_plain_label():
    assert set(terms.CAUSES) == set(get_args(Cause)) - {""}


def test_every_count_adds_up(report):
    content = with_names(report, ["size=big", "size=small", "round", "red"])
    content["concepts"][1]["n_model_positives"] = 200 - content["concepts"][0]["n_model_positives"]
    assert wording.counts(content) == {"unfaithful": 1, "at risk": 0, "not measurable": 0, "faithful": 2}
    assert [len(rows) for step in wording.next_steps(content) for rows in step.by_cause.values()] == [1]
    assert "3 concepts on 200 rows" in audit_page.render(content)
    assert wording.percentages([1 / 3] * 3) == [34, 33, 33]


def test_a_command_with_odd_paths_is_printed_whole_and_runs(here):
    values, truth, rng = concepts_in_features(rows=300, count=2)
    paths = [" Run `a`\N{NO-BREAK SPACE}" + "long " * 20 + ".npy", "it's `b`.csv", "s.csv"]
    np.save(paths[0], values)
    named(truth).to_csv(paths[1], index=False)
    named(truth + rng.normal(size=truth.shape)).to_csv(paths[2], index=False)
    found = audit(paths[0], truth=paths[1], scores=paths[2])
    (command,) = [line.strip() for line in str(found).splitlines() if line.strip().startswith("cbm-audit ")]
    assert set(paths) < set(shlex.split(command))
    assert list(map(html.unescape, re.findall("<pre>(.*)</pre>", audit_page.render(found._content())))) == [command]
    assert CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False).exit_code == 0


def test_the_page_says_how_each_table_was_read(report):
    page, (_, reading) = audit_page.render(report._content()), report._content()["readings"]
    assert f"<b>note</b> was left out: {reading['left_out']['note']}" in html.unescape(page)
    assert all(f"{each['present']} present, {each['absent']} absent" in page for each in reading["concepts"])


def test_sixteen_thousand_concepts_give_a_small_page_of_the_most_urgent(report):
    page = audit_page.render(with_names(report, [f"c{number}" for number in range(16_000)]))
    assert len(page) < 2_000_000
    assert "16,000 concepts" in page and "1,000 of 16,000" in page and ">faithful</span></td>" not in page


def test_the_methods_paragraph_says_only_what_was_done(report):
    text = " ".join(methods.sentences(report._content()))
    for part in ("4 concepts", "200 images a concept", "No split", "good_auroc = 0.95", "2606.30498", np.__version__):
        assert part in text
    assert "labeller" not in text and "threshold" not in text
    unlabelled = audit(scores=named(np.random.default_rng(0).normal(size=(60, 2))))
    assert "AUROC" not in " ".join(methods.sentences(unlabelled._content()))


def test_an_edited_latex_file_is_never_replaced(report, tmp_path):
    report = replace(report, concepts=report.concepts.assign(auroc=np.nan))  # which leaves nothing to plot
    report.save(tmp_path)
    file = tmp_path / "figures/methods.tex"
    edited = file.read_text() + "Our own sentence.\n"
    file.write_text(edited)
    report.save(tmp_path)
    report.save(tmp_path)
    assert file.read_text() == edited
    assert sorted(path.name for path in file.parent.iterdir()) == ["concepts.tex", "methods.2.tex", "methods.tex"]
    assert json.loads((tmp_path / "report.json").read_text())["format_version"] == 1


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler")
@pytest.mark.parametrize("more", [0, 80])
def test_the_latex_compiles_and_names_stay_text(report, tmp_path, more):
    names = ["[a] 50% & #1", "\\input{x} $y$", "a--b <c> |d|", "*star?`", "größe\n\nx", 'a_b~c^d"']
    content = with_names(report, names + [f"has_wing_pattern::number_{number}" for number in range(more)])
    body = latex.methods_paragraph(content) + "\n" + latex.concepts_table(content)
    start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "-layout", tmp_path / "paper.pdf", "-"], capture_output=True, text=True).stdout
    assert [name for name in [*names[:3], "*star?", "95% intervals"] if name not in " ".join(text.split())] == []
    assert text.count("unfaithful ") >= len(content["concepts"]) // 4


def test_labels_in_figures_differ_and_hold_no_missing_letter(report):
    names = ["x" * 40 + "1" + "x" * 40, "x" * 40 + "2" + "x" * 40, "\U000f0000", "κύκλος"]  # no font has the third
    assert [label[-7:] for label in style.tick_labels(names)] == ["(row 1)", "(row 2)", "(row 3)", "κύκλος"]
    with warnings.catch_warnings(action="error"):
        audit_page.render(with_names(report, names))


def test_the_auroc_plot_shows_the_rules_that_were_used(report, monkeypatch):
    monkeypatch.setattr(audit_figures, "plots", lambda *given: audit_figures._figures(*given[:3]))
    axes = audit_page._plots(report._content(), None)["auroc"].axes[0]
    lines = {round(line.get_xdata()[0], 6) for line in axes.lines if line.get_linestyle() != "None"}
    assert lines == {0.9, 0.95}
    assert axes.get_xlim()[0] > 0.3


def test_a_study_page_explains_its_names_and_shows_the_readers_notes(here, capsys):
    layouts.own_images(20)
    pd.read_csv("labels.csv").assign(remark="seen").to_csv("labels.csv", index=False)
    study = check_config(studies.own_study())
    (here / "truth/task").mkdir(parents=True)
    read_truth(study.datasets["task"], None, here / "truth/task")
    (here / "logs/read_truth").mkdir(parents=True)
    (here / "logs/read_truth/task.log").write_text(capsys.readouterr().out)
    given = {"backbones": {}, "labellers": {}, "experiments": {}, "measured": {}, "figures": {}, "has_images": True}
    given |= {"saved": {"audit": here / "experiments/audit"}, "described": publishing.describe(study)}
    publishing.write_report("mine", "", [0], out=here / "report.html", **given)
    page = (here / "report.html").read_text()
    assert re.search('<p class="warning">.*remark', page)
    assert all(f"<dt>{name}:</dt>" in page for name in (*study.models, *study.labellers, *study.datasets))
