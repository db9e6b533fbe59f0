"""Commands replace only what they wrote, and all of it or none."""

import os
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support.planted import concepts_in_features, named
from support.studies import snapshot
from typer.testing import CliRunner

import cbm_audit
from cbm_audit import InputError, audit
from cbm_audit.cli import app
from cbm_audit.storage.outputs import Outputs, starts_with

VALUES, TRUTH, _ = concepts_in_features(rows=120, width=6, count=2)
COMMANDS = {
    "check --scores a.npy --truth a.npy": ["report.html", "report.json", "concepts.csv"],
    "fit --activations a.npy --labels t.csv --method probe": ["model.safetensors", "evaluation.csv"],
    "repair --activations a.npy --truth t.csv": ["model.safetensors", "evaluation.csv"],
    "compare --scores a=a.npy --scores b=a.npy --truth t.csv": ["comparison.csv", "comparison.tex", "comparison.png"],
    "explain --activations a.npy --model m --id 0": ["explanation.html"],
    "sheet --activations a.npy --budget 5": ["labels.csv", "budget.txt", "images.html"],
}


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_users_file_or_an_unwritable_folder_is_refused_before_any_input_is_read(here, command):
    for number, name in enumerate(COMMANDS[command]):
        (mine := Path(str(number), name)).parent.mkdir()
        mine.write_text("mine")
        with pytest.raises(InputError, match=f"{name}: exists"):
            run(f"{command} --out {number}")
        assert [file.read_text() for file in mine.parent.iterdir()] == ["mine"]
    with pytest.raises(InputError, match="can't be written to"):
        run(f"{command} --out {mine}/below")


def test_a_users_figures_stay_and_a_killed_save_leaves_the_old_result(here, monkeypatch):
    (figures := Path("paper/figures")).mkdir(parents=True)
    for name in ("divergence.png", "auroc.png"):
        (figures / name).write_text("mine")
    audit(scores=VALUES[:, :2], truth=TRUTH).save("paper")
    before = snapshot(Path("paper"))
    assert (figures / "auroc.2.png").exists()

    def killed(figure, target, **options):
        if isinstance(target, Path):
            target.touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("matplotlib.figure.Figure.savefig", killed)
        audit(scores=VALUES[:, 2:4], truth=TRUTH).save("paper")
    assert snapshot(Path("paper")) == before
    audit(scores=VALUES[:, :2]).save("paper")
    assert {file.name: file.read_text() for file in figures.glob("*.p*")} == {
        "divergence.png": "mine",
        "auroc.png": "mine",
    }


def test_a_fit_replaces_a_fit_but_neither_a_repair_nor_another_tools_model(here):
    np.save("a.npy", VALUES)
    named(TRUTH).to_csv("t.csv", index=False)
    fit, repair = list(COMMANDS)[1:3]
    assert [run(line).exit_code for line in (f"{fit} --out m", f"{fit} --out m", f"{repair} --out r")] == [0, 0, 0]
    before = snapshot(Path("r"))
    with pytest.raises(InputError, match="isn't an earlier result of this command"):
        run(f"{fit} --out r")
    assert snapshot(Path("r")) == before
    Path("model.safetensors").write_text("mine")
    with pytest.raises(InputError, match="isn't a model saved here"):
        cbm_audit.load_model("m").save(".")


IS_OURS = starts_with("result")
RESULT = Outputs(
    dict.fromkeys(["concepts.csv", "report.json", "coverage.csv"], IS_OURS),
    dict.fromkeys(["figures/auroc.png", "figures/reliance.png"], IS_OURS),
)
OLD = dict.fromkeys(["concepts.csv", "report.json", "coverage.csv", "figures/auroc.2.png"], "result 1")
NEW = dict.fromkeys(["concepts.csv", "report.json", "figures/auroc.2.png", "figures/reliance.png"], "result 2")
USERS = dict.fromkeys(["notes.txt", "figures/auroc.png", ".draft-chapter1/text.md"], "mine")
CHANGES = ("open", "os.mkdir", "os.rename", "os.symlink", "os.remove", "os.rmdir")  # as Python's audit hooks name them
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def save(folder, files):
    with RESULT.saving(folder) as draft:
        write(draft, {name.replace(".2.", "."): text for name, text in files.items()})


def readable(folder):
    """What any program finds under the names of either result, and of the user's files."""
    return {name: (folder / name).read_text() for name in OLD | NEW | USERS if (folder / name).exists()}


def entries(folder):
    """Every file and link, hidden ones too, and whether it is a link."""
    paths = [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
    return {path.relative_to(folder).as_posix(): path.is_symlink() for path in paths}


def is_killed(step, action, *arguments):
    """Run the action in a process that gets SIGKILL before that use of the file system, if it comes so far."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    steps = count()
    sys.addaudithook(lambda event, _: event in CHANGES and next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))
    try:
        action(*arguments)
    except BaseException:
        os._exit(1)
    os._exit(0)


@forks
@pytest.mark.parametrize("old", [OLD, {}], ids=["over a result", "first"])
@pytest.mark.slow
def test_a_kill_at_any_step_of_a_save_leaves_one_whole_result_and_the_next_save_tidies_up(here, old):
    left_new = []
    for step in count():
        folder = Path(str(step))
        write(folder, USERS | old)
        if not is_killed(step, save, folder, NEW):
            break
        found = readable(folder)
        assert found in (USERS | old, USERS | NEW)
        left_new.append(found == USERS | NEW)
        RESULT.check(folder)
        assert readable(folder) == found
        save(folder, OLD)
        assert readable(folder) == USERS | OLD
        assert entries(folder) == dict.fromkeys(USERS | OLD, False)
    assert left_new == sorted(left_new) and set(left_new) == {False, True}
    assert entries(folder) == dict.fromkeys(USERS | NEW, False)


@forks
@pytest.mark.slow
def test_without_links_a_kill_never_mixes_two_results(here, monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError

    monkeypatch.setattr(os, "symlink", refuse)
    for step in count():
        folder = Path(str(step))
        write(folder, USERS | OLD)
        if not is_killed(step, save, folder, NEW):
            break
        assert any(USERS.items() <= readable(folder).items() <= (USERS | files).items() for files in (OLD, NEW))
    assert readable(folder) == USERS | NEW


def test_saves_at_once_take_turns_and_leave_an_open_database_alone(here):
    write(here, USERS)
    with closing(sqlite3.connect("review.sqlite")) as database:
        database.execute("CREATE TABLE answers (answer)")
        database.execute("INSERT INTO answers VALUES ('present')")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(save, [here] * 10, [OLD, NEW] * 5))
        database.commit()
    assert readable(here) in (USERS | OLD, USERS | NEW)
    with closing(sqlite3.connect("review.sqlite")) as database:
        assert database.execute("SELECT answer FROM answers").fetchall() == [("present",)]
