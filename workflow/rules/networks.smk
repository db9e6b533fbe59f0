# A concept list is `ancient` here: it is written anew after every upgrade, which is no reason to run a network.


rule check_backbone:
    """Download a backbone and try its layer, before any long work. Local, for the network."""
    output:
        stored("backbones/{backbone}.space"),
    log:
        result("logs/check_backbone/{backbone}.log"),
    localrule: True
    conda:
        VISION_ENV
    threads: 1
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        backbone=lambda w: study.backbones[w.backbone],
        code=lambda w: study.backbones[w.backbone].code(),
        revision=1,
        corrections=lambda w: study.backbones[w.backbone].corrections(),
    shell:
        plan.calls(backbones.check_backbone)


rule check_labeller:
    """Download a labeller and try its prompts."""
    input:
        concepts=lambda w: ancient(concept_list(study.labellers[w.labeller].concepts)),
    output:
        stored("scores/{labeller}.weights"),
    log:
        result("logs/check_labeller/{labeller}.log"),
    localrule: True
    conda:
        VISION_ENV
    threads: 1
    resources:
        mem_mb=lambda w: 4000 + study.labellers[w.labeller].extra_memory_mb(),
        runtime=60,
    params:
        labeller=lambda w: study.labellers[w.labeller].for_scores().without("images"),
        revision=1,
        corrections=lambda w: study.labellers[w.labeller].corrections(),
    shell:
        plan.calls(labellers.check_labeller)


rule train_convnet:
    """Train the ConvNet on multi-object Elements."""
    input:
        images=lambda w: stored(f"images/{TRAININGS[w.name].trained_on}.zarr"),
    output:
        stored("backbones/{name}"),
    log:
        result("logs/train_convnet/{name}.log"),
    wildcard_constraints:
        name=one_of(TRAININGS),
    conda:
        VISION_ENV
    threads: 2
    resources:
        mem_mb=8000,
        runtime=480,
        gpu=GPUS,
    params:
        dataset=lambda w: study.datasets[TRAININGS[w.name].trained_on].without("test_share", "concept_map"),
        epochs=lambda w: TRAININGS[w.name].epochs,
        seed=lambda w: TRAININGS[w.name].seed,
        runtime=study.runtime,
        revision=1,
        reuse=True,
    shell:
        plan.calls(backbones.train_convnet)


rule extract:
    """Read a backbone's activations of one dataset."""
    input:
        images=stored("images/{dataset}.zarr"),
        weights=trained_weights,
        space=checked_space,
    output:
        stored("activations/{backbone}.{dataset}.zarr"),
    log:
        result("logs/extract/{backbone}.{dataset}.log"),
    wildcard_constraints:
        backbone=one_of(name for name in study.backbones if name not in READ_TOGETHER),
    conda:
        VISION_ENV
    threads: 8
    resources:
        mem_mb=8000,
        runtime=480,
        gpu=extraction_gpus,
    params:
        backbone=lambda w: study.backbones[w.backbone],
        code=lambda w: study.backbones[w.backbone].code(),
        folder=lambda w: folder_of(w.dataset),
        runtime=study.runtime,
        revision=1,
        corrections=lambda w: study.backbones[w.backbone].corrections(),
    shell:
        plan.calls(backbones.extract)


rule take_layer:
    """Copy one layer's activations from those of a backbone that reads several."""
    input:
        together=lambda w: stored(f"activations/{READ_TOGETHER[w.backbone]}.{w.dataset}.zarr"),
        space=checked_space,
    output:
        stored("activations/{backbone}.{dataset}.zarr"),
    log:
        result("logs/take_layer/{backbone}.{dataset}.log"),
    wildcard_constraints:
        backbone=one_of(READ_TOGETHER),
    conda:
        VISION_ENV
    threads: 1
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        backbone=lambda w: study.backbones[w.backbone],
        layers=lambda w: study.backbones[READ_TOGETHER[w.backbone]].layer,
        revision=1,
    shell:
        plan.calls(backbones.take_layer)


