"""The options and the notes about regions, on their way through the command."""

import json
import shlex

import pandas as pd
from support import marked
from typer.testing import CliRunner

from cbm_audit.auditing.commands import command_line
from cbm_audit.cli import app
from cbm_audit.inputs.regions.marks import RegionOptions


def test_options_reach_the_regions_and_notes_reach_the_report(here):
    truth = marked.write_images(here / "images")
    truth.to_csv("labels.csv", index=False)
    x0, y0, x1, y1 = marked.PATCH
    boxes = pd.DataFrame({"id": [*truth["id"], "other.png"], "region": "spot"})
    boxes.assign(x=x0, y=y0, w=x1 - x0, h=y1 - y0).to_csv("boxes.csv", index=False)
    check = "check --images images --scorer support.marked:honest --truth labels.csv --regions boxes.csv --out out"

    def run(options):
        return CliRunner().invoke(app, shlex.split(f"{check} {options}"))

    assert "--box-format xywh" in str(run("").exception)
    assert run("--box-format xywh").exit_code == 0
    page = (here / "out/report.html").read_text()
    assert f"were left out (1 of {len(boxes)} images" in page
    assert "region_of.json" in page
    (here / "region_of.json").write_text(json.dumps({"red patch": ["spot"]}))
    assert run("--box-format xywh --region-of region_of.json").exit_code == 0
    assert pd.read_csv("out/concepts.csv")["locality"].tolist() == ["local"]


def test_a_printed_command_repeats_the_options():
    options = RegionOptions("percent", mask_values={"disc": [0, 128], "cup": 0})
    expected = "cbm-audit repair-parts --region-units percent --mask-value disc=0,128 --mask-value cup=0"
    assert command_line("repair-parts", options.given()) == expected
