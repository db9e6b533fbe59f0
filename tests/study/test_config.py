import json
import re
import tomllib
from itertools import chain
from pathlib import Path
from typing import Literal

import jsonschema
import pytest
import yaml
from support import studies

from cbm_audit import InputError
from cbm_audit.study.config import schema
from cbm_audit.study.config.loading import check_config, load_config
from cbm_audit.study.config.study import Study
from cbm_audit.study.experiments.experiment import Experiment
from cbm_audit.study.launch import is_config


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("seedz", [0], "seedz: unknown key. Did you mean 'seeds'.*'experiments'"),
        ("backbones.convnet.poling", "max", "backbones.convnet.poling: unknown key. Did you mean 'pooling'"),
        ("runtime.batchsize", 4, "runtime.batchsize: unknown key. Did you mean 'batch_size'"),
        ("backbones.convnet.pooling", "avg", "pooling: Input should be 'mean', 'max', 'cls' or 'flatten' .got 'avg'"),
        ("backbones.convnet.layer", "block9", "layer named 'block9'.*'block3'"),
        ("labellers.noise25.kind", "flip", "labellers.noise25.kind: 'flip' is unknown. Did you mean 'flips'.*'owlvit'"),
        ("labellers.noise25.rate", 25, "labellers.noise25.rate: .*less than or equal to 1"),
        (
            "labellers.owl",
            {"kind": "owlvit", "threshold": "high"},
            "labellers.owl.threshold: 'high' is not a threshold rule",
        ),
        ("labellers.owl", {"kind": "owlvit", "template": "a bird"}, "must contain {concept}"),
        (
            "models.pcbm_ood.source",
            "odd",
            "models.pcbm_ood.source: there is no dataset named 'odd'. Did you mean 'ood'",
        ),
        ("models.text", {"method": "pcbm_text"}, "needs a backbone with a text tower"),
        ("experiments.shift.domains", ["task", "far"], "no dataset named 'far'.*'scenes'"),
        ("experiments.audit.rules", {"alfa": 0.1}, "Did you mean 'alpha'"),
        ("datasets.mine", {"kind": "folder", "path": "nowhere"}, "datasets.mine.path: nowhere doesn't exist"),
        ("datasets.mine", {"kind": "folder"}, "datasets.mine.path: is missing"),
        ("study", "../x", "can't be a name"),
        ("study", "reference", "published results"),
        ("seeds", [1, 1], "twice"),
    ],
)
def test_a_mistake_is_named_with_the_valid_choices(key, value, message):
    config = section = studies.packaged("smoke")
    *parents, last = key.split(".")
    for name in parents:
        section = section[name]
    section[last] = value
    with pytest.raises(InputError, match=message):
        check_config(config)


def test_a_repeated_key_is_refused(here):
    Path("c.yaml").write_text("study: a\nseeds: [0]\nstudy: b\n")
    with pytest.raises(InputError, match="c.yaml.*line 3 repeats the key 'study'"):
        load_config(Path("c.yaml"))


def test_snakemake_checks_the_config_before_any_job(here):
    studies.write(studies.packaged("smoke") | {"seedz": 1})
    assert "Did you mean 'seeds'" in studies.snakemake(succeeds=False)
    assert not Path("results").exists()


@pytest.mark.parametrize("name", ["wbcatt", "cifar100", "cifar10", "elements_labellers", "../../config"])
def test_the_configs_of_the_reference_results_are_valid(here, name):
    for path in re.findall(r"path: ([\w/.-]+)|labels: ([\w/.-]+)", yaml.safe_dump(studies.packaged(name))):
        Path(max(path)).mkdir(parents=True, exist_ok=True)
    assert studies.plan_of(studies.packaged(name)).jobs[-1].rule == "write_report"


def test_the_reference_page_has_every_key_and_kind():
    page = (studies.ROOT / "docs/config.md").read_text()
    described = json.loads(schema.schema_text())
    sections = [section["properties"] for section in (described, *described["$defs"].values())]
    tags = [section[key] for section in sections for key in ("kind", "method") if key in section]
    words = {key for section in sections for key in section}
    words |= {word for tag in tags for word in tag.get("enum") or [tag["const"]]}
    assert {"owlvit", "cifar100", "min_top_score"} <= words
    assert [word for word in words if f"`{word}`" not in page] == []


def test_every_wrong_name_is_listed_at_once():
    config = studies.packaged("smoke")
    config["models"]["pcbm_ood"]["source"] = "odd"
    config["experiments"]["errors"]["labellers"] = ["noise", "clip"]
    with pytest.raises(InputError, match="(?s)'odd'.*\n.*'noise'.*\n.*'clip'"):
        check_config(config)


def test_the_exported_schema_takes_every_packaged_config_and_refuses_mistakes():
    exported = json.loads((studies.ROOT / "workflow/configs" / schema.FILE_NAME).read_text())
    keys = [
        {name: set(part["properties"]) for name, part in each["$defs"].items()}
        for each in (exported, Study.model_json_schema())
    ]
    assert keys[0] == keys[1], "run `make schema`"
    validator = jsonschema.Draft202012Validator(exported)
    for file in [studies.ROOT / "config.yaml", *studies.ROOT.glob("workflow/configs/*.yaml")]:
        validator.validate(yaml.safe_load(file.read_text()))
    config = studies.packaged("smoke")
    config["backbones"]["convnet"]["poling"] = "max"
    assert not validator.is_valid(config)


def test_a_kind_that_lacks_a_behaviour_is_a_type_error():
    class Unfinished(Experiment):
        kind: Literal["unfinished"]

    with pytest.raises(TypeError, match="abstract.*needs"):
        Unfinished(kind="unfinished")


def test_only_a_config_is_taken_for_one(here):
    for name in ("study.txt", "shift.png"):
        Path(name).touch()
    arguments = ["study.txt", "missing.yaml", "shift.png", "results/a/figures/shift.png", "collect_tables", "-n"]
    assert list(filter(is_config, arguments)) == ["study.txt", "missing.yaml"]


def test_the_slurm_example_sends_every_gpu_rule_to_the_gpu_partition(here):
    profile = (studies.ROOT / "profiles/slurm/config.yaml").read_text()
    example = yaml.safe_load(re.sub(r"(?m)^# (?=  |[\w-]+:$)", "", profile))
    rules = studies.plan_of(studies.packaged("smoke")).workflow.rules
    partitions = {rule: resources["slurm_partition"] for rule, resources in example["set-resources"].items()}
    assert partitions == {rule.name: "gpu" for rule in rules if "gpu" in rule.resources.keys()}  # noqa: SIM118


@pytest.mark.parametrize("name", ["analysis", "vision"])
def test_conda_has_the_bounds_that_pip_has(name):
    project = tomllib.loads((studies.ROOT / "pyproject.toml").read_text())["project"]
    of_pip = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
    listed = yaml.safe_load((studies.ROOT / f"envs/{name}.yaml").read_text())["dependencies"]
    of_conda = " ".join(chain(*(entry["pip"] if isinstance(entry, dict) else [entry] for entry in listed)))
    spellings = {"dask-core": "dask[array]", "-base": "", "pytorch": "torch", "open-clip-torch": "open_clip_torch"}
    for conda, pip in spellings.items():
        of_conda = of_conda.replace(conda, pip)
    assert set(of_conda.split()) - set(of_pip) <= {"python=3.12", "pip"}
    for_any_job = [*project["dependencies"], *project["optional-dependencies"]["formats"]]
    assert {entry.partition(">")[0] for entry in set(for_any_job) - set(of_conda.split())} == {"typer"}
