rule fit:
    """Fit one model's projection and head, for every seed."""
    input:
        activations=lambda w: activations_in(fit_scope(w)),
        truth=lambda w: truth_in(*fit_scope(w).datasets),
        scores=lambda w: scores_in(fit_scope(w)),
        text=text_of,
    output:
        [
            report(update(file), caption="../report/model.rst", category="Models", subcategory="{backbone}.{model}")
            for file in model_files("{backbone}.{model}")
        ],
    log:
        result("logs/fit/{backbone}.{model}.log"),
    conda:
        ANALYSIS_ENV
    threads: ANALYSIS_THREADS
    resources:
        mem_mb=8000,
        runtime=120,
    params:
        scope=fit_scope,
        head=study.head,
        runtime=study.runtime,
    shell:
        plan.calls(fitting.fit)


rule fit_reference:
    """Fit the reference directions on the task's true labels (B.3)."""
    input:
        activations=stored(f"activations/{{backbone}}.{study.task}.zarr"),
        truth=lambda w: truth_of(study.task),
    output:
        report(
            update(result("references/{backbone}.safetensors")), caption="../report/reference.rst", category="Models"
        ),
    log:
        result("logs/fit_reference/{backbone}.log"),
    conda:
        ANALYSIS_ENV
    threads: ANALYSIS_THREADS
    resources:
        mem_mb=8000,
        runtime=120,
    params:
        task=study.task,
    shell:
        plan.calls(fitting.fit_reference)


# A rule for each kind in cbm_audit.study.experiments.kinds: measure_faithfulness, measure_random_baseline, measure_shift,
# measure_surrogate_errors, measure_leakage, repair, audit, measure_locality and label_sheet. Each reads only what its
# kind `needs`.
for kind in EXPERIMENT_KINDS:

    rule:
        name:
            kind.rule
        input:
            activations=lambda w: activations_in(SCOPES[w.experiment]),
            truth=lambda w: truth_in(*SCOPES[w.experiment].datasets, *NEEDS[w.experiment].images),
            scores=lambda w: scores_in(SCOPES[w.experiment]),
            models=lambda w: models_in(SCOPES[w.experiment]),
            images=lambda w: ByName({name: stored(f"images/{name}.zarr") for name in pictured(w)}),
            concepts=lambda w: ByName({name: concept_list(name) for name in NEEDS[w.experiment].concepts}),
            reference=reference_of,
            hidden=hidden_of,
        output:
            [
                report(
                    update(file), caption="../report/experiment.rst", category=kind.title, subcategory="{experiment}"
                )
                for file in files_of(kind, "{experiment}")
            ],
        log:
            result(f"logs/{kind.rule}/{{experiment}}.log"),
        wildcard_constraints:
            experiment=named(study.experiments, kind),
        conda:
            ANALYSIS_ENV
        threads: ANALYSIS_THREADS
        resources:
            mem_mb=8000,
            runtime=120,
        params:
            experiment=lambda w: EXPERIMENTS[w.experiment],
            scope=lambda w: SCOPES[w.experiment],
            head=lambda w: study.head if NEEDS[w.experiment].head else None,
            folders=lambda w: {name: folder_of(name) for name in pictured(w)},
            runtime=study.runtime,
        shell:
            plan.calls(measuring.measure)
