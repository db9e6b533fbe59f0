"""What the adapter assumes of Snakemake, each on a workflow of a few lines."""

import builtins
import inspect
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake.deployment.conda import Env
from snakemake.jobs import GroupJob

from cbm_audit import InputError
from cbm_audit.study import snakemake_adapter as adapter

SNAKEFILE = """
from cbm_audit.study.snakemake_adapter import WorkflowView

hooks.workflow = WorkflowView(workflow)
hooks.first_config_files = hooks.workflow.config_files

configfile: "named.yaml"

rule all:
    input: "x.1.out"

rule source:
    output: "{name}.in"
    shell: "touch {output}"

rule make:
    input:
        pattern="{name}.in",
        function=lambda w: ancient(f"{w.name}.in"),
    output: "{name}.{draw}.out", "{name}.{draw}.more"
    log: "{name}.{draw}.log"
    resources: gpu=0
    params:
        constant=[1, 2],
        function=lambda w: w.name * 2,
    shell: "echo {params} | tee {output}; test ! -e broken"

hooks.connect(hooks.workflow)

onsuccess:
    hooks.targeted = hooks.workflow.targeted_outputs()
    hooks.finish()
"""


class Recorder(adapter.Listener):
    def __init__(self):
        self.heard = defaultdict(list)
        for event in ("planned", "started", "finished", "failed", "error", "notice"):
            setattr(self, event, lambda *given, event=event: self.heard[event].append(given))

    def rules(self):
        return [rule for _, rule, _, _ in self.heard["started"]]


@pytest.fixture
def hooks(here, monkeypatch):
    """What the Snakefile and the test share."""
    Path("Snakefile").write_text(SNAKEFILE)
    for name in ("named", "given"):
        Path(f"{name}.yaml").write_text(f"{name}: 1")
    shared = SimpleNamespace(connect=lambda workflow: None, finish=lambda: None)
    monkeypatch.setattr(builtins, "hooks", shared, raising=False)
    return shared


def run(*flags, succeeds=True):
    recorder = Recorder()
    command = adapter.CommandLine(["--cores", "3", "--scheduler", "greedy", *flags])
    assert command.run(recorder) == succeeds, recorder.heard["error"]
    return recorder


def finish():
    for file in ("x.in", "x.1.out", "x.1.more"):
        Path(file).touch()


def test_a_snakefile_can_be_read_without_running_a_job(hooks, here):
    adapter.read_snakefile(Path("Snakefile"), Path("given.yaml"))
    workflow = hooks.workflow
    assert [rule.name for rule in workflow.rules] == ["all", "source", "make"]
    assert (workflow.has_rule("make"), workflow.has_rule("other")) == (True, False)
    assert (workflow.folder.resolve(), workflow.runs_jobs, Path("x.in").exists()) == (here, False, False)
    assert [file.name for file in hooks.first_config_files] == ["given.yaml"]
    assert [file.name for file in workflow.config_files] == ["given.yaml", "named.yaml"]


def test_a_rule_can_be_read_as_it_was_declared(hooks):
    adapter.read_snakefile(Path("Snakefile"), Path("given.yaml"))
    rule, first = hooks.workflow.rule("make"), hooks.workflow.rule("all")
    assert (rule.makes("x.1.more"), rule.makes("x.in")) == (True, False)
    assert (rule.has_wildcards(), first.has_wildcards()) == (True, False)
    wildcards = rule.wildcards_of("x.1.more")
    assert list(wildcards.items()) == [("draw", "1"), ("name", "x")]
    assert rule.outputs(wildcards) == ["x.1.out", "x.1.more"]
    assert rule.named_inputs(wildcards) == {"pattern": "x.in", "function": "x.in"}
    assert rule.params(wildcards, without="") == {"constant": [1, 2], "function": "xx"}
    assert rule.params(wildcards, without="function") == {"constant": [1, 2]}
    assert (first.plain_inputs(), first.command) == (["x.1.out"], None)
    assert hooks.workflow.rule("source").command == "touch {output}"
    assert "gpu" in rule.resources.keys()  # noqa: SIM118


