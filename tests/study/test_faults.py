"""Faults on the real workflow. None may lose finished work, or give a wrong number with exit status 0."""

import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from support import layouts, studies
from support.damage import CHUNK_DAMAGE, flip_a_bit, truncate

from cbm_audit import InputError
from cbm_audit.storage.store import open_store
from cbm_audit.study.execute import execute
from cbm_audit.study.labellers.file import FileLabeller
from cbm_audit.study.verification import verify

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
    """Count the images extracted since the last call, without the pairs that only check the network or a store."""
    log = Path("seen.txt")
    count = sum(int(batch) for batch in log.read_text().split() if batch != "2") if log.exists() else 0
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
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize("flag", ["lost .snakemake", "--keep-incomplete --ignore-incomplete"])
def test_kill_during_extraction(before_extraction, flag):
    flags = (*EXTRACT, *flag.split()) if flag.startswith("--") else EXTRACT
    with in_background(*flags, STALL_AFTER="4") as process:
        wait_for(Path("stalled").exists, process)
    assert (images_seen(), STORE.exists()) == (80, False)
    if flag == "lost .snakemake":
        shutil.rmtree(".snakemake")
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


def test_an_edited_intermediate_table_is_kept_aside_and_never_used(finished):
    table, errors = Path("results/own/truth/task/concepts.csv"), Path("results/own/tables/surrogate_errors.csv")
    right, measured = table.read_text(), errors.read_text()
    table.write_text(edited := right.replace(",1", ",0"))
    assert "truth/task/concepts.csv: has changed" in studies.cli("verify", "config.yaml").stdout
    studies.run_here(studies.own_study())
    assert (table.read_text(), errors.read_text()) == (right, measured)
    assert Path("results/own/kept/truth/task/concepts.csv").read_text() == edited


def test_files_that_a_person_put_among_the_results_outlast_a_rerun(finished):
    folders = ["", "tables", "figures", "truth/task", "experiments/errors", "activations/net.task.zarr"]
    notes = [Path("results/own", folder, "notes.csv") for folder in folders]
    for note in notes:
        note.write_text("mine\n1\n")
    config = studies.own_study(seeds=[3])
    config["datasets"]["task"]["test_share"] = 0.4
    root = studies.run_here(config)
    assert pd.read_csv(root / "tables/surrogate_errors.csv")["seed"].unique().tolist() == [3]
    assert [note.read_text() for note in notes] == ["mine\n1\n"] * len(notes)
    assert not (root / "kept").exists()


def test_a_label_sheet_filled_in_place_is_no_damage_and_outlasts_a_new_budget(finished, capsys):
    config = studies.own_study()
    config["experiments"]["sheet"] = {"kind": "label_sheet", "budget": 5}
    folder = studies.run_here(config) / "experiments/sheet"
    pd.read_csv(folder / "labels.csv").fillna(1).to_csv(folder / "labels.csv", index=False)
    book = openpyxl.load_workbook(folder / "labels.xlsx")
    book.active["C2"] = 1
    book.save(folder / "labels.xlsx")
    filled = {file: file.read_bytes() for file in folder.glob("labels.*")}
    assert verify(Path("results"))[1] == []
    assert "label_sheet sheet" not in studies.jobs_to_run()
    for budget in (8, 9):
        config["experiments"]["sheet"]["budget"] = budget
        studies.write(config)
        studies.snakemake("--until", "label_sheet") if budget == 8 else studies.run_here(config, until="label_sheet")
        assert {file: file.read_bytes() for file in filled} == filled
        assert len(pd.read_csv(folder / "labels.2.csv")) == budget
    assert len(list(folder.glob("labels.*"))) == 4
    assert "labels.csv holds your labels, and stays" in capsys.readouterr().out


