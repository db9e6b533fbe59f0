import re
import typing
from pathlib import Path

import pytest
import yaml
from support import studies

from cbm_audit import InputError
from cbm_audit.pipeline.config import sections
from cbm_audit.pipeline.config.loading import check_config, load_config
from cbm_audit.pipeline.config.study import Study


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("seedz", [0], "seedz: unknown key. Did you mean 'seeds'.*'experiments'"),
        ("backbones.convnet.poling", "max", "backbones.convnet.poling: unknown key. Did you mean 'pooling'"),
        ("runtime.batchsize", 4, "runtime.batchsize: unknown key. Did you mean 'batch_size'"),
        ("backbones.convnet.pooling", "avg", "pooling: Input should be 'mean', 'max', 'cls' or 'flatten' .got 'avg'"),
        ("backbones.convnet.layer", "block9", "no layer named 'block9'.*'block3'"),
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
        ("models.text", {"method": "pcbm_text"}, "needs an open_clip or dinov3 backbone"),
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


@pytest.mark.parametrize("name", ["wbcatt", "cifar100_subset", "elements_labellers", "../../config"])
def test_the_configs_of_the_reference_results_are_valid(here, name):
    for path in re.findall(r"path: ([\w/.-]+)|labels: ([\w/.-]+)", yaml.safe_dump(studies.packaged(name))):
        Path(max(path)).mkdir(parents=True, exist_ok=True)
    assert ("write_report", "report") in studies.graph_of(studies.packaged(name)).nodes


def test_the_reference_page_has_every_key_and_kind():
    page = (studies.ROOT / "docs/config.md").read_text()
    models = [
        Study,
        *(item for item in vars(sections).values() if isinstance(item, type) and issubclass(item, sections.Section)),
    ]
    words = {name for model in models for name in model.model_fields}
    words |= {
        tag
        for m in models
        for key in {"kind", "method"} & set(m.model_fields)
        for tag in typing.get_args(m.model_fields[key].annotation)
    }
    assert [word for word in words if f"`{word}`" not in page] == []
