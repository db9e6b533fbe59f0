"""The whole workflow through Snakemake, and what each change reruns."""

import copy
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support import studies
from support.browser import BROWSER, opened
from support.damage import truncate

from cbm_audit.study import job
from cbm_audit.study.status import status

pytestmark = pytest.mark.xdist_group("workflow")
PUBLISH = {"collect_tables", "write_report"}
ON_OWL = {
    "fit convnet.vlgcbm",
    "measure_faithfulness faithfulness",
    "measure_surrogate_errors errors",
    "measure_random_baseline random",
    *(f"draw_figures {name}" for name in ("faithfulness", "errors", "errors.significant", "random")),
}
ANALYSIS = ON_OWL | {"fit convnet.pcbm_ood", "fit convnet.lfcbm_noise25", "measure_shift shift", "audit audit"}
ANALYSIS |= {f"draw_figures {name}" for name in ("shift", "shift.domains", "audit.interventions.lfcbm_noise25")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny):
    """The smoke study, plus a tiny random-weight OWL-ViT with a prompt that a shell would run."""
    config, folder = studies.packaged("smoke"), tmp_path_factory.mktemp("a study")
    prompts = {"red": "$(>x)'\"{a}"}
    config["labellers"]["owl"] = {
        "kind": "owlvit",
        "model": tiny.owlvit,
        "images": 80,
        "threshold": "median",
        "keep_embeddings": True,
        "prompts": prompts,
    }
    config["models"]["vlgcbm"] = {"method": "vlgcbm", "source": "owl"}
    config["experiments"]["errors"]["labellers"].append("owl")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        studies.write(config)
        studies.snakemake(cores=2)
    return folder, config


@pytest.fixture
def config(finished, here):
    """A moved copy of the finished study, without .snakemake."""
    shutil.copytree(finished[0] / "results", here / "results")
    return copy.deepcopy(finished[1])


def test_the_study_writes_the_promised_files(finished):
    root = finished[0] / "results/smoke"
    promised = {
        "faithfulness": (
            3 * 2,
            ["method", "source", "seed", "cosine", "acc_aux", "acc_task", "acc_head", "acc_oracle"],
        ),
        "shift": (4 * 2, ["source", "target", "seed", "divergence", "generalization_error"]),
        "random_baseline": (2 * 2, ["k", "seed", "acc_head", "reconstruction_mse"]),
    }
    for name, (rows, columns) in promised.items():
        assert pd.read_csv(root / f"tables/{name}.csv")[["experiment", *columns]].count().tolist() == [rows] * (
            len(columns) + 1
        )
    random = pd.read_csv(root / "tables/random_baseline.csv").query("k == 64")
    assert (random["acc_constructive"] == random["acc_baseline"]).all()
    for figure in ("faithfulness", "shift", "shift.domains", "random", "errors", "errors.significant"):
        assert (root / f"figures/{figure}.pdf").read_bytes().startswith(b"%PDF")
    assert sorted(path.name for path in root.glob("activations/*.zarr")) == ["convnet.ood.zarr", "convnet.task.zarr"]
    assert not (finished[0] / "x").exists()


@pytest.mark.skipif(not BROWSER, reason="needs chromium")
def test_the_report_opens_offline(finished):
    with opened(finished[0] / "results/smoke/report.html") as page:
        assert page.locator("table.concepts tbody tr").count() == 10
        assert page.locator(".example i").count() >= 20