rule hide_regions:
    """Read the backbone's activations of test images, with one area hidden at a time."""
    input:
        images=stored(f"images/{study.task}.zarr"),
        truth=lambda w: truth_of(study.task),
        weights=trained_weights,
        space=checked_space,
    output:
        stored("hidden/{experiment}.zarr"),
    log:
        result("logs/hide_regions/{experiment}.log"),
    wildcard_constraints:
        experiment=named(study.experiments, Locality),
    conda:
        VISION_ENV
    threads: 8
    resources:
        mem_mb=8000,
        runtime=480,
        gpu=hiding_gpus,
    params:
        experiment=lambda w: study.experiments[w.experiment].without("models", "backbone", "rules"),
        scenes=study.datasets[study.task] if isinstance(study.datasets[study.task], Elements) else None,
        backbone=lambda w: study.backbones[backbone_name(w)],
        code=lambda w: study.backbones[backbone_name(w)].code(),
        folder=lambda w: folder_of(study.task),
        runtime=study.runtime,
        revision=2,
        corrections=lambda w: study.backbones[backbone_name(w)].corrections(),
    shell:
        plan.calls(hiding.hide_regions)


rule embed_text:
    """Embed concept names with the backbone's text tower."""
    input:
        space=checked_space,
        concepts=lambda w: ancient(concept_list(study.models[w.model].concepts)),
    output:
        stored("embeddings/{backbone}.{model}.zarr"),
    log:
        result("logs/embed_text/{backbone}.{model}.log"),
    localrule: True
    conda:
        VISION_ENV
    threads: 1
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        backbone=lambda w: study.backbones[w.backbone],
        model=lambda w: study.models[w.model].without("threshold", "concepts"),
        revision=1,
        corrections=lambda w: study.backbones[w.backbone].corrections(),
    shell:
        plan.calls(backbones.embed_text)


rule embed_images:
    """Keep a labeller's image embeddings, which no prompt changes."""
    input:
        images=stored(f"images/{study.task}.zarr"),
    output:
        stored("embeddings/{labeller}.zarr"),
    log:
        result("logs/embed_images/{labeller}.log"),
    conda:
        VISION_ENV
    threads: 8
    resources:
        mem_mb=8000,
        runtime=480,
        gpu=embedding_gpus,
    params:
        labeller=lambda w: study.labellers[w.labeller].for_embeddings(),
        folder=lambda w: folder_of(study.task),
        runtime=study.runtime,
        revision=1,
        corrections=lambda w: study.labellers[w.labeller].corrections(),
    shell:
        plan.calls(labellers.embed_images)


rule label:
    """Score each image for each concept."""
    input:
        images=lambda w: [] if kept_embeddings(w) else stored(f"images/{study.task}.zarr"),
        embeddings=kept_embeddings,
        concepts=lambda w: ancient(concept_list(study.labellers[w.labeller].concepts)),
        weights=stored("scores/{labeller}.weights"),
    output:
        stored("scores/{labeller}.zarr"),
    log:
        result("logs/label/{labeller}.log"),
    wildcard_constraints:
        labeller=named(study.labellers, NetworkSettings),
    conda:
        VISION_ENV
    threads: 8
    resources:
        mem_mb=lambda w: 8000 + study.labellers[w.labeller].extra_memory_mb(),
        runtime=480,
        gpu=labelling_gpus,
    params:
        labeller=lambda w: study.labellers[w.labeller].for_scores(),
        folder=lambda w: folder_of(study.task),
        runtime=labelling_runtime,
        revision=1,
        corrections=lambda w: study.labellers[w.labeller].corrections(),
    shell:
        plan.calls(labellers.label)


# With runtime.shards above 1, these four fill the chunks, and the rules above only seal the store.
use rule extract as extract_shard with:
    output:
        stored("activations/{backbone}.{dataset}.zarr", shard="{shard}"),
    log:
        result("logs/extract_shard/{backbone}.{dataset}.{shard}.log"),


use rule hide_regions as hide_regions_shard with:
    output:
        stored("hidden/{experiment}.zarr", shard="{shard}"),
    log:
        result("logs/hide_regions_shard/{experiment}.{shard}.log"),


use rule embed_images as embed_images_shard with:
    output:
        stored("embeddings/{labeller}.zarr", shard="{shard}"),
    log:
        result("logs/embed_images_shard/{labeller}.{shard}.log"),


use rule label as label_shard with:
    output:
        stored("scores/{labeller}.zarr", shard="{shard}"),
    log:
        result("logs/label_shard/{labeller}.{shard}.log"),
