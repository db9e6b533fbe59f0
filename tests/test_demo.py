"""The demo."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from cbm_audit import InputError
from cbm_audit.cli import app
from cbm_audit.cli.demo import demo
from cbm_audit.demo import walkthrough
from cbm_audit.report import audit_figures


@pytest.mark.slow
def test_it_catches_the_stamp_and_its_printed_commands_run_and_help(here, monkeypatch, capsys):
    monkeypatch.setattr(audit_figures, "_figures", lambda *arguments: {})  # which take most of the time
    monkeypatch.setattr(walkthrough, "_IMAGES", 400)
    (here / "demo").mkdir()
    (here / "demo/mine.txt").write_text("mine")
    with pytest.raises(InputError, match="isn't empty"):
        demo(here / "demo")
    demo()
    said = capsys.readouterr().out
    change_folder, check = map(shlex.split, said.splitlines()[-2:])
    assert (change_folder, len(list((here / "demo").iterdir()))) == (["cd", str(here / "demo.2")], 1)

    monkeypatch.chdir(change_folder[1])
    before, after = (pd.read_csv(f"{name}/concepts.csv", index_col=0) for name in ("audit", "audit-repaired"))
    assert before.index[before["verdict"] != "faithful"].tolist() == ["striped"]
    assert before.loc["striped", ["cause", "rival"]].tolist() == ["reads_concept", "stamped"]
    assert "the score for 'striped' reads 'stamped'" in said
    anchor = re.search(r"audit/report.html#(\w+)", said)[1]
    assert f'id="{anchor}">\n<h4>striped ' in Path("audit/report.html").read_text()
    assert set(after["verdict"]) == {"faithful"}
    assert CliRunner().invoke(app, check[1:], catch_exceptions=False).exit_code == 0
    assert pd.read_csv("my-audit/concepts.csv")["verdict"].tolist() == before["verdict"].tolist()