@pytest.mark.parametrize("moment", ["before its job", "during its job"])
def test_an_input_edited_after_planning_is_never_cached_as_the_original(finished, monkeypatch, moment):
    labels, right = Path("model.csv"), Path("labels.csv").read_text()
    labels.write_text(right)
    config = studies.own_study(labellers={"noise": {"kind": "file", "path": "model.csv"}})
    job = next(job for job in studies.plan_of(config).jobs if job.rule == "import_labels")
    wrong, read = right.replace("yes", "no", 20), FileLabeller.scores
    if moment == "before its job":
        labels.write_text(wrong)
        execute(job)
    else:
        with monkeypatch.context() as patch, pytest.raises(InputError, match="changed while it was being made"):
            patch.setattr(FileLabeller, "scores", lambda *given: labels.write_text(wrong) and read(*given))
            execute(job)
    labels.write_text(right)
    assert "import_labels noise" in studies.jobs_to_run()
    root = studies.run_here(config, until="collect_tables")
    assert pd.read_csv(root / "tables/surrogate_errors.csv")["auroc"].tolist() == [1] * 4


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


def release(process):
    while process.poll() is None:
        Path("stalled").unlink(missing_ok=True)
        time.sleep(0.05)


def test_a_second_run_waits_for_the_first_and_finds_the_work_done(before_extraction):
    with in_background(*EXTRACT, STALL_AFTER="2") as first:
        wait_for(Path("stalled").exists, first)
        with in_background(*EXTRACT) as second:
            wait_for(lambda: "Another run is working" in Path("background.log").read_text(), second)
            release(first)
            assert (first.returncode, second.wait(100)) == (0, 0)
    assert Path("background.log").read_text().count("rule extract:") == 1
    assert images_seen() == 120
    np.testing.assert_array_equal(open_store(STORE).read(), before_extraction)


def test_a_job_that_outlived_its_snakemake_is_waited_for(before_extraction):
    with in_background(*EXTRACT, STALL_AFTER="5") as first:
        wait_for(Path("stalled").exists, first)
        first.kill()
        with in_background(*EXTRACT) as second:
            wait_for(lambda: "Another process is writing" in Path("background.log").read_text(), second)
            release(second)
    assert (second.returncode, images_seen()) == (0, 120)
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


def test_one_run_lists_every_problem_and_starts_no_long_job(before_extraction):
    config = studies.own_study()
    for image in Path("images").glob("*/*.png"):  # without folders or a column for them, there are no classes
        image.rename(Path("images", image.name))
    pd.read_csv("labels.csv").replace(r".*/", "", regex=True).to_csv("labels.csv", index=False)
    for image in ("images/003.png", "images/100.png"):
        truncate(Path(image))
    config["labellers"]["noise"] = {"kind": "owlvit", "model": "nobody/nothing"}
    config["experiments"] |= {
        "random": {"kind": "random_baseline", "sizes": [2]},
        "sheet": {"kind": "label_sheet", "budget": 500},
    }
    studies.write(config)
    done = studies.cli("run")
    progress, _, errors = done.stderr.partition("Error: ")
    problems = [
        "'nobody/nothing' can't be loaded",
        "images/003.png: can't be read",
        "images/100.png: can't be read",
        "experiments.random: The dataset 'task' needs two classes",
        "experiments.sheet: The budget is 500",
    ]
    assert [problem for problem in problems if problem not in errors] == []
    assert (done.returncode, len(errors.splitlines()), done.stdout) == (1, len(problems), "")
    stages = [line for line in progress.splitlines() if not line.startswith(" ")]
    assert sorted(line.split()[0] for line in stages) == ["list_concepts", "read_truth"]
    assert images_seen() == 0


def test_shards_run_as_separate_jobs_and_give_the_same_store(before_extraction):
    config = studies.own_study()
    config["runtime"]["shards"] = 2
    studies.write(config)
    output = studies.snakemake(*EXTRACT)
    assert (output.count("3 of 3 chunks to compute"), output.count("0 of 6 chunks to compute")) == (2, 1)
    np.testing.assert_array_equal(open_store(STORE).read(), before_extraction)
