rule collect_tables:
    """Join the experiments' tables, and summarise them over seeds."""
    input:
        measured=measured,
        trainings=lambda w: ByName({name: stored(f"backbones/{name}") for name in USED_TRAININGS}),
    output:
        [
            report(update(result(f"tables/{name}.csv")), caption="../report/table.rst", category="Tables")
            for name in TABLES
        ],
    log:
        result("logs/collect_tables.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        experiments=EXPERIMENTS,
        beside_paper=BESIDE_PAPER,
    shell:
        plan.calls(publishing.collect_tables)


rule draw_figures:
    """Draw one figure, as PNG and PDF."""
    input:
        measured=lambda w: measured(w).files[FIGURES[w.figure]["experiment"]],
    output:
        png=report(update(result("figures/{figure}.png")), caption="../report/figure.rst", category="Figures"),
        pdf=update(result("figures/{figure}.pdf")),
    log:
        result("logs/draw_figures/{figure}.log"),
    wildcard_constraints:
        figure=one_of(FIGURES),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        experiment=lambda w: EXPERIMENTS[FIGURES[w.figure]["experiment"]],
        ending=lambda w: FIGURES[w.figure]["ending"],
        caption=lambda w: FIGURES[w.figure]["caption"],
        saved=lambda w: result(f"experiments/{FIGURES[w.figure]['experiment']}"),
    shell:
        plan.calls(publishing.draw_figures)


rule write_report:
    """Write the offline report."""
    input:
        measured=measured,
        tables=lambda w: [result(f"tables/{name}.csv") for name in TABLES],
        figures=lambda w: ByName({name: figure_files(name) for name in FIGURES}),
    output:
        report(update(result("report.html")), caption="../report/report.rst", category="Report"),
    log:
        result("logs/write_report.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        study=lambda w: study.study,
        credit=lambda w: study.credit,
        seeds=study.seeds,
        backbones=study.backbones,
        labellers={name: labeller.without("keep_embeddings") for name, labeller in SCORING.items()},
        experiments=EXPERIMENTS,
        saved={name: result(f"experiments/{name}") for name in EXPERIMENTS},
        has_images=study.has_images,
        described=publishing.describe(study),
    shell:
        plan.calls(publishing.write_report)