def test_inputs_and_params_can_be_added_to_a_rule_and_a_run_is_heard(hooks):
    def connect(workflow):
        workflow.rule("make").add_input(lambda output: [f"for-{output[0]}.in"])
        workflow.rule("make").add_param("added", lambda output: f"of-{output}")

    hooks.connect = connect
    recorder = run()
    assert (Path("for-x.in").exists(), Path("x.1.out").read_text()) == (True, "[1, 2] xx of-x.1.out\n")
    # The plan reads a rule after it has added to it.
    assert list(hooks.workflow.rule("make").named_inputs({"name": "x", "draw": "1"})) == ["pattern", "function"]
    assert (hooks.workflow.runs_jobs, hooks.workflow.is_main_process, hooks.first_config_files) == (True, True, [])
    assert recorder.heard["planned"] == [({"all": 1, "make": 1, "source": 2, "total": 4},)]
    assert recorder.heard["started"][2][1:] == ("make", {"name": "x", "draw": "1"}, ["x.1.log"])
    assert sorted(recorder.heard["finished"]) == sorted(started[:1] for started in recorder.heard["started"])


def test_a_finished_job_can_be_forced_while_the_graph_is_built(hooks):
    finish()
    assert run("-n").rules() == []

    def force(output):
        hooks.workflow.force([output])
        return []

    hooks.connect = lambda workflow: workflow.rule("make").add_input(force)
    assert run("-n").rules() == ["make", "all"]


def test_the_targets_include_jobs_that_did_not_run_and_none_beyond_until(hooks):
    Path("x.in").touch()
    run("--until", "source", "--forcerun", "source")
    assert hooks.targeted == ["x.in"]
    assert run().rules() == ["make", "all"]
    assert sorted(hooks.targeted) == ["x.1.out", "x.in"]


@pytest.mark.parametrize(("flag", "expected"), [("-n", False), ("--dag", False), ("--nolock", True)])
def test_whether_jobs_will_run_is_known_while_the_graph_is_built(hooks, flag, expected):
    finish()
    seen = set()
    hooks.connect = lambda workflow: workflow.rule("make").add_input(lambda _: seen.add(workflow.runs_jobs) or [])
    run(flag)
    assert seen == {expected}


def test_conda_cores_and_a_clusters_node_are_known_while_the_snakefile_is_read(hooks):
    seen = []
    hooks.connect = lambda workflow: seen.append((workflow.uses_conda, workflow.cores, workflow.is_main_process))
    finish()
    run()
    run("--use-conda")
    run("--mode", "remote")
    assert seen == [(False, 3, True), (True, 3, True), (False, 3, False)]


def test_a_failed_job_is_heard_by_its_number(hooks):
    Path("broken").touch()
    recorder = run(succeeds=False)
    number = next(job for job, rule, _, _ in recorder.heard["started"] if rule == "make")
    assert ([number],) in recorder.heard["failed"]
    assert (number,) not in recorder.heard["finished"]


def test_a_failed_group_is_heard_with_its_jobs(hooks):
    """Only a cluster forms groups, so Snakemake's own method reports one that is made by hand."""
    members = [Member(4), Member(7)]
    with adapter._listening(recorder := Recorder()):
        GroupJob.log_error(SimpleNamespace(groupid="fits", jobs=members))
    assert recorder.heard["failed"] == [([4, 7],)]


class Member:
    rule = SimpleNamespace(name="fit")

    def __init__(self, number):
        self.get_log_error_info = lambda **options: {"jobid": number}
        self.log_error = lambda **options: None


def test_a_failure_is_heard_without_a_traceback(hooks):
    def fail():
        raise adapter.failure("Run again.")

    hooks.finish = fail
    (message,) = run(succeeds=False).heard["error"][0]
    assert "Run again." in message and "Traceback" not in message
    (message,) = run("-n", "--batch", "all=1/2", succeeds=False).heard["error"][0]
    assert message.startswith("Batching rule all")


def test_notices_are_heard_and_other_messages_are_not(hooks):
    finish()
    hooks.connect = lambda workflow: (adapter.warn("Waiting."), adapter.inform("Chatter."))
    notices = [message for (message,) in run().heard["notice"]]
    assert (len(notices), notices[0], notices[1][:18]) == (2, "Waiting.", "Nothing to be done")


def test_snakemake_still_announces_a_conda_environment_in_these_words():
    assert f'logger.info(f"{adapter.NOTICES[0]} ' in inspect.getsource(Env)


def test_flags_are_understood_and_a_wrong_one_is_named(here):
    assert all(adapter.CommandLine([flag]).asks_for_output for flag in ("-n", "-p", "--lint", "--report"))
    assert not adapter.CommandLine(["--cores", "1"]).asks_for_output
    with pytest.raises(InputError, match=r"^unrecognized arguments: --nonsense\. `snakemake --help`"):
        adapter.CommandLine(["--nonsense"])
