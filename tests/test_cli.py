import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import studies

from cbm_audit import example_data, load_model, repair, repair_shift
from cbm_audit.cli import main

INPUTS = ["--activations", "a.npz", "--surrogate", "s.csv", "--truth", "t.csv"]


@pytest.fixture
def run(here, monkeypatch, capsys):
    data, ids = example_data(), [f"image{row}" for row in range(2000)]
    np.savez("a.npz", activations=data["activations"], ids=ids)
    data["surrogate"].assign(id=ids).to_csv("s.csv", index=False)
    data["truth"].assign(id=ids).dropna(subset="sky")[::-1].to_csv("t.csv", index=False)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["cbm-audit", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call


def test_check_writes_its_files_and_fails_only_when_asked(run):
    status, printed, _ = run("check", *INPUTS, "--out", "out")
    assert (status, printed.splitlines()[0]) == (
        0,
        "5 concepts, judged on 2,000 of 2,000 rows: 2 unfaithful, 1 not measurable, 2 faithful",
    )
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "concepts.csv",
        "figures",
        "report.html",
        "report.json",
    ]
    assert run("check", *INPUTS, "--out", "out", "--fail-on-unfaithful")[0] == 1
    assert run("check", *INPUTS, "--out", "out", "--fail-on-unfaithful", "--rule", "min_truth=500")[0] == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--model", "nowhere"], "nowhere: no such file"),
        (["--model", "s.csv"], "s.csv: can't be read"),
        (["--classes", "s.csv"], "Name the one to use 'class'"),
        (["--thresholds", "half"], "not a threshold rule"),
        (["--rule", "alpha"], "NAME=NUMBER"),
        (["--out", "s.csv"], "s.csv: is a file"),
        (["--out", "s.csv/below"], "Not a directory"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, more, message):
    status, _, error = run("check", *INPUTS, "--out", "out", *more)
    assert (status, error.count("\n")) == (2, 1)
    assert message in error


def test_results_never_overwrite_an_input(run):
    Path("t.csv").rename("concepts.csv")
    assert "would overwrite" in run("check", "--activations", "a.npz", "--truth", "concepts.csv", "--out", ".")[2]
    assert "would overwrite" in run("check", "--activations", "a.npz", "--rater", "ann=concepts.csv", "--out", ".")[2]


def test_thresholds_from_a_file(run):
    pd.read_csv("s.csv", index_col="id").mul(10).add(5).to_csv("s.csv")
    Path("cuts.csv").write_text("concept;threshold\nWater;9,5\nsky;20\n")
    run("check", *INPUTS, "--thresholds", "cuts.csv", "--out", "out")
    np.testing.assert_array_equal(pd.read_csv("out/concepts.csv")["miss_rate"][:3], [0, 1, np.nan])


def test_sheet_and_both_repairs(run):
    assert "error rate of 3.0%" in run("sheet", *INPUTS[:4], "--budget", "100", "--out", "sheet")[1]
    assert "never saw" in run("repair", *INPUTS, "--out", "mended")[1]
    assert load_model("mended").evaluation.set_index("concept").loc["tree", "outcome"] == "gain"
    np.save("aux.npy", example_data()["activations"] + 3)
    assert (
        "No gain can be shown"
        in run("repair", *INPUTS[:2], "--model", "mended", "--auxiliary", "aux.npy", "--out", "again")[1]
    )
    assert run("repair", *INPUTS[:2], "--out", "x")[0] == 2


def test_the_repair_command_gives_what_the_public_functions_give(run):
    rows = pd.DataFrame({"name": np.load("a.npz")["ids"], "split": [0, 1] * 1000})
    rows.to_csv("split.csv", index=False)
    for table in ("s.csv", "t.csv"):
        pd.read_csv(table).rename(columns={"id": "name"}).to_csv(table, index=False)
    np.save("aux.npy", example_data()["activations"] + 3)
    flags = ["--split", "split.csv", "--split-code", "0=train", "--split-code", "1=test", "--id-column", "name"]
    keywords = {"split": "split.csv", "split_codes": {"0": "train", "1": "test"}, "id_column": "name"}

    run("repair", *INPUTS, *flags, "--out", "labels")
    printed = run("repair", *INPUTS[:4], *flags, "--model", "labels", "--auxiliary", "aux.npy", "--out", "shift")[1]
    assert "This kind of repair doesn't use --surrogate." in printed
    called = {
        "labels": repair("a.npz", "s.csv", "t.csv", **keywords),
        "shift": repair_shift("labels", "aux.npy", "a.npz", **keywords),
    }
    for folder, model in called.items():
        pd.testing.assert_frame_equal(load_model(folder).evaluation, model.evaluation, check_dtype=False)
        np.testing.assert_allclose(load_model(folder).concept_scores("a.npz"), model.concept_scores("a.npz"))


def test_help_loads_no_numerical_library():
    program = "import sys; from cbm_audit.cli import app; app(standalone_mode=False); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program, "check", "--help"], text=True)
    assert {"--long-columns", "numpy", "pandas", "torch"} & set(printed.split()) == {"--long-columns"}


@pytest.mark.slow
def test_run_passes_flags_to_snakemake_and_refuses_a_bad_config(here):
    default = studies.cli("run", "-n")
    assert default.returncode == 0
    assert "results/elements/report.html" in default.stdout + default.stderr
    Path("my config.yaml").write_text("study: a\n")
    refused = studies.cli("run", "my config.yaml", "-n")
    assert refused.returncode == 2
    assert refused.stderr.startswith("Error: my config.yaml: datasets: is missing")


def test_a_repeated_model_is_refused_and_another_repeat_is_warned_of(run):
    status, _, error = run("check", *INPUTS, "--model", "a", "--model=b", "--out", "out")
    assert (status, "use `cbm-audit compare`" in error) == (2, True)
    assert "--seed is given 2 times" in run("check", *INPUTS, "--seed", "1", "--seed", "2", "--out", "out")[1]
