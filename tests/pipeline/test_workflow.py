"""The whole workflow through Snakemake, and what each change reruns."""

import copy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import studies
from support.browser import BROWSER, opened

pytestmark = pytest.mark.xdist_group("workflow")
PUBLISH = {"collect_tables tables", "draw_figures figures", "write_report report"}
ON_OWL = {
    "fit convnet.vlgcbm",
    "measure_faithfulness faithfulness",
    "measure_surrogate_errors errors",
    "measure_random_baseline random",
}
ANALYSIS = ON_OWL | {"fit convnet.pcbm_ood", "fit convnet.lfcbm_noise25", "measure_shift shift", "audit audit"}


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


def test_a_deleted_output_is_made_again_although_its_manifest_stayed(config):
    studies.write(config)
    Path("results/smoke/figures/shift.png").unlink()
    assert studies.jobs_to_run() == {"draw_figures figures", "write_report report"}


def test_a_new_prompt_sends_no_image_through_the_vision_tower(config, monkeypatch):
    from cbm_audit.io.store import open_store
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
    from dataclasses import replace

    import torch

    from cbm_audit.pipeline.execute import execute

    shutil.rmtree("results")
    config["runtime"]["batch_size"] = 5
    for node in studies.graph_of(config).nodes.values():
        if node.job.rule not in ("draw_figures", "write_report"):
            execute(replace(node.job, threads=4))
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
