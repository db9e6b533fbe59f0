rule check_backbone:
    """Download a backbone and try its layer, before any long work. Local, for the network."""
    input:
        jobs.inputs("check_backbone"),
    output:
        jobs.manifests("check_backbone"),
    log:
        jobs.logs("check_backbone"),
    localrule: True
    conda:
        VISION_ENV
    threads: 1
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        command=jobs.command("check_backbone"),
    shell:
        RUN


# Download a labeller and try its prompts.
use rule check_backbone as check_labeller with:
    input:
        jobs.inputs("check_labeller"),
    output:
        jobs.manifests("check_labeller"),
    log:
        jobs.logs("check_labeller"),
    params:
        command=jobs.command("check_labeller"),


# Embed concept names with the backbone's text tower.
use rule check_backbone as embed_text with:
    input:
        jobs.inputs("embed_text"),
    output:
        jobs.manifests("embed_text"),
    log:
        jobs.logs("embed_text"),
    params:
        command=jobs.command("embed_text"),


rule extract:
    """Read a backbone's activations of one dataset."""
    input:
        jobs.inputs("extract"),
    output:
        jobs.manifests("extract"),
    log:
        jobs.logs("extract"),
    conda:
        VISION_ENV
    threads: 8
    resources:
        mem_mb=8000,
        runtime=480,
        gpu=jobs.gpus,
    params:
        command=jobs.command("extract"),
    shell:
        RUN


# Train the ConvNet on multi-object Elements.
use rule extract as train_convnet with:
    input:
        jobs.inputs("train_convnet"),
    output:
        jobs.manifests("train_convnet"),
    log:
        jobs.logs("train_convnet"),
    threads: 2
    params:
        command=jobs.command("train_convnet"),


# Keep a labeller's image embeddings, which no prompt changes.
use rule extract as embed_images with:
    input:
        jobs.inputs("embed_images"),
    output:
        jobs.manifests("embed_images"),
    log:
        jobs.logs("embed_images"),
    params:
        command=jobs.command("embed_images"),


# Score each image for each concept.
use rule extract as label with:
    input:
        jobs.inputs("label"),
    output:
        jobs.manifests("label"),
    log:
        jobs.logs("label"),
    params:
        command=jobs.command("label"),


# With runtime.shards above 1, these three fill the chunks, and the rules above only seal the store.
use rule extract as extract_shard with:
    input:
        jobs.inputs("extract_shard"),
    output:
        jobs.manifests("extract_shard"),
    log:
        jobs.logs("extract_shard"),
    params:
        command=jobs.command("extract_shard"),


use rule extract as embed_images_shard with:
    input:
        jobs.inputs("embed_images_shard"),
    output:
        jobs.manifests("embed_images_shard"),
    log:
        jobs.logs("embed_images_shard"),
    params:
        command=jobs.command("embed_images_shard"),


use rule extract as label_shard with:
    input:
        jobs.inputs("label_shard"),
    output:
        jobs.manifests("label_shard"),
    log:
        jobs.logs("label_shard"),
    params:
        command=jobs.command("label_shard"),
