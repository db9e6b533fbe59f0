"""What jobs ask a cluster for."""

import re
from pathlib import Path

import pytest
from support import layouts, studies

from cbm_audit.study.snakemake_adapter import CommandLine, Listener


@pytest.fixture
def config(here):
    layouts.own_images(12)
    labellers = {"kept": {"kind": "owlvit", "keep_embeddings": True}, "direct": {"kind": "vqa"}}
    experiments = {"errors": {"kind": "surrogate_errors", "labellers": list(labellers)}}
    return studies.own_study(labellers=labellers, experiments=experiments, runtime={"device": "cuda"})


def gpu_jobs(config, capsys):
    """The threads of each job that asks for a GPU under the SLURM profile, by its log's name."""
    studies.write(config)
    flags = ["--snakefile", str(studies.ROOT / "Snakefile"), "--profile", str(studies.ROOT / "profiles/slurm"), "-n"]
    assert CommandLine([*flags, "--cores", "8"]).run(Listener())
    blocks = [block for block in "".join(capsys.readouterr()).split("rule ") if "gpu=1" in block]
    return {re.search(r"logs/(\S+)\.log", block)[1]: int(re.search(r"threads: (\d+)", block)[1]) for block in blocks}


def test_only_jobs_that_send_images_through_a_network_ask_for_a_gpu_and_they_get_their_threads(config, capsys):
    assert gpu_jobs(config, capsys) == {"extract/net.task": 8, "embed_images/kept": 8, "label/direct": 8}
    devices = {
        job.name: job.settings["runtime"]["device"] for job in studies.plan_of(config).jobs if job.rule == "label"
    }
    assert devices == {"kept": "auto", "direct": "cuda"}


def test_sealing_shards_asks_for_no_gpu_unless_it_has_a_store_to_mend(config, capsys):
    config["runtime"]["shards"] = 2
    shards = {"extract_shard", "embed_images_shard", "label_shard"}
    assert {job.split("/")[0] for job in gpu_jobs(config, capsys)} == shards
    Path("results/own/activations/net.task.zarr").mkdir(parents=True)
    assert {job.split("/")[0] for job in gpu_jobs(config, capsys)} == shards | {"extract"}
