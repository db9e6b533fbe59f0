# What the rules share. Each calls one function of cbm_audit.study.stages, with its inputs and params as keywords.
# Those with a `revision` are expensive to redo, and it must be raised when the same settings would give another result.
# `corrections` raise it for one kind of network. The others run again whenever the code changes.
import re
from pathlib import Path

from cbm_audit.datasets.arrays import Arrays
from cbm_audit.datasets.cifar import Cifar
from cbm_audit.datasets.concept_lists import TASK_CONCEPTS
from cbm_audit.datasets.dataset import ImageFiles
from cbm_audit.datasets.elements import Elements
from cbm_audit.study.config.study import ARRAYS
from cbm_audit.study.experiments.experiment import Needs
from cbm_audit.study.experiments.kinds import EXPERIMENT_KINDS
from cbm_audit.study.experiments.locality import Locality
from cbm_audit.study.experiments.tables import table_names
from cbm_audit.study.labellers.file import FileLabeller
from cbm_audit.study.plan import ByName
from cbm_audit.study.records import Manifest, marker_of
from cbm_audit.study.stages import backbones, checking, fitting, hiding, images, labellers, measuring, publishing, truth
from cbm_audit.study.stages.arguments import PixelFiles
from cbm_audit.training.flips import Flips
from cbm_audit.training.pcbm_text import TextPcbm
from cbm_audit.vision.backbones.convnet import ConvNet
from cbm_audit.vision.labellers.labeller import NetworkSettings

