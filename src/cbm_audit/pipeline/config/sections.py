"""What a study can be made of. A changed default needs a raised revision in pipeline/rules.py."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cbm_audit.core.settings import (
    Count,
    Distinct,
    LocalPath,
    ModelName,
    Name,
    Names,
    Positive,
    Section,
    Seed,
    Share,
    Template,
    Threshold,
    Url,
)

Precision = Literal["float32", "bfloat16", "float16"]
Negatives = Literal["auxiliary", "target"]


class BaseDataset(Section):
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.3
    concept_map: dict[str, str | list[str]] = Field(default_factory=dict)


class Elements(BaseDataset):
    kind: Literal["elements"]
    domain: Literal["backbone", "task", "near_all", "near_some", "ood"]
    images: Annotated[int, Field(ge=20, strict=True)]
    size: Annotated[int, Field(ge=32, le=1024, strict=True)] = 256
    seed: Seed = 0


class Folder(BaseDataset):
    kind: Literal["folder"]
    path: LocalPath
    labels: LocalPath | None = None
    groups: str | None = None

    @model_validator(mode="after")
    def _has_a_table_for_groups(self) -> Self:
        if self.groups is not None and self.labels is None:
            raise ValueError("`groups` names a column of the label table, so give `labels` too")
        return self


class Cifar(BaseDataset):
    kind: Literal["cifar10", "cifar100"]
    path: LocalPath | None = None
    url: Url | None = None


class Cub(BaseDataset):
    kind: Literal["cub"]
    path: LocalPath
    attributes: Literal["all", "koh"] = "all"
    not_visible: Literal["unknown", "absent"] = "unknown"


class Broden(BaseDataset):
    kind: Literal["broden"]
    path: LocalPath
    min_area: Share = 0.0
    min_images: Count = 1


class ConceptFolders(BaseDataset):
    kind: Literal["concept_folders"]
    path: LocalPath


Dataset = Annotated[Elements | Folder | Cifar | Cub | Broden | ConceptFolders, Field(discriminator="kind")]


class ConceptSource(Section):
    path: LocalPath | None = None
    url: Url | None = None
    names: Annotated[list[str], Field(min_length=1), Distinct] | None = None
    dataset: Name | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(value is not None for value in dict(self).values()) != 1:
            raise ValueError("give exactly one of path, url, names and dataset")
        return self


class BaseBackbone(Section):
    layer: str = "output"
    pooling: Literal["mean", "max", "cls", "flatten"] = "mean"
    precision: Precision = "float32"


class ConvNet(BaseBackbone):
    kind: Literal["convnet"]
    trained_on: Name
    epochs: Count = 4
    seed: Seed = 0
    layer: str = "block3"


class HubBackbone(BaseBackbone):
    kind: Literal["timm", "transformers"]
    model: ModelName


class OpenClipWeights(Section):
    kind: Literal["open_clip"]
    model: ModelName
    pretrained: str | None = None


class Dinov3Weights(Section):
    kind: Literal["dinov3"]
    weights: LocalPath
    backbone_weights: LocalPath
    repository: ModelName = "facebookresearch/dinov3"


class OpenClipBackbone(OpenClipWeights, BaseBackbone):
    pass


class Dinov3Backbone(Dinov3Weights, BaseBackbone):
    pass


class CustomBackbone(BaseBackbone):
    kind: Literal["custom"]
    factory: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    weights: LocalPath | None = None


Backbone = Annotated[
    ConvNet | HubBackbone | OpenClipBackbone | Dinov3Backbone | CustomBackbone, Field(discriminator="kind")
]


class Prompting(Section):
    concepts: Name | None = None
    template: Template = "{concept}"
    prompts: dict[str, str] = Field(default_factory=dict)


class ModelLabeller(Prompting):
    images: Count | None = None
    precision: Precision = "float32"


class EmbeddingLabeller(ModelLabeller):
    similarity: Literal["cosine", "cos_cubed"] = "cosine"
    threshold: Threshold = "median"


class OpenClipLabeller(OpenClipWeights, EmbeddingLabeller):
    pass


class Dinov3Labeller(Dinov3Weights, EmbeddingLabeller):
    pass


class OwlViT(ModelLabeller):
    kind: Literal["owlvit"]
    model: ModelName = "google/owlvit-base-patch32"
    keep_embeddings: bool = False
    threshold: Threshold = 0.1


class GroundingDino(ModelLabeller):
    kind: Literal["grounding_dino"]
    model: ModelName = "IDEA-Research/grounding-dino-base"
    concepts_per_prompt: Count | None = None
    threshold: Threshold = 0.15


class Questions(ModelLabeller):
    kind: Literal["vqa"]
    model: ModelName = "HuggingFaceTB/SmolVLM-256M-Instruct"
    template: Template = "Is the concept '{concept}' present in this image? Answer Yes or No."
    threshold: Threshold = 0.5


class FileLabeller(Section):
    kind: Literal["file"]
    path: LocalPath
    threshold: Threshold = 0.5


class Flips(Section):
    kind: Literal["flips"]
    rate: Share


NetworkLabeller = OpenClipLabeller | Dinov3Labeller | OwlViT | GroundingDino | Questions
Labeller = Annotated[NetworkLabeller | FileLabeller | Flips, Field(discriminator="kind")]


class Pcbm(Section):
    method: Literal["pcbm"]
    source: Name
    examples: Count = 100
    c: Positive = 0.1
    negatives: Negatives = "auxiliary"


class TextPcbm(Prompting):
    method: Literal["pcbm_text"]
    threshold: Threshold = "median"


class Lfcbm(Section):
    method: Literal["lfcbm"]
    source: Name
    min_top_score: float | None = None
    min_similarity: Annotated[float, Field(ge=-1, le=1)] | None = None


class Vlgcbm(Section):
    method: Literal["vlgcbm"]
    source: Name
    soft_labels: bool = False
    positive_weight: Positive = 1.0
    l2: Positive = 1e-3


Model = Annotated[Pcbm | TextPcbm | Lfcbm | Vlgcbm, Field(discriminator="method")]


class Head(Section):
    lam: Positive = 7e-4
    l1_ratio: Share = 0.99
    nec: Positive | None = None


class BaseExperiment(Section):
    backbone: Name | None = None


class OnModels(BaseExperiment):
    models: Names | None = None  # None: all of them


class Faithfulness(OnModels):
    kind: Literal["faithfulness"]


class Leakage(OnModels):
    kind: Literal["leakage"]


class RandomBaseline(OnModels):
    kind: Literal["random_baseline"]
    sizes: Annotated[list[Count], Field(min_length=1), Distinct]


class Audit(OnModels):
    kind: Literal["audit"]
    labellers: Names = Field(default_factory=list)
    rules: dict[str, float] = Field(default_factory=dict)
    measures: Annotated[list[Literal["ois", "ctl", "icl", "nec"]], Distinct] = Field(default_factory=list)
    examples: Annotated[int, Field(ge=0, le=20)] = 4


class Repair(OnModels):
    kind: Literal["repair"]
    budget: Count | None = None


class Shift(BaseExperiment):
    kind: Literal["shift"]
    domains: Annotated[Names, Field(min_length=2)]
    examples: Annotated[int, Field(ge=5, strict=True)] = 100
    c: Positive = 0.1
    negatives: Negatives = "target"
    target_sample: Literal["natural", "balanced"] = "natural"


class SurrogateErrors(BaseExperiment):
    kind: Literal["surrogate_errors"]
    labellers: Annotated[Names, Field(min_length=1)]
    images: Count | None = None


class LabelSheet(Section):
    kind: Literal["label_sheet"]
    budget: Count
    concepts: Name | None = None


Experiment = Annotated[
    Faithfulness | Leakage | RandomBaseline | Audit | Repair | Shift | SurrogateErrors | LabelSheet,
    Field(discriminator="kind"),
]


class Runtime(Section):
    """How the work is done. Changing these recomputes nothing."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    batch_size: Count = 16
    shards: Count = 1
    chunk_rows: Count | None = None
    scheduler: str | None = None
