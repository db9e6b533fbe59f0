rule fit:
    """Fit one model's projection and head, for every seed."""
    input:
        jobs.inputs("fit"),
    output:
        jobs.manifests("fit"),
    log:
        jobs.logs("fit"),
    conda:
        ANALYSIS_ENV
    threads: ANALYSIS_THREADS
    resources:
        mem_mb=8000,
        runtime=120,
    params:
        command=jobs.command("fit"),
    shell:
        RUN


# Fit the reference directions on the task's true labels (B.3).
use rule fit as fit_reference with:
    input:
        jobs.inputs("fit_reference"),
    output:
        jobs.manifests("fit_reference"),
    log:
        jobs.logs("fit_reference"),
    params:
        command=jobs.command("fit_reference"),


# Table 1.
use rule fit as measure_faithfulness with:
    input:
        jobs.inputs("measure_faithfulness"),
    output:
        jobs.manifests("measure_faithfulness"),
    log:
        jobs.logs("measure_faithfulness"),
    params:
        command=jobs.command("measure_faithfulness"),


# Algorithm 1: Figs. 5 and 9.
use rule fit as measure_shift with:
    input:
        jobs.inputs("measure_shift"),
    output:
        jobs.manifests("measure_shift"),
    log:
        jobs.logs("measure_shift"),
    params:
        command=jobs.command("measure_shift"),


# Figs. 4 and 8.
use rule fit as measure_random_baseline with:
    input:
        jobs.inputs("measure_random_baseline"),
    output:
        jobs.manifests("measure_random_baseline"),
    log:
        jobs.logs("measure_random_baseline"),
    params:
        command=jobs.command("measure_random_baseline"),


# Figs. 6 and 10 to 13.
use rule fit as measure_surrogate_errors with:
    input:
        jobs.inputs("measure_surrogate_errors"),
    output:
        jobs.manifests("measure_surrogate_errors"),
    log:
        jobs.logs("measure_surrogate_errors"),
    params:
        command=jobs.command("measure_surrogate_errors"),


# Table 2.
use rule fit as measure_leakage with:
    input:
        jobs.inputs("measure_leakage"),
    output:
        jobs.manifests("measure_leakage"),
    log:
        jobs.logs("measure_leakage"),
    params:
        command=jobs.command("measure_leakage"),


# A verdict for each concept.
use rule fit as audit with:
    input:
        jobs.inputs("audit"),
    output:
        jobs.manifests("audit"),
    log:
        jobs.logs("audit"),
    params:
        command=jobs.command("audit"),


# Mend models, and compare them before and after.
use rule fit as repair with:
    input:
        jobs.inputs("repair"),
    output:
        jobs.manifests("repair"),
    log:
        jobs.logs("repair"),
    params:
        command=jobs.command("repair"),


# Draw images to label.
use rule fit as label_sheet with:
    input:
        jobs.inputs("label_sheet"),
    output:
        jobs.manifests("label_sheet"),
    log:
        jobs.logs("label_sheet"),
    params:
        command=jobs.command("label_sheet"),
