# A study from images to report: snakemake --cores all [--use-conda] [--configfile FILE]
from snakemake.utils import min_version

from cbm_audit.pipeline.launch import default_config
from cbm_audit.pipeline.snakefile import Jobs

min_version("9.20")

# --configfile merges into whatever is loaded here, so a user's study would inherit the paper's entries.
if not workflow.overwrite_configfiles:

    configfile: str(default_config())


jobs = Jobs(config, workflow)  # checks the config and plans every job


rule all:
    input:
        jobs.targets(),
    localrule: True


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/networks.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/publishing.smk"


onsuccess:
    jobs.point_to_report()
