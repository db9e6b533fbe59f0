rule download:
    """Fetch a dataset or a concept list. Local, since compute nodes are often offline."""
    input:
        jobs.inputs("download"),
    output:
        jobs.manifests("download"),
    log:
        jobs.logs("download"),
    localrule: True
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=500,
        runtime=120,
    params:
        command=jobs.command("download"),
    shell:
        RUN


rule render_elements:
    """Draw one domain of Elements."""
    input:
        jobs.inputs("render_elements"),
    output:
        jobs.manifests("render_elements"),
    log:
        jobs.logs("render_elements"),
    conda:
        ANALYSIS_ENV
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        command=jobs.command("render_elements"),
    shell:
        RUN


# Unpack a dataset's archive.
use rule render_elements as unpack with:
    input:
        jobs.inputs("unpack"),
    output:
        jobs.manifests("unpack"),
    log:
        jobs.logs("unpack"),
    params:
        command=jobs.command("unpack"),


# Copy CIFAR's pixels into a store.
use rule render_elements as import_cifar with:
    input:
        jobs.inputs("import_cifar"),
    output:
        jobs.manifests("import_cifar"),
    log:
        jobs.logs("import_cifar"),
    resources:
        mem_mb=2000,
    params:
        command=jobs.command("import_cifar"),


# List a folder's images and open each once.
use rule render_elements as index_images with:
    input:
        jobs.inputs("index_images"),
    output:
        jobs.manifests("index_images"),
    log:
        jobs.logs("index_images"),
    threads: 8
    resources:
        mem_mb=2000,
        runtime=240,
    params:
        command=jobs.command("index_images"),


# Read a dataset's true concepts, classes and split.
use rule render_elements as read_truth with:
    input:
        jobs.inputs("read_truth"),
    output:
        jobs.manifests("read_truth"),
    log:
        jobs.logs("read_truth"),
    resources:
        mem_mb=4000,
        runtime=120,
    params:
        command=jobs.command("read_truth"),


# Read a concept list.
use rule render_elements as list_concepts with:
    input:
        jobs.inputs("list_concepts"),
    output:
        jobs.manifests("list_concepts"),
    log:
        jobs.logs("list_concepts"),
    params:
        command=jobs.command("list_concepts"),


# Store surrogate labels from a file.
use rule render_elements as import_labels with:
    input:
        jobs.inputs("import_labels"),
    output:
        jobs.manifests("import_labels"),
    log:
        jobs.logs("import_labels"),
    params:
        command=jobs.command("import_labels"),
