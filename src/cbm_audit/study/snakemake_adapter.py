"""The only module that imports Snakemake or touches its objects.

Snakemake has no public way to read a rule, to force a job while the graph is built, or to run its command line in this
process. tests/study/test_snakemake_adapter.py tests each thing that is assumed of it here.
"""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake import cli
from snakemake.api import SnakemakeApi
from snakemake.exceptions import WorkflowError
from snakemake.io import apply_wildcards
from snakemake.logging import logger
from snakemake.settings.types import ConfigSettings, OutputSettings, ResourceSettings

from cbm_audit.core.errors import InputError

# Snakemake's log has no event for these, so they are known by their first words.
NOTICES = ("Creating conda environment", "Nothing to be done")
_OWN_NOTICE = "cbm_audit_notice"


def failure(message: str) -> Exception:
    """An error that Snakemake shows without a traceback."""
    return WorkflowError(message)


def inform(message: str) -> None:
    """For Snakemake's own log."""
    logger.info(message)


def warn(message: str) -> None:
    """For Snakemake's own log, and for whoever listens to the run."""
    logger.warning(message, extra={_OWN_NOTICE: True})


class RuleView:
    """A rule as its Snakefile declares it."""

    def __init__(self, rule: Any) -> None:
        self._rule = rule
        self.name: str = rule.name
        self.command: str | None = rule.shellcmd
        self.resources = rule.resources

    def has_wildcards(self) -> bool:
        return self._rule.has_wildcards()

    def makes(self, file: str) -> bool:
        return self._rule.is_producer(file)

    def wildcards_of(self, file: str) -> dict[str, str]:
        return dict(sorted(self._rule.get_wildcards(file).items()))

    def outputs(self, wildcards: dict[str, str]) -> list[str]:
        return [apply_wildcards(output, wildcards) for output in self._rule.output]

    def plain_inputs(self) -> list[str]:
        """Of a rule with neither wildcards nor input functions."""
        return [str(file) for file in self._rule.input]

    def named_inputs(self, wildcards: dict[str, str]) -> dict[str, Any]:
        """An input function's value is given as it returned it."""
        values = SimpleNamespace(**wildcards)
        return {
            name: declared(values) if callable(declared) else apply_wildcards(declared, wildcards)
            for name, declared in self._rule.input.items()
        }

    def params(self, wildcards: dict[str, str], without: str) -> dict[str, Any]:
        values = SimpleNamespace(**wildcards)
        return {
            name: declared(values) if callable(declared) else declared
            for name, declared in self._rule.params.items()
            if name != without
        }

    def add_input(self, files_for: Callable[[str], list[str]]) -> None:
        """`files_for` gets a job's first output, and is called before Snakemake decides whether that job runs."""
        self._rule.set_input(lambda wildcards: files_for(self._first_output(wildcards)))

    def add_param(self, name: str, value_for: Callable[[str], str]) -> None:
        """`value_for` gets a job's first output, and is called in the process that starts the job's command."""
        self._rule.set_params(**{name: lambda wildcards: value_for(self._first_output(wildcards))})

    def _first_output(self, wildcards: Any) -> str:
        return self.outputs(dict(wildcards.items()))[0]


