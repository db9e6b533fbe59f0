"""A job's settings reach its process in a file."""

import json
from dataclasses import asdict
from pathlib import Path

from support import layouts, studies

from cbm_audit.study import execute, job_file
from cbm_audit.study.snakemake_adapter import CommandLine, Listener
from cbm_audit.study.status import status


def test_2500_long_prompts_reach_a_job_on_a_clusters_node(here):
    """A node runs Snakemake anew with these flags, and writes the job's file itself if it finds none."""
    layouts.own_images(12)
    prompts = {f"concept {n}": f"'$(a shell would run this)' {{ü}}, in a long prompt numbered {n}" for n in range(2500)}
    Path("concepts.txt").write_text("\n".join(["round", *prompts]))
    labeller = {"kind": "owlvit", "concepts": "many"}
    config = studies.own_study(concepts={"many": {"path": "concepts.txt"}}, labellers={"noise": labeller})
    plan = studies.plan_of(config)
    *earlier, check = plan.leading_to(job for job in plan.checks if job.rule == "check_study")
    for job in earlier:
        execute.execute(job)
    labeller["prompts"] = prompts
    studies.write(config)
    flags = ("--mode", "remote", "--target-jobs", "check_study:", "--allowed-rules", "check_study", "--force")
    assert CommandLine(studies.command(*flags, "--scheduler", "greedy")[3:]).run(Listener())
    assert check.record().settings["labellers"]["noise"]["prompts"] == prompts
    assert next(job_file.FOLDER.iterdir()).stat().st_size > 128 * 1024  # Linux's limit on one argument


def test_a_dry_run_and_status_write_nothing_into_results(here):
    layouts.own_images(12)
    plan = studies.plan_of(studies.own_study())
    assert "extract net.task" in studies.jobs_to_run("--printshellcmds")
    assert {entry.state for entry in status(plan)} == {"missing"}
    assert not Path("results").exists()


def test_a_changed_setting_gets_another_file_and_a_damaged_or_later_file_is_refused(here, capsys):
    layouts.own_images(12)
    jobs = [studies.plan_of(studies.own_study(seeds=[seed])).jobs[-1] for seed in (0, 1)]
    first, second = map(job_file.write_job, jobs)
    assert [asdict(job_file.read_job(file)) for file in (first, second)] == list(map(asdict, jobs))
    first.write_text(json.dumps({"format_version": 2}))
    second.write_text(second.read_text()[:50])
    for file, cause in (
        (first, "was written by another release"),
        (second, "this job's settings are missing or damaged"),
    ):
        assert execute.main(str(file), "1") == 2
        assert capsys.readouterr().err.startswith(f"Error: {file}: {cause}")
    assert asdict(job_file.read_job(job_file.write_job(jobs[1]))) == asdict(jobs[1])