def reordered(value):
    return {key: reordered(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


CHANGES = {
    "threshold": (lambda c: c["labellers"]["owl"].update(threshold=0.3), ON_OWL | PUBLISH),
    "prompt": (
        lambda c: c["labellers"]["owl"].update(prompts={"red": "crimson"}),
        {"check_labeller owl", "label owl"} | ON_OWL | PUBLISH,
    ),
    "analysis seed": (lambda c: c.update(seeds=[0, 7]), ANALYSIS | PUBLISH),
    "added experiment": (
        lambda c: c["experiments"].update(leak={"kind": "leakage", "models": ["pcbm_ood"]}),
        {"measure_leakage leak"} | PUBLISH,
    ),
    "key order": (lambda c: c.update({key: reordered(c.pop(key)) for key in reversed(list(c))}), set()),
    "head": (
        lambda c: c.update(head={"lam": 0.02}),
        {job for job in ANALYSIS if "shift" not in job and "errors" not in job} | PUBLISH,
    ),
    "batch size and shards": (lambda c: c["runtime"].update(batch_size=3, shards=2), set()),
    "layer": (
        lambda c: c["backbones"]["convnet"].update(layer="block2"),
        {"extract convnet.task", "extract convnet.ood", "fit_reference convnet"} | ANALYSIS | PUBLISH,
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_reruns_exactly_what_depends_on_it(config, change):
    edit, expected = CHANGES[change]
    edit(config)
    studies.write(config)
    assert studies.jobs_to_run() == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("figures/shift.png", {"draw_figures shift", "write_report"}),
        ("tables/shift.csv", PUBLISH),
        (
            "experiments/audit/lfcbm_noise25/report.json",
            {"audit audit", "draw_figures audit.interventions.lfcbm_noise25", *PUBLISH},
        ),
        ("models/convnet.vlgcbm/seed1.safetensors", {job for job in ON_OWL if "errors" not in job} | PUBLISH),
    ],
)
@pytest.mark.parametrize("damage", [Path.unlink, truncate])
def test_a_deleted_or_truncated_result_is_made_again(config, damage, file, expected):
    studies.write(config)
    damage(Path("results/smoke", file))
    assert studies.jobs_to_run() == expected


def test_new_code_reruns_the_cheap_stages_and_none_of_the_dear_ones(config, monkeypatch):
    studies.write(config)
    monkeypatch.setattr(job, "code_digest", lambda: "of another release")
    reading = {"read_truth task", "read_truth ood", "list_concepts task.truth"}
    assert studies.jobs_to_run() == reading | {"fit_reference convnet"} | ANALYSIS | PUBLISH


def test_an_edit_anywhere_in_the_package_counts_as_new_code(here):
    shutil.copytree(studies.ROOT / "src/cbm_audit", "cbm_audit", ignore=shutil.ignore_patterns("__pycache__"))
    ask = [sys.executable, "-c", "from cbm_audit.study.job import code_digest; print(code_digest())"]
    assert subprocess.check_output(ask, text=True).strip() == job.code_digest()
    with Path("cbm_audit/core/errors.py").open("a") as file:
        file.write("# edited\n")
    assert subprocess.check_output(ask, text=True).strip() != job.code_digest()


def test_planning_a_study_imports_no_slow_library_that_only_some_jobs_need():
    program = "import sys, cbm_audit.study.launch; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "sklearn", "scipy.stats", "fontTools.subset"} & set(imported)


def test_a_raised_revision_reruns_a_dear_stage(config):
    plan = studies.plan_of(config)
    label = next(each for each in plan.jobs if each.rule == "label")
    assert label.stale(plan.contents) is None
    assert replace(label, revision=2).stale(plan.contents)


def test_looking_changes_no_result(config):
    config["backbones"]["convnet"]["pooling"] = "max"
    studies.write(config)
    shutil.rmtree("results/smoke/scores/owl.zarr")
    truncate(Path("results/smoke/tables/shift.csv"))
    before = studies.snapshot()
    assert "label owl" in studies.jobs_to_run()
    assert "draw_figures" in studies.snakemake("--dag")
    studies.snakemake("--lint")
    assert studies.snapshot() == before


def test_a_figure_can_be_asked_for_by_name(config):
    config["labellers"]["owl"]["threshold"] = 0.3  # which this figure doesn't depend on
    studies.write(config)
    figure = Path("results/smoke/figures/shift.png")
    drawn = figure.read_bytes()
    figure.unlink()
    assert studies.jobs_to_run("--", figure) == {"draw_figures shift"}
    done = studies.cli("run", figure)
    assert (done.returncode, done.stdout, figure.read_bytes()) == (0, "", drawn), done.stderr


def test_snakemakes_own_report_holds_the_results_with_their_captions(config):
    studies.write(config)
    studies.snakemake("--report", "all.zip")
    with zipfile.ZipFile("all.zip") as archive:
        names, page = {Path(name).name for name in archive.namelist()}, archive.read("all/report.html").decode()
    assert {"shift.png", "faithfulness_summary.csv", "seed1.safetensors", "audit.csv"} <= names
    assert "Figs. 5 and 9" in page
    assert "Directions with no meaning" in page


def test_a_failed_table_step_leaves_the_last_good_tables(config):
    studies.write(config)
    before = {file: content for file, (content, _) in studies.snapshot(Path("results/smoke/tables")).items()}
    Path("results/smoke/.work/jobs/collect_tables.study.lock").unlink(missing_ok=True)
    Path("results/smoke/.work/jobs/collect_tables.study.lock").mkdir()  # so that the job fails
    output = studies.snakemake("--forcerun", "collect_tables", succeeds=False)
    assert "Error in rule collect_tables" in output
    assert {file: file.read_bytes() for file in before} == before


def test_a_removed_experiment_leaves_the_tables_and_is_listed_as_unused(config):
    del config["experiments"]["shift"]
    root = studies.run_here(config)
    assert not list(root.glob("tables/shift*"))
    unused = {
        entry.output.relative_to(root).as_posix()
        for entry in status(studies.plan_of(config))
        if entry.state == "unused"
    }
    assert unused == {
        "experiments/shift",
        *(f"figures/shift{end}.{kind}" for end in ("", ".domains") for kind in ("png", "pdf")),
    }


def test_a_new_prompt_sends_no_image_through_the_vision_tower(config, monkeypatch):
    from cbm_audit.storage.store import open_store
    from cbm_audit.vision.labellers.owlvit import OwlViT

    before = open_store(Path("results/smoke/scores/owl.zarr")).read()
    config["labellers"]["owl"]["prompts"] = {"red": "crimson"}
    monkeypatch.setattr(OwlViT, "embed", None)
    after = open_store(studies.run_here(config, until="label") / "scores/owl.zarr").read()
    assert (abs(after - before).max(axis=0) > 1e-5).tolist() == [column == 4 for column in range(10)]


def test_status_says_what_is_stale_and_why(config):
    config["backbones"]["convnet"]["pooling"] = "max"
    studies.write(config)
    lines = {line.split()[3]: line for line in studies.cli("status").stdout.splitlines()[:-1]}
    assert lines["scores/owl.zarr"].startswith("cached")
    assert lines["activations/convnet.task.zarr"].startswith("stale")
    assert "backbone.pooling changed from 'mean' to 'max'" in lines["activations/convnet.task.zarr"]
    assert "waits for activations/" in lines["models/convnet.vlgcbm"]


def test_the_same_seed_gives_the_same_tables_at_another_core_count(config, finished):
    """From the images on, with four threads a job instead of one or two. docs/stores.md states the tolerance."""
    import torch

    shutil.rmtree("results")
    config["runtime"]["batch_size"] = 5
    studies.run_here(config, until="collect_tables", threads=4)
    torch.set_num_threads(1)
    for table in (finished[0] / "results/smoke/tables").glob("*.csv"):
        pair = [
            pd.read_csv(path).drop(columns=["reason", "classes_affected", "nec", "nec_sd"], errors="ignore")
            for path in (table, f"results/smoke/tables/{table.name}")
        ]
        pd.testing.assert_frame_equal(*pair, atol=0.02, rtol=0, obj=table.name)


def test_every_rule_has_a_log_and_resources(config):
    studies.write(config)
    listing = studies.snakemake("--dry-run", "--forceall").split("rule ")
    jobs = [block for block in listing if "    output: " in block]
    assert len(jobs) > 20
    assert all("    log: " in job and "mem_mb=" in job and "runtime=" in job for job in jobs)