class WorkflowView:
    """What a Snakefile knows as `workflow`. The name Workflow is taken there: its globals are Snakemake's own."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def folder(self) -> Path:
        return Path(self._workflow.basedir)

    @property
    def config_files(self) -> list[Path]:
        """Those of --configfile, and those that the Snakefile has named so far."""
        return list(dict.fromkeys(map(Path, self._workflow.configfiles)))

    @property
    def cores(self) -> int | None:
        return self._workflow.resource_settings.cores

    @property
    def uses_conda(self) -> bool:
        return any(method.name == "CONDA" for method in self._workflow.deployment_settings.deployment_method)

    @property
    def is_main_process(self) -> bool:
        """As opposed to the Snakemake that a cluster's node starts for one job."""
        return self._workflow.is_main_process

    @property
    def runs_jobs(self) -> bool:
        """As opposed to a dry run, --dag, --report and the like. It is known once the graph is being built."""
        return self._workflow.execution_settings is not None and not self._workflow.dryrun

    @property
    def rules(self) -> list[RuleView]:
        return [RuleView(rule) for rule in self._workflow.rules]

    def rule(self, name: str) -> RuleView:
        return RuleView(self._workflow.get_rule(name))

    def has_rule(self, name: str) -> bool:
        return self._workflow.is_rule(name)

    def force(self, outputs: list[str]) -> None:
        """As --forcerun does. Call it from a function given to `RuleView.add_input`."""
        self._workflow.dag.forcefiles.update(outputs)

    def targeted_outputs(self) -> list[str]:
        """The first output of each job that the run's targets need, whether or not it had to run."""
        return [str(job.output[0]) for job in self._workflow.dag.jobs if job.output]


def read_snakefile(snakefile: Path, config: Path) -> None:
    """Run a Snakefile's own code, and no job."""
    with redirect_stderr(io.StringIO()), SnakemakeApi(OutputSettings(dryrun=True)) as api:
        api.workflow(ResourceSettings(cores=1), ConfigSettings(configfiles=[config]), snakefile=snakefile).dag()


class Listener:
    """Hears what a run does. Jobs are known by their numbers."""

    def planned(self, counts: dict[str, int]) -> None:
        """How many jobs of each rule will run."""

    def started(self, job: int, rule: str, wildcards: dict[str, str], logs: list[str]) -> None:
        """In a dry run, the job would have started."""

    def finished(self, job: int) -> None:
        """It succeeded."""

    def failed(self, jobs: list[int]) -> None:
        """One job, or all those of a cluster's group."""

    def error(self, message: str) -> None:
        """Any other error."""

    def notice(self, message: str) -> None:
        """Why the run is waiting, or has nothing to do."""


def _tell(listener: Listener, record: logging.LogRecord) -> None:
    """The events and their fields are those that Snakemake offers to its logger plugins."""
    about: dict[str, Any] = vars(record)
    match str(about.get("event")):
        case "run_info":
            listener.planned(about["stats"])
        case "job_info":
            listener.started(about["jobid"], about["rule_name"], dict(about["wildcards"].items()), list(about["log"]))
        case "job_finished":
            listener.finished(about["job_id"])
        case "job_error":
            listener.failed([about["jobid"]])
        case "group_error":
            listener.failed([job["jobid"] for job in about["job_error_info"]])
        case _ if record.levelno >= logging.ERROR:
            listener.error(record.getMessage().strip().removeprefix("WorkflowError:").strip())
        case _ if _OWN_NOTICE in about or record.getMessage().startswith(NOTICES):
            listener.notice(record.getMessage())


@contextmanager
def _listening(listener: Listener) -> Iterator[None]:
    # A filter, because Snakemake replaces its logger's handlers when a run starts.
    def pass_on(record: logging.LogRecord) -> bool:
        _tell(listener, record)
        return True

    logger.addFilter(pass_on)
    try:
        yield
    finally:
        logger.removeFilter(pass_on)


class CommandLine:
    """The `snakemake` command with its profiles, run in this process."""

    def __init__(self, arguments: list[str]) -> None:
        said = io.StringIO()
        try:
            with redirect_stderr(said):
                self._parser, self._parsed = cli.parse_args(arguments)
        except SystemExit as stop:
            if not stop.code:  # as after --version
                raise
            cause = said.getvalue().strip().rpartition("\n")[2].rpartition("error: ")[2]  # it follows pages of usage
            raise InputError(f"{cause}. `snakemake --help` lists the flags.") from None

    @property
    def asks_for_output(self) -> bool:
        """Whether the point of the command is what Snakemake prints."""
        parsed = self._parsed
        return bool(parsed.dryrun or parsed.printshellcmds or parsed.lint or parsed.report)

    def run(self, listener: Listener) -> bool:
        """Returns whether it succeeded."""
        with _listening(listener):
            return cli.args_to_api(self._parsed, self._parser)
