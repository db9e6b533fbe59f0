"""Faults on the real workflow. None may lose finished work, or give a wrong number with exit status 0."""

import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import layouts, studies
from support.damage import CHUNK_DAMAGE, flip_a_bit, truncate

from cbm_audit.io.store import open_store

STORE = Path("results/own/activations/net.task.zarr")
EXTRACT = ("--until", "extract")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        layouts.own_images()
        studies.write(studies.own_study())
        studies.run_here(studies.own_study())
        Path("seen.txt").unlink()
    return folder


@pytest.fixture
def finished(undisturbed, here):
    shutil.copytree(undisturbed, here, dirs_exist_ok=True)
    return open_store(STORE).read()


@pytest.fixture
def before_extraction(finished):
    shutil.rmtree(STORE.parent)
    return finished


def images_seen():
    """Since the last call."""
    log = Path("seen.txt")
    count = sum(map(int, log.read_text().split())) if log.exists() else 0
    log.unlink(missing_ok=True)
    return count


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, Path("background.log").read_text()[-3000:]
        time.sleep(0.02)


@contextmanager
def in_background(*flags, **env):
    """Snakemake and its jobs, which get kill -9 at the end."""
    with Path("background.log").open("a") as log:
        process = subprocess.Popen(
            studies.command(*flags), env=os.environ | env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize("flag", ["lost .snakemake", "--keep-incomplete", "--ignore-incomplete"])
def test_kill_during_extraction(before_extraction, flag):
    flags = (*EXTRACT, flag) if flag.startswith("--") else EXTRACT
    with in_background(*flags, STALL_AFTER="4") as process:
        wait_for(Path("stalled").exists, process)
    assert (images_seen(), STORE.exists()) == (80, False)
    shutil.rmtree(".snakemake/locks" if flag.startswith("--") else ".snakemake")  # the former is what --unlock does
    studies.snakemake(*flags)
    assert images_seen() == 40
    np.testing.assert_array_equal(open_store(STORE).read(), before_extraction)


@pytest.mark.xdist_group("vision")
def test_kill_during_labelling(finished, tiny):
    config = studies.own_study(
        labellers={"noise": {"kind": "vqa", "model": tiny.smolvlm}}, runtime={"device": "cpu", "chunk_rows": 1}
    )
    studies.write(config)
    scores = studies.run_here(config, until="label") / "scores"
    expected = open_store(scores / "noise.zarr").read()
    shutil.rmtree(scores / "noise.zarr")
    with in_background("--until", "label") as process:
        wait_for(lambda: any(scores.glob(".work/*/values/c.3.0")), process)
    done = len(list(scores.glob(".work/*/values/c.*.0")))
    assert not (scores / "noise.zarr").exists()
    shutil.rmtree(".snakemake")
    assert f"{120 - done} of 120 chunks to compute" in studies.snakemake("--until", "label")
    np.testing.assert_allclose(open_store(scores / "noise.zarr").read(), expected, atol=1e-6)


def test_damaged_chunks_stop_readers_are_found_by_verify_and_are_mended_alone(finished):
    assert studies.cli("verify").returncode == 0
    for chunk, damage in enumerate(CHUNK_DAMAGE):
        damage(STORE / "values" / f"c.{chunk}.0")
    measure = ("--until", "measure_surrogate_errors")
    assert "net.task.zarr: chunk values/c.0.0 is missing" in studies.snakemake(
        *measure, "--forcerun", measure[1], succeeds=False
    )
    found = studies.cli("verify")
    assert (found.returncode, found.stdout.count("Damaged:")) == (2, 1)
    assert str(STORE) in found.stdout
    assert not list(STORE.parent.glob("*.json"))
    studies.snakemake(*measure)
    assert images_seen() == 60
    np.testing.assert_array_equal(open_store(STORE).read(), finished)


def test_an_edited_intermediate_table_is_refused(finished):
    flip_a_bit(Path("results/own/truth/task/concepts.csv"))
    assert "concepts.csv has changed" in studies.snakemake("--forcerun", "measure_surrogate_errors", succeeds=False)
    assert "truth/task" in studies.cli("verify", "config.yaml").stdout


def test_a_disk_that_takes_no_more_leaves_the_finished_store_whole(finished):
    """A cap on file size stands in for a full disk: the new, wider chunks fail halfway through their writes."""
    config = studies.own_study()
    config["backbones"]["net"]["pooling"] = "flatten"
    studies.write(config)
    output = studies.snakemake(
        *EXTRACT, succeeds=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    )
    assert "Finished work is kept" in output
    np.testing.assert_array_equal(open_store(STORE).read(), finished)
    assert open_store(studies.run_here(config, until="extract") / "activations/net.task.zarr").read().shape == (
        120,
        12 * 28 * 28,
    )


def test_a_forced_rerun_that_fails_leaves_the_finished_store_whole(finished):
    flip_a_bit(Path("results/own/images/task.zarr/ids/c.0"))
    studies.snakemake(*EXTRACT, "--forcerun", "extract", succeeds=False)
    np.testing.assert_array_equal(open_store(STORE).read(), finished)
    assert studies.cli("verify").returncode == 2
    studies.run_here(studies.own_study(), until="extract")
    assert images_seen() == 0


def test_a_broken_download_leaves_nothing_and_is_tried_again(finished, server):
    (server.folder / "list.txt").write_text("fur\nwings\n" * 50)
    config = studies.own_study(concepts={"mine": {"url": f"{server.url}/list.txt"}})
    config["experiments"]["sheet"] = {"kind": "label_sheet", "budget": 60, "concepts": "mine"}
    studies.write(config)
    server.cut_short = True
    assert "list.txt: the download failed" in studies.snakemake(succeeds=False)
    assert not list(Path("results/own/downloads").glob("[!.]*"))
    np.testing.assert_array_equal(open_store(STORE).read(), finished)
    server.cut_short = False
    assert (studies.run_here(config) / "experiments/sheet/labels.csv").read_text().startswith("id,fur,wings\n")


def test_two_runs_at_once_share_one_writer(before_extraction):
    with in_background(*EXTRACT, STALL_AFTER="2") as first:
        wait_for(Path("stalled").exists, first)
        with in_background(*EXTRACT, "--nolock") as second:
            wait_for(lambda: "Another process is writing" in Path("background.log").read_text(), second)
            while first.poll() is None:
                Path("stalled").unlink(missing_ok=True)
                time.sleep(0.05)
            assert second.wait(100) == 0
    assert images_seen() == 120
    np.testing.assert_array_equal(open_store(STORE).read(), before_extraction)


def test_an_image_edited_deep_in_a_copied_study_is_noticed(finished):
    os.utime("my_backbone.py")
    assert studies.jobs_to_run() == set()
    image = next(Path("images/green").iterdir())
    times = image.stat()
    Image.new("RGB", (32, 32), "black").save(image)
    os.utime(image, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert {"index_images task", "extract net.task"} <= studies.jobs_to_run()
    studies.run_here(studies.own_study(), until="extract")
    assert (open_store(STORE).read() != finished).any(axis=1).sum() == 1


def test_an_edited_label_or_a_moved_image_folder_extracts_nothing(finished):
    config = studies.own_study()
    Path("images").rename("elsewhere")
    config["datasets"]["task"]["path"] = "elsewhere"
    studies.write(config)
    assert studies.jobs_to_run() == set()
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace("yes", "no", 1))
    assert {job.split()[0] for job in studies.jobs_to_run()} == {
        "read_truth",
        "measure_surrogate_errors",
        "collect_tables",
        "draw_figures",
        "write_report",
    }


@pytest.mark.parametrize("fault", ["model", "image"])
def test_a_missing_model_or_truncated_image_stops_the_study_before_the_long_work(before_extraction, fault):
    config = studies.own_study()
    if fault == "model":
        config["labellers"]["noise"] = {"kind": "owlvit", "model": "nobody/nothing"}
    else:
        truncate(image := next(Path("images/red").iterdir()))
    studies.write(config)
    output = studies.snakemake(succeeds=False)
    assert ("'nobody/nothing' can't be loaded" if fault == "model" else f"{image}: can't be read") in output
    assert "Traceback" not in output
    assert images_seen() == 0


def test_shards_run_as_separate_jobs_and_give_the_same_store(before_extraction):
    config = studies.own_study()
    config["runtime"]["shards"] = 2
    studies.write(config)
    output = studies.snakemake(*EXTRACT)
    assert (output.count("3 of 3 chunks to compute"), output.count("0 of 6 chunks to compute")) == (2, 1)
    np.testing.assert_array_equal(open_store(STORE).read(), before_extraction)