ANALYSIS_ENV = "../../envs/analysis.yaml"
VISION_ENV = "../../envs/vision.yaml"
GPUS = int(study.runtime.device in ("auto", "cuda"))
# Analysis jobs are many and short, so two share the cores.
ANALYSIS_THREADS = max(1, min(8, (plan.workflow.cores or 8) // 2))


def result(path):
    """A file of the study. As an output it is marked `update`, so that the last good one stays until it is replaced."""
    return f"results/{study.study}/{path}"


def stored(path, shard=None):
    """An expensive result. Snakemake deletes outputs before a rerun, so it is told only of a marker beside this one."""
    return marker_of(result(path), shard or "record")


def one_of(names):
    """A wildcard's pattern."""
    return "|".join(map(re.escape, names)) or "(?!)"


def named(entries, kind):
    return one_of(name for name, entry in entries.items() if isinstance(entry, kind))


wildcard_constraints:
    dataset=one_of(study.datasets),
    backbone=one_of(study.backbones or [ARRAYS]),
    labeller=one_of(study.labellers),
    model=one_of(study.models),
    shard=r"\d+of\d+",


# Where a dataset's files are.

DOWNLOADS = {f"dataset.{name}": data.download() for name, data in study.datasets.items() if data.download()}
DOWNLOADS |= {f"concepts.{name}": (source.url, None) for name, source in study.concepts.items() if source.url}


def is_archive(dataset):
    location = study.datasets[dataset].location()
    return f"dataset.{dataset}" in DOWNLOADS or (location is not None and location.is_file())


def archive_of(wildcards):
    return stored(f"downloads/{wildcards.dataset}") if is_archive(wildcards.dataset) else []


def download_of(name):
    return stored(f"downloads/{name}.download") if name in DOWNLOADS else []


def folder_of(dataset):
    return result(f"downloads/{dataset}") if is_archive(dataset) else study.datasets[dataset].location()


def pixel_files(wildcards):
    data = study.datasets[wildcards.dataset]
    if is_archive(wildcards.dataset):
        return None
    return PixelFiles(folder=data.path, listing=getattr(data, "listing", None), all_files=isinstance(data, Cifar))


def truth_of(dataset):
    return [result(f"truth/{dataset}/concepts.csv"), result(f"truth/{dataset}/rows.csv")] if dataset else []


def concept_list(name):
    return result(f"concepts/{name or TASK_CONCEPTS}.list")


# What networks need.

TRAININGS = {net.training(): net for net in study.backbones.values() if isinstance(net, ConvNet)}
READ_TOGETHER = study.read_together()


def backbone_name(wildcards):
    return wildcards.backbone if hasattr(wildcards, "backbone") else study.backbone_of(wildcards.experiment)


def trained_weights(wildcards):
    net = study.backbones[backbone_name(wildcards)]
    return stored(f"backbones/{net.training()}") if isinstance(net, ConvNet) else []


def checked_space(wildcards):
    return [] if trained_weights(wildcards) else stored(f"backbones/{backbone_name(wildcards)}.space")


def kept_embeddings(wildcards):
    """A backbone's activations, or an earlier labeller's embeddings, serve where they are the same numbers."""
    labeller = study.labellers[wildcards.labeller]
    for name in sorted({scope.backbone for scope in SCOPES.values() if study.task in scope.datasets}):
        if labeller.can_read(study.backbones[name]):
            return stored(f"activations/{name}.{study.task}.zarr")
    first = next((name for name, other in study.labellers.items() if labeller.can_share(other)), wildcards.labeller)
    return stored(f"embeddings/{first}.zarr") if labeller.keeps_embeddings() else []


def sends_images(wildcards, store):
    """Whether this job of the store's rule sends images through a network. With shards, the last job only seals."""
    if study.runtime.shards == 1 or hasattr(wildcards, "shard"):
        return True
    # That job also mends a damaged store, whose manifest `cbm-audit verify` has withdrawn.
    path = Path(result(store))
    return path.exists() and Manifest.of(path) is None


def extraction_gpus(wildcards):
    return GPUS if sends_images(wildcards, f"activations/{wildcards.backbone}.{wildcards.dataset}.zarr") else 0


def hiding_gpus(wildcards):
    return GPUS if sends_images(wildcards, f"hidden/{wildcards.experiment}.zarr") else 0


def embedding_gpus(wildcards):
    return GPUS if sends_images(wildcards, f"embeddings/{wildcards.labeller}.zarr") else 0


def labelling_gpus(wildcards):
    if kept_embeddings(wildcards):
        return 0
    return GPUS if sends_images(wildcards, f"scores/{wildcards.labeller}.zarr") else 0


def labelling_runtime(wildcards):
    """Kept embeddings are scored without asking for a GPU, so that job must not insist on one."""
    if kept_embeddings(wildcards) and study.runtime.device == "cuda":
        return study.runtime.model_copy(update={"device": "auto"})
    return study.runtime


# What fits and experiments read. A scope is the part of the config that one of them depends on.

NEEDS = {name: study.needs(name) for name in study.experiments}
SCOPES = {name: study.scope_of(name) for name in study.experiments}
EXPERIMENTS = {name: study.experiment(name) for name in study.experiments}


def fit_scope(wildcards):
    return study.scope(wildcards.backbone, Needs(datasets=[study.task], models=[wildcards.model]))


def activations_in(scope):
    return ByName({name: stored(f"activations/{scope.backbone}.{name}.zarr") for name in scope.datasets})


def truth_in(*datasets):
    return ByName({name: truth_of(name) for name in datasets})


def scores_in(scope):
    names = [name for name, labelling in scope.labellers.items() if not isinstance(labelling, Flips)]
    return ByName({name: stored(f"scores/{name}.zarr") for name in names})


def model_files(name):
    files = ["fits.csv", "dropped.csv", *(f"seed{seed}.safetensors" for seed in study.seeds)]
    return [result(f"models/{name}/{file}") for file in files]


def models_in(scope):
    return ByName({name: model_files(f"{scope.backbone}.{name}") for name in scope.models})


def text_of(wildcards):
    from_text = isinstance(study.models[wildcards.model], TextPcbm)
    return stored(f"embeddings/{wildcards.backbone}.{wildcards.model}.zarr") if from_text else []


def pictured(wildcards):
    return NEEDS[wildcards.experiment].images if study.has_images else []


def hidden_of(wildcards):
    return stored(f"hidden/{wildcards.experiment}.zarr") if NEEDS[wildcards.experiment].hidden else []


def reference_of(wildcards):
    backbone = SCOPES[wildcards.experiment].backbone
    return result(f"references/{backbone}.safetensors") if NEEDS[wildcards.experiment].reference else []


# All that the experiments use between them.

WHOLE = study.scope(
    "",
    Needs(
        datasets=[study.task, *(name for needs in NEEDS.values() for name in (*needs.datasets, *needs.images))],
        models=sorted({name for needs in NEEDS.values() for name in needs.models}),
        labellers=[name for needs in NEEDS.values() for name in needs.labellers],
    ),
)
SCORING = {name: study.labellers[name] for name in WHOLE.labellers if not isinstance(study.labellers[name], Flips)}
CONCEPT_LISTS = {each.concepts or TASK_CONCEPTS for each in SCORING.values() if isinstance(each, NetworkSettings)}
USED_BACKBONES = [study.backbones.get(scope.backbone) for scope in SCOPES.values() if scope.datasets]
USED_TRAININGS = sorted({net.training() for net in USED_BACKBONES if isinstance(net, ConvNet)})


# What is published.

BESIDE_PAPER = isinstance(study.datasets[study.task], Elements) and study.datasets[study.task].domain == "task"
TABLES = table_names(EXPERIMENTS, bool(USED_TRAININGS), BESIDE_PAPER)
FIGURES = {
    f"{name}{ending}": {"experiment": name, "ending": ending, "caption": caption}
    for name, experiment in EXPERIMENTS.items()
    for ending, caption in experiment.figures(study.has_images).items()
}


def files_of(kind, name):
    """Those that every experiment of the kind writes."""
    files = [*(f"{table}.csv" for table in kind.tables), *kind.other_files]
    return [result(f"experiments/{name}/{file}") for file in files]


def measured(wildcards):
    return ByName({name: files_of(experiment, name) for name, experiment in EXPERIMENTS.items()})


def figure_files(name):
    return [result(f"figures/{name}.png"), result(f"figures/{name}.pdf")]
