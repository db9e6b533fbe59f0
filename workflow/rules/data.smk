rule download:
    """Fetch a dataset or a concept list. Local, since compute nodes are often offline."""
    output:
        stored("downloads/{name}.download"),
    log:
        result("logs/download/{name}.log"),
    wildcard_constraints:
        name=one_of(DOWNLOADS),
    localrule: True
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=500,
        runtime=120,
    params:
        url=lambda w: DOWNLOADS[w.name][0],
        md5=lambda w: DOWNLOADS[w.name][1],
        revision=1,
        reuse=True,
    shell:
        plan.calls(images.download)


rule unpack:
    """Unpack a dataset's archive."""
    input:
        download=lambda w: download_of(f"dataset.{w.dataset}"),
    output:
        stored("downloads/{dataset}"),
    log:
        result("logs/unpack/{dataset}.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        path=lambda w: study.datasets[w.dataset].location(),
        revision=1,
        reuse=True,
    shell:
        plan.calls(images.unpack)


rule render_elements:
    """Draw one domain of Elements."""
    output:
        stored("images/{dataset}.zarr"),
    log:
        result("logs/render_elements/{dataset}.log"),
    wildcard_constraints:
        dataset=named(study.datasets, Elements),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        dataset=lambda w: study.datasets[w.dataset].without("test_share", "concept_map"),
        revision=1,
    shell:
        plan.calls(images.render_elements)


rule import_cifar:
    """Copy CIFAR's pixels into a store."""
    input:
        archive=archive_of,
    output:
        stored("images/{dataset}.zarr"),
    log:
        result("logs/import_cifar/{dataset}.log"),
    wildcard_constraints:
        dataset=named(study.datasets, Cifar),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        kind=lambda w: study.datasets[w.dataset].kind,
        files=pixel_files,
        revision=1,
    shell:
        plan.calls(images.import_cifar)


rule index_images:
    """List a folder's images and open each once."""
    input:
        archive=archive_of,
    output:
        stored("images/{dataset}.zarr"),
    log:
        result("logs/index_images/{dataset}.log"),
    wildcard_constraints:
        dataset=named(study.datasets, ImageFiles),
    conda:
        ANALYSIS_ENV
    threads: 8
    resources:
        mem_mb=2000,
        runtime=240,
    params:
        kind=lambda w: study.datasets[w.dataset].kind,
        files=pixel_files,
        revision=1,
    shell:
        plan.calls(images.index_images)


rule import_activations:
    """Copy the user's own activations into a store."""
    output:
        stored("activations/{backbone}.{dataset}.zarr"),
    log:
        result("logs/import_activations/{backbone}.{dataset}.log"),
    wildcard_constraints:
        dataset=named(study.datasets, Arrays),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=8000,
        runtime=120,
    params:
        path=lambda w: study.datasets[w.dataset].path,
        revision=1,
    shell:
        plan.calls(truth.import_activations)


rule read_truth:
    """Read a dataset's true concepts, classes and split."""
    input:
        archive=archive_of,
    output:
        concepts=update(result("truth/{dataset}/concepts.csv")),
        rows=update(result("truth/{dataset}/rows.csv")),
    log:
        result("logs/read_truth/{dataset}.log"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=4000,
        runtime=120,
    params:
        dataset=lambda w: study.datasets[w.dataset],
        beside=lambda w: study.datasets[w.dataset].beside(),
    shell:
        plan.calls(truth.read_truth)


rule list_concepts:
    """Read a concept list."""
    input:
        truth=lambda w: truth_of(study.concept_source(w.name).dataset),
        download=lambda w: download_of(f"concepts.{w.name}"),
    output:
        update(concept_list("{name}")),
    log:
        result("logs/list_concepts/{name}.log"),
    wildcard_constraints:
        name=one_of([*study.concepts, TASK_CONCEPTS]),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        source=lambda w: study.concept_source(w.name),
    shell:
        plan.calls(truth.list_concepts)


rule import_labels:
    """Store surrogate labels from a file."""
    input:
        truth=lambda w: truth_of(study.task),
    output:
        stored("scores/{labeller}.zarr"),
    log:
        result("logs/import_labels/{labeller}.log"),
    wildcard_constraints:
        labeller=named(study.labellers, FileLabeller),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        labeller=lambda w: study.labellers[w.labeller].without("threshold"),
    shell:
        plan.calls(truth.import_labels)


rule check_study:
    """Find every model and experiment that the labels can't support."""
    input:
        truth=lambda w: truth_in(*WHOLE.datasets),
        concepts=lambda w: ByName({name: concept_list(name) for name in CONCEPT_LISTS}),
    output:
        update(result("logs/checked.txt")),
    log:
        result("logs/check_study.log"),
    localrule: True
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        scope=WHOLE,
        experiments=EXPERIMENTS,
        labellers=SCORING,
    shell:
        plan.calls(checking.check_study)
