# Every rule runs one stage of cbm_audit.pipeline.stages, and declares a manifest instead of the output itself:
# Snakemake deletes declared outputs before a rerun and after a failure.
RUN = "{params.command} {threads} 2>&1 | tee {log:q}"
ANALYSIS_ENV = "../../envs/analysis.yaml"
VISION_ENV = "../../envs/vision.yaml"

# Analysis jobs are many and short, so two share the cores.
ANALYSIS_THREADS = max(1, min(8, (workflow.resource_settings.cores or 8) // 2))


wildcard_constraints:
    name=r"[\w.-]+",
    key="[0-9a-f]{10}",
