"""Results folders made by earlier releases, with a real OWL-ViT that these tests couldn't load if they tried."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import studies

from cbm_audit import load_model
from cbm_audit.study import job
from cbm_audit.study.verification import verify

ROOT = Path("results/released")
EXPENSIVE = ("images", "backbones", "activations", "scores")


@pytest.fixture
def config(here):
    with tarfile.open(studies.ROOT / "tests/fixtures/study_v1.tar.xz") as archive:
        archive.extractall(filter="data")
    return yaml.safe_load(Path("config.yaml").read_text())


def test_it_opens_whole_and_running_it_again_redoes_nothing_dear(config):
    assert verify(ROOT) == (26, [])
    assert len(load_model(ROOT / "models/convnet.vlgcbm/seed0.safetensors").concept_names) == 10
    sheet = ROOT / "experiments/sheet/labels.csv"
    sheet.write_text(filled := sheet.read_text().replace(",,", ",1,"))
    expensive, files = [studies.snapshot(ROOT / folder) for folder in EXPENSIVE], set(studies.snapshot())
    table = pd.read_csv(ROOT / "tables/faithfulness.csv")
    assert {job.split()[0] for job in studies.jobs_to_run()} == {
        *("read_truth", "list_concepts", "fit", "fit_reference", "measure_faithfulness", "label_sheet"),
        *("collect_tables", "draw_figures", "write_report"),
    }
    studies.run_here(config)
    assert [studies.snapshot(ROOT / folder) for folder in EXPENSIVE] == expensive
    assert files <= set(studies.snapshot())
    assert (sheet.read_text(), (ROOT / "kept").exists()) == (filled, False)
    pd.testing.assert_frame_equal(pd.read_csv(ROOT / "tables/faithfulness.csv")[table.columns], table, atol=0.02)
    assert (studies.jobs_to_run(), verify(ROOT)[1]) == (set(), [])


@pytest.fixture
def later_config(here):
    """The folder of release 8d1c87a, with Snakemake's own notes on it.

    To keep the archive small, it lacks the audit's plots, and takes the ConvNet's weights from the first release's.
    """
    with tarfile.open(studies.ROOT / "tests/fixtures/study_8d1c87a.tar.xz") as archive:
        archive.extractall(filter="data")
    with tarfile.open(studies.ROOT / "tests/fixtures/study_v1.tar.xz") as archive:
        archive.extract(f"{ROOT}/backbones/convnet-scenes-epochs1-seed0/weights.safetensors", filter="data")
    return yaml.safe_load(Path("config.yaml").read_text())


def test_a_folder_with_receipts_opens_whole_and_running_it_again_redoes_nothing_dear(later_config):
    assert verify(ROOT) == (29, [])
    model, report = ROOT / "models/convnet.vlgcbm/seed0.safetensors", ROOT / "experiments/audit/vlgcbm/report.json"
    scores, then = (
        load_model(model).concept_scores(ROOT / "activations/convnet.task.zarr"),
        json.loads(report.read_text()),
    )
    assert scores.shape == (96, 10)
    expensive, files = [studies.snapshot(ROOT / folder) for folder in EXPENSIVE], set(studies.snapshot())
    assert {job.split()[0] for job in studies.jobs_to_run()} == {
        *("read_truth", "list_concepts", "fit", "audit", "collect_tables", "draw_figures", "write_report")
    }
    studies.run_here(later_config)
    assert [studies.snapshot(ROOT / folder) for folder in EXPENSIVE] == expensive
    assert files <= set(studies.snapshot())
    assert not (ROOT / "kept").exists()  # so its receipts were understood
    # The model is fitted again, and where the solver stops depends a little on the processor's rounding.
    np.testing.assert_allclose(
        load_model(model).concept_scores(ROOT / "activations/convnet.task.zarr"), scores, rtol=0.01, atol=0.02
    )
    now = json.loads(report.read_text())
    assert set(then) <= set(now)
    assert [row["concept"] for row in now["concepts"]] == [row["concept"] for row in then["concepts"]]
    assert (studies.jobs_to_run(), verify(ROOT)[1]) == (set(), [])


def test_snakemakes_notes_on_an_earlier_releases_params_and_code_rerun_nothing_dear(later_config):
    expensive = {"render_elements task", "extract convnet.task", "label owlvit"}
    assert expensive <= studies.jobs_to_run("--rerun-triggers", "params", "code")  # the notes do differ
    assert not expensive & studies.jobs_to_run("--profile", studies.ROOT / "profiles/slurm")


def test_a_concept_list_that_changed_along_with_the_release_is_not_passed_over(config):
    """Nothing records what the list was made from, so its change shows only once it has been written anew."""
    config["datasets"]["task"]["concept_map"] = {"round": "circle"}
    studies.write(config)
    output = studies.snakemake("--until", "list_concepts", "label", succeeds=False)
    assert "went out of date during this run" in output
    assert "label owlvit" in studies.jobs_to_run()


def test_a_record_of_a_later_release_is_refused_and_its_result_left_alone(config):
    manifest = next(ROOT.glob("backbones/*.json"))
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    before = studies.snapshot(ROOT / "backbones")
    with pytest.raises(ValueError, match="written by a later release"):
        studies.run_here(config, until="train_convnet")
    assert studies.snapshot(ROOT / "backbones") == before


def test_every_dear_job_has_the_identity_that_it_was_released_with(here, monkeypatch):
    """Users' stores are found by these. If one has to change, say in the release notes what will be recomputed."""
    files = ["imgs/a/x.png", "imgs/l.csv", "cub/CUB/images.txt", "w.pt", "a.tgz", "net.py", "mdl/c.json"]
    for number, file in enumerate(map(Path, files), 1):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number}\n")
    monkeypatch.setattr(job, "_input_digest", lambda path, contents: "x")
    fixtures = studies.ROOT / "tests/fixtures"
    plan = studies.plan_of(yaml.safe_load((fixtures / "every_kind.yaml").read_text()))
    expensive = {each.output.as_posix(): each for each in plan.jobs if each.revision}
    # Only the transformers backbone (h), DINOv3 (d, ld) and Grounding DINO (lg) have been corrected since.
    assert {each.output.name.split(".")[0] for each in expensive.values() if each.corrections} == {"h", "d", "ld", "lg"}
    identities = {name: replace(each, corrections=[]).identity(plan.contents) for name, each in expensive.items()}
    released = json.loads((fixtures / "identities_v1.json").read_text())
    del released["results/s/embeddings/ld.zarr"]  # ld now reads the activations of d
    del released["results/s/embeddings/lo.zarr"]  # and lo those of its open_clip backbone
    assert identities == released
