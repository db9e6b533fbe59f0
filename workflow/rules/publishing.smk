rule collect_tables:
    """Join the experiments' tables, and summarise them over seeds."""
    input:
        jobs.inputs("collect_tables"),
    output:
        jobs.manifest("collect_tables"),
        jobs.main_tables(),
    log:
        jobs.path("logs/collect_tables.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        command=jobs.command("collect_tables"),
    shell:
        RUN


rule draw_figures:
    """Draw every figure as PNG and PDF."""
    input:
        jobs.inputs("draw_figures"),
    output:
        jobs.manifest("draw_figures"),
    log:
        jobs.path("logs/draw_figures.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        command=jobs.command("draw_figures"),
    shell:
        RUN


rule write_report:
    """Write the offline report."""
    input:
        jobs.inputs("write_report"),
    output:
        jobs.manifest("write_report"),
        jobs.path("report.html"),
    log:
        jobs.path("logs/write_report.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        command=jobs.command("write_report"),
    shell:
        RUN
