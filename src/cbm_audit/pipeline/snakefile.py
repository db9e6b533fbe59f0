"""What the Snakefile asks of the plan."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

import cbm_audit
from cbm_audit.core.errors import InputError
from cbm_audit.pipeline.config.loading import check_config, read_yaml
from cbm_audit.pipeline.graph import Node
from cbm_audit.pipeline.job import Manifest
from cbm_audit.pipeline.plan import plan


class Jobs:
    def __init__(self, config: dict[str, Any], workflow: Any) -> None:
        files = [Path(file) for file in workflow.configfiles]
        try:
            for file in files:
                read_yaml(file)  # Snakemake's own reader lets a repeated key pass
            self.study = check_config(config, list(dict.fromkeys(files)))
            self.graph = plan(self.study)
        except InputError as error:
            raise WorkflowError(str(error)) from None
        uses_conda = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
        script = Path(workflow.basedir) / "workflow" / "scripts" / "run_job.py"
        self._launcher = ["python" if uses_conda else sys.executable, str(script), str(Path(cbm_audit.__file__).parent)]
        self.gpus = int(self.study.runtime.device in ("auto", "cuda"))
        self._withdraw_false_manifests()

    def _withdraw_false_manifests(self) -> None:
        """Snakemake watches only manifests, so one whose output was deleted has to go too."""
        for node in self.graph.nodes.values():
            path = node.job.manifest
            if path.exists() and (
                (manifest := Manifest.read(path)) is None or manifest.fault(path.parent, contents=False)
            ):
                path.unlink(missing_ok=True)

    def _node(self, rule: str, wildcards: Any) -> Node:
        if "name" not in wildcards.keys():  # noqa: SIM118 (wildcards aren't a dict)
            return self._only(rule)
        return self.graph.nodes[rule, wildcards.name]

    def _only(self, rule: str) -> Node:
        return next(node for node in self.graph.nodes.values() if node.job.rule == rule)

    def targets(self) -> list[str]:
        manifests = [str(node.job.manifest) for node in self.graph.nodes.values() if "shard" not in node.job.context]
        return [*manifests, self.path("report.html"), *self.main_tables()]

    def path(self, name: str) -> str:
        return str(self.graph.root / name)

    def point_to_report(self) -> None:
        if self._only("write_report").job.manifest.exists():
            print(f"The report is {self.path('report.html')}", file=sys.stderr)

    def main_tables(self) -> list[str]:
        kinds = {spec.kind for spec in self.study.experiments.values()} - {"label_sheet"}
        return [self.path(f"tables/{kind}.csv") for kind in sorted(kinds)]

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: sorted({str(n.job.manifest) for n in self._node(rule, wildcards).prerequisites()})

    def manifests(self, rule: str) -> str:
        return self.graph.pattern(rule)

    def manifest(self, rule: str) -> str:
        """For the rules that have one job a study."""
        return str(self._only(rule).job.manifest)

    def logs(self, rule: str) -> str:
        return self.path(f"logs/{rule}/{{name}}.{{key}}.log")

    def command(self, rule: str) -> Callable[[Any], str]:
        def for_job(wildcards: Any) -> str:
            description = asdict(self._node(rule, wildcards).job)
            del description["threads"]
            return shlex.join([*self._launcher, json.dumps(description, sort_keys=True)])

        return for_job
