"""Reads the rules of workflow/rules as jobs, and tells Snakemake which of them must run again.

The graph is in the rules alone. Snakemake judges results by their times and by notes in `.snakemake/`, so it would miss
an edited image, a truncated table, new code, or a changed setting once the notes are lost.
"""

import shlex
import sys
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

from cbm_audit.core.errors import InputError
from cbm_audit.storage.store_writer import WORK
from cbm_audit.study import snakemake_adapter as snakemake
from cbm_audit.study.config.loading import check_config, read_yaml
from cbm_audit.study.contents import Contents
from cbm_audit.study.job import Job, Stale, map_files
from cbm_audit.study.job_file import write_job
from cbm_audit.study.outcome import outcome
from cbm_audit.study.records import marker_of, shard_of


def _flat(files: Any) -> list[str]:
    found: list[str] = []
    map_files(found.append, files)
    return found


class ByName(list[str]):
    """An input that is a list of files to Snakemake, and a mapping of names to files to the stage."""

    def __init__(self, files: dict[str, Any]) -> None:
        super().__init__(_flat(files))
        self.files = files


def _input_files(files: Any) -> Any:
    return map_files(str, files.files if isinstance(files, ByName) else files)


class Plan:
    # The Snakefile makes the plan, so these two are how the code that starts Snakemake reaches it.
    echo_logs: ClassVar[bool] = True  # `cbm-audit run` turns this off, and shows progress instead
    latest: "ClassVar[Plan | None]" = None

    def __init__(self, config: dict[str, Any], workflow: snakemake.WorkflowView) -> None:
        files = workflow.config_files
        try:
            for file in files:
                read_yaml(file)  # Snakemake's own reader lets a repeated key pass
            self.study = check_config(config, files)
        except InputError as error:
            raise snakemake.failure(str(error)) from None
        self.workflow, self.directory, self.root = workflow, Path.cwd(), Path("results", self.study.study)
        self.contents = Contents()
        self._stages: dict[str, str] = {}  # a rule's shell command -> its stage
        self._check_rules: tuple[str, ...] = ()
        self._lock = FileLock(self.directory / self.root / WORK / "run.lock", thread_local=False)
        self.job_making, self.stale, self._waits = cache(self._job_making), cache(self._stale), cache(self._wait)
        Plan.latest = self
        snakemake.inform(f"The results go to {self.root}")

    def calls(self, stage: Callable[..., None]) -> str:
        """The shell command of a rule. It calls the stage with the rule's inputs and params as keywords."""
        python = "python" if self.workflow.uses_conda else sys.executable
        script = self.workflow.folder / "workflow" / "scripts" / "run_job.py"
        launcher = shlex.join([python, str(script), str(Path(__file__).parents[1])])
        name = f"{stage.__module__.rpartition('.')[2]}.{stage.__name__}"
        logged = "2>&1 | tee {log:q}" if self.echo_logs else "> {log:q} 2>&1"
        command = f"{launcher.replace('{', '{{').replace('}', '}}')} {{params.job:q}} {{threads}} {logged}  # {name}"
        self._stages[command] = name
        return command

    def connect(self, checks: Iterable[str]) -> None:
        """Call this after the last rule. No other job starts before those of the rules named in `checks` succeed."""
        self._check_rules = tuple(checks)
        for rule in self.workflow.rules:
            if rule.command in self._stages:
                rule.add_input(self._prepare)
                rule.add_param("job", self._job_file)

    def _job_file(self, output: str) -> str:
        return str(write_job(self.job_making(output)))

    def _job_making(self, file: str) -> Job:
        rule = next(rule for rule in self.workflow.rules if rule.makes(file))
        wildcards = rule.wildcards_of(file)
        outputs = rule.outputs(wildcards)
        if file != outputs[0]:
            return self.job_making(outputs[0])
        params = rule.params(wildcards, without="job")
        inputs = {name: _input_files(files) for name, files in rule.named_inputs(wildcards).items()}
        revision, reuse = params.pop("revision", None), params.pop("reuse", False)
        corrections = params.pop("corrections", [])
        given = {name: files for name, files in inputs.items() if files != []}
        name, stage = ".".join(wildcards.values()) or "study", self._stages[str(rule.command)]
        settings = to_jsonable_python(params)
        return Job(str(self.root), rule.name, name, stage, settings, given, outputs, revision, reuse, corrections)

    def upstream(self, job: Job) -> list[Job]:
        return list(dict.fromkeys(map(self.job_making, _flat(job.inputs))))

    def leading_to(self, jobs: Iterable[Job]) -> list[Job]:
        """Those jobs and all that they need, each after its inputs."""
        ordered: dict[Job, None] = {}

        def visit(job: Job) -> None:
            if job not in ordered:
                for earlier in self.upstream(job):
                    visit(earlier)
                ordered[job] = None

        for job in jobs:
            visit(job)
        return list(ordered)

    @cached_property
    def jobs(self) -> list[Job]:
        """Those of the whole study."""
        return self.leading_to(map(self.job_making, self.workflow.rule("all").plain_inputs()))

    @cached_property
    def checks(self) -> list[Job]:
        """The study's jobs of the checking rules, and those rules' jobs that nothing else needs."""
        single = [rule for rule in map(self.workflow.rule, self._check_rules) if not rule.has_wildcards()]
        needed = [job for job in self.jobs if job.rule in self._check_rules]
        return [*needed, *(self.job_making(rule.outputs({})[0]) for rule in single)]

    @cached_property
    def _checking(self) -> set[Job]:
        return set(self.leading_to(self.checks))

    def _stale(self, job: Job) -> Stale | None:
        """Why the job will run, if it will."""
        found = [job.stale(self.contents)]
        for earlier in self.upstream(job):
            # New code is no reason for expensive work. If it changes such a job's input, `finish` says so.
            if (cause := self.stale(earlier)) and not (cause.only_code and job.revision):
                found.append(Stale(f"waits for {earlier.output.relative_to(self.root)}", cause.only_code))
        causes = list(filter(None, found))
        return Stale(causes[0].reason, all(cause.only_code for cause in causes)) if causes else None

    def _wait(self, job: Job) -> bool:
        """Whether the job runs, and only after the checks."""
        return job not in self._checking and self.stale(job) is not None

    def _prepare(self, output: str) -> list[str]:
        """Snakemake calls this as an input function. It forces a stale job, and returns what has to run before it."""
        if not self.workflow.is_main_process:  # a cluster's node runs the job that it was sent
            return []
        self._take_turn()
        job = self.job_making(output)
        is_shard = shard_of(job.outputs[0]) is not None
        stale = is_shard or self.stale(job)
        self.contents.save()
        if not stale:
            return []
        self.workflow.force(job.outputs)
        waits_already = job in self._checking or any(map(self._waits, self.upstream(job)))
        checks = [] if waits_already else [check.outputs[0] for check in self.checks]
        return checks + ([] if is_shard else self._shards(job))

    def _shards(self, job: Job) -> list[str]:
        count = self.study.runtime.shards
        if count == 1 or "images" not in job.inputs or not self.workflow.has_rule(f"{job.rule}_shard"):
            return []
        return [marker_of(job.output.as_posix(), f"{shard}of{count}") for shard in range(1, count + 1)]

    def _take_turn(self) -> None:
        """One run of a study at a time. The lock goes with the process, so a killed run leaves nothing to unlock."""
        if self._lock.is_locked or not self.workflow.runs_jobs:
            return
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            snakemake.warn(f"Another run is working on {self.root}; waiting for it.")
            self._lock.acquire()

    def finish(self) -> None:
        """After a run that succeeded: the jobs that it skipped must still be current."""
        for job in map(self.job_making, self.workflow.targeted_outputs()):
            if not shard_of(job.outputs[0]) and not self.stale(job) and (stale := job.stale(self.contents)):
                raise snakemake.failure(f"{job.output} went out of date during this run ({stale.reason}). Run again.")
        if self.reached_report():
            snakemake.inform(outcome(self.root))

    def reached_report(self) -> bool:
        """After a run that succeeded: whether the report was among its targets."""
        if not self._lock.is_locked:  # it only looked, as a dry run does
            return False
        return any(self.job_making(output).rule == "write_report" for output in self.workflow.targeted_outputs())
