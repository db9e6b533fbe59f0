"""For each Snakemake rule: the stage that it runs and where its output goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    module: str  # in pipeline/stages; the function has the rule's name
    output: str  # within the study's folder
    revision: int = 1  # raise it when the same settings would give another output
    keep: bool = False  # costly, and not a store: skip the stage if its output is there and sound


RULES = {
    "download": Rule("images", "downloads/{name}.download", keep=True),
    "unpack": Rule("images", "downloads/{name}", keep=True),
    "render_elements": Rule("images", "images/{name}.zarr"),
    "import_cifar": Rule("images", "images/{name}.zarr"),
    "index_images": Rule("images", "images/{name}.zarr"),
    "read_truth": Rule("truth", "truth/{name}"),
    "list_concepts": Rule("truth", "concepts/{name}.list"),
    "import_labels": Rule("truth", "scores/{name}.zarr"),
    "train_convnet": Rule("backbones", "backbones/{name}", keep=True),
    "check_backbone": Rule("backbones", "backbones/{name}.space"),
    "extract": Rule("backbones", "activations/{name}.zarr"),
    "extract_shard": Rule("backbones", "activations/.work/{name}.done"),
    "embed_text": Rule("backbones", "embeddings/{name}.zarr"),
    "check_labeller": Rule("labellers", "scores/{name}.weights"),
    "embed_images": Rule("labellers", "embeddings/{name}.zarr"),
    "embed_images_shard": Rule("labellers", "embeddings/.work/{name}.done"),
    "label": Rule("labellers", "scores/{name}.zarr"),
    "label_shard": Rule("labellers", "scores/.work/{name}.done"),
    "fit_reference": Rule("fitting", "references/{name}.safetensors"),
    "fit": Rule("fitting", "models/{name}"),
    "measure_faithfulness": Rule("measuring", "experiments/{name}"),
    "measure_shift": Rule("measuring", "experiments/{name}"),
    "measure_random_baseline": Rule("measuring", "experiments/{name}"),
    "measure_surrogate_errors": Rule("measuring", "experiments/{name}"),
    "measure_leakage": Rule("measuring", "experiments/{name}"),
    "audit": Rule("auditing", "experiments/{name}"),
    "repair": Rule("auditing", "experiments/{name}"),
    "label_sheet": Rule("auditing", "experiments/{name}"),
    "collect_tables": Rule("publishing", "tables"),
    "draw_figures": Rule("publishing", "figures"),
    "write_report": Rule("publishing", "report.html"),
}
