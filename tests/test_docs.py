"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from support import studies
from typer.testing import CliRunner

from cbm_audit.cli import app
from cbm_audit.core.verdict_rules import VerdictRules

PAGES = [studies.ROOT / "README.md", studies.ROOT / "CHANGELOG.md", *sorted((studies.ROOT / "docs").glob("*.md"))]


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_command(line):
    """In this process, because starting one takes longer than most commands do."""
    done = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def commands_in(script):
    """Lets bash expand a script's loops and variables, and returns the commands that it would run."""
    echo = 'cbm-audit() { printf "%q " cbm-audit "$@"; echo; }'
    return subprocess.run(
        ["bash", "-ec", f"{echo}\n{script}"], capture_output=True, text=True, check=True
    ).stdout.splitlines()


def run_examples(page):
    """Runs the blocks fenced as python or sh, in order, and returns what they printed. Indented blocks aren't run."""
    printed = ""
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", (studies.ROOT / page).read_text(), re.DOTALL):
        if language == "python":
            printed += run_python(code)
        else:
            printed += "".join(map(run_command, commands_in(code)))
    return printed


@pytest.mark.slow
def test_the_readme_shows_what_its_example_prints(here):
    shown = re.search(r"```text\n(.*?)```", (studies.ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert run_examples("README.md").startswith(shown.removesuffix("  ...\n"))


@pytest.mark.parametrize(
    ("page", "expected"),
    [("own-arrays.md", "2 unfaithful"), ("build.md", "strong"), ("repair.md", "gain"), ("review.md", "1 faithful")],
)
@pytest.mark.slow
def test_examples(here, page, expected):
    assert expected in run_examples(f"docs/{page}")


@pytest.mark.slow
def test_the_evaluation_goes_from_seeds_to_tables(here):
    rng = np.random.default_rng(0)
    shape, is_big = rng.integers(0, 3, 400), rng.integers(0, 2, 400)
    ids = [f"cell{row}.jpg" for row in range(400)]
    values = 5 * np.column_stack([np.eye(3)[shape], is_big]) + rng.normal(size=(400, 4))
    zarr.save_group("cells.zarr", activations=values, ids=np.array(ids, dtype=np.dtypes.StringDType()))
    labels = {"nucleus_shape": np.array(["band", "round", "lobed"])[shape], "big": is_big}
    rows = {"path": ids, "split": ["train", "test"] * 200, "label": rng.integers(0, 2, 400) + is_big}
    pd.DataFrame(rows | labels).to_csv("labels.csv", index=False)
    assert "VLG-CBM (3 runs)" in run_examples("docs/evaluation.md")
    promised = re.findall(r"`((?:audit|compared)/[\w/]+\.\w+)`", (studies.ROOT / "docs/evaluation.md").read_text())
    assert len(promised) == 6 and all(Path(file).exists() for file in promised)


WBCATT = studies.ROOT.parent / "shared/data/wbcatt.tar"


@pytest.mark.skipif(not WBCATT.exists(), reason="the WBCAtt subset isn't here")
def test_the_wbcatt_walkthrough_with_a_tiny_random_backbone_and_labeller(here, tiny):
    with tarfile.open(WBCATT) as archive:
        archive.extractall("data", filter="data")
    config = studies.packaged("wbcatt")
    config["backbones"]["resnet18"]["model"] = tiny.timm_resnet
    config["labellers"]["smolvlm"] = {"kind": "open_clip", "model": tiny.clip_vit, "images": 200}
    for rule in ("extract", "label"):
        studies.run_here(config, until=rule)
    assert "24 not measurable" in run_examples("docs/wbcatt.md")
    assert Path("loop/mended/evaluation.csv").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_generated_pages_are_current():
    for file, page in runpy.run_path(studies.ROOT / "docs/generate.py")["PAGES"].items():
        assert (studies.ROOT / "docs" / file).read_text() == page(), "Run `make docs`."


def test_the_documented_rules_are_the_defaults():
    listed = re.findall(r"\| `(\w+)` \| ([\d.]+) (?=\|)", (studies.ROOT / "docs/verdicts.md").read_text())
    assert {name: float(value) for name, value in listed} == asdict(VerdictRules())
