# A study from images to report: snakemake --cores all [--use-conda] [--configfile FILE] [A FILE TO MAKE]
from snakemake.utils import min_version

from cbm_audit.study.launch import default_config
from cbm_audit.study.plan import Plan
from cbm_audit.study.snakemake_adapter import WorkflowView

min_version("9.20")

# --configfile merges into whatever is loaded here, so a user's study would inherit the paper's entries.
if not WorkflowView(workflow).config_files:

    configfile: str(default_config())


plan = Plan(config, WorkflowView(workflow))  # checks the config
study = plan.study


report: "workflow/report/workflow.rst"


rule all:
    input:
        f"results/{study.study}/report.html",
    localrule: True


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/networks.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/publishing.smk"


# Rerun a job when its settings, its inputs' contents or its outputs have changed, and start no long job before
# these rules have passed.
plan.connect(
    checks=["check_study", "check_backbone", "check_labeller", "index_images", "import_labels", "import_activations"]
)


onsuccess:
    plan.finish()
