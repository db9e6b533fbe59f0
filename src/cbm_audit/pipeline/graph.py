"""The graph of a study's jobs, with their keys."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from cbm_audit.core.digests import digest_of
from cbm_audit.pipeline.contents import Contents
from cbm_audit.pipeline.job import Job, manifest_path
from cbm_audit.pipeline.rules import RULES


@dataclass(eq=False)
class Node:
    job: Job
    inputs: list["Node"]
    after: list["Node"] = field(default_factory=list)  # run first, but have no say in the result

    def prerequisites(self) -> list["Node"]:
        # Once the job is done `after` no longer counts, so that a new check or shard count reruns nothing.
        return self.inputs if self.job.manifest.exists() else self.inputs + self.after


class Graph:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.contents = Contents(root / ".work" / "file-digests.json")
        self.nodes: dict[tuple[str, str], Node] = {}

    def add(
        self,
        rule: str,
        name: str,
        settings: dict[str, Any],
        inputs: dict[str, Node] | None = None,
        context: dict[str, Any] | None = None,
    ) -> Node:
        if (rule, name) not in self.nodes:
            inputs = dict(sorted((inputs or {}).items()))
            fingerprint = digest_of([rule, RULES[rule].revision, self._portable(settings)])
            key = digest_of([fingerprint, {role: node.job.key for role, node in inputs.items()}])[:10]
            manifests = {role: str(node.job.manifest) for role, node in inputs.items()}
            job = Job(str(self.root), rule, name, key, fingerprint, _plain(settings), manifests, _plain(context or {}))
            self.nodes[rule, name] = Node(job, list(inputs.values()))
        return self.nodes[rule, name]

    def _portable(self, value: Any) -> Any:
        """Files count by content, not place. Defaults are left out, so that a newly added key reruns nothing."""
        if isinstance(value, BaseModel):
            return self._portable(value.model_dump(exclude_defaults=True))
        if isinstance(value, dict):
            return {key: self._portable(item) for key, item in value.items()}
        return self.contents.digest(value) if isinstance(value, Path) else value

    def pattern(self, rule: str) -> str:
        return str(manifest_path(self.root, rule, "{name}", "{key}"))


def _plain(value: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(to_jsonable_python(value), sort_keys=True))
