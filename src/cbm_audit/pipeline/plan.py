"""From a config to its jobs. Each job gets only the settings that its result depends on."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from cbm_audit.core.settings import Section
from cbm_audit.io.images import is_image
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.config.study import Study
from cbm_audit.pipeline.graph import Graph, Node

_CIFAR = {
    "cifar10": ("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
    "cifar100": ("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
}
_LONG_RULES = ("train_convnet", "extract", "embed_images", "label")
Spec = TypeVar("Spec", bound=Section)
Inputs = dict[str, Node]


def _without(spec: Spec, *names: str) -> Spec:
    """The section with those keys at their defaults, so that changing them doesn't change a job's key."""
    fields = type(spec).model_fields
    defaults = {name: fields[name].get_default(call_default_factory=True) for name in names if name in fields}
    return spec.model_copy(update=defaults)


class Planner:
    def __init__(self, study: Study, root: Path) -> None:
        self.study, self.graph = study, Graph(root)
        self.add = self.graph.add
        self.runtime: dict[str, Any] = {"runtime": study.runtime}
        self.fitting = {"seeds": study.seeds, "head": study.head}

    def _source(self, name: str) -> tuple[Inputs, dict[str, Any]]:
        """Where a dataset's files are: the job that unpacks them, or else their folder."""
        spec = self.study.datasets[name]
        if isinstance(spec, s.Elements):
            return {}, {}
        if spec.path is None:
            assert isinstance(spec, s.Cifar)
            url, md5 = (spec.url, None) if spec.url else _CIFAR[spec.kind]
            archive = self.add("download", f"dataset.{name}", {"url": url, "md5": md5})
            return {"archive": self.add("unpack", name, {}, {"download": archive})}, {}
        if spec.path.is_file():
            return {"archive": self.add("unpack", name, {"path": spec.path})}, {}
        return {}, {"folder": spec.path}

    def images(self, name: str) -> Node:
        spec = self.study.datasets[name]
        if isinstance(spec, s.Elements):
            return self.add("render_elements", name, {"dataset": _without(spec, "test_share", "concept_map")})
        rule = "import_cifar" if isinstance(spec, s.Cifar) else "index_images"
        if known := self.graph.nodes.get((rule, name)):
            return known
        inputs, place = self._source(name)
        lists = {"cub": "images.txt", "broden": "index.csv"}

        def holds_pixels(file: str) -> bool:
            return rule == "import_cifar" or is_image(file) or Path(file).name == lists.get(spec.kind)

        files = self.graph.contents.digest(place["folder"], holds_pixels) if place else None
        return self.add(rule, name, {"kind": spec.kind, "files": files}, inputs, place)

    def _pixels(self, name: str) -> tuple[Inputs, dict[str, Any]]:
        """The inputs and context of a job that opens a dataset's images."""
        inputs, place = self._source(name)
        folder = inputs["archive"].job.output if inputs else place.get("folder")
        return {"images": self.images(name)}, {**self.runtime, "folder": folder}

    def truth(self, name: str) -> Node:
        if known := self.graph.nodes.get(("read_truth", name)):
            return known
        spec, (inputs, _) = self.study.datasets[name], self._source(name)
        settings: dict[str, Any] = {"dataset": spec}
        if isinstance(spec, s.Cub) and (beside := spec.path.absolute().parent / "attributes.txt").is_file():
            settings["attribute_names"] = beside
        return self.add("read_truth", name, settings, {**inputs, "images": self.images(name)})

    def concepts(self, name: str | None) -> Node:
        source = self.study.concepts[name] if name else s.ConceptSource(dataset=self.study.task)
        inputs = {"truth": self.truth(source.dataset)} if source.dataset else {}
        if source.url:
            inputs["download"] = self.add("download", f"concepts.{name}", {"url": source.url, "md5": None})
        return self.add("list_concepts", name or "task.truth", {"source": source}, inputs)

    def backbone(self, name: str) -> tuple[dict[str, Any], Inputs]:
        spec = self.study.backbones[name]
        settings: dict[str, Any] = {"backbone": spec}
        inputs = {}
        if isinstance(spec, s.ConvNet):
            data = _without(self.study.datasets[spec.trained_on], "test_share", "concept_map")
            training = {"dataset": data, "epochs": spec.epochs, "seed": spec.seed}
            label = f"convnet-{spec.trained_on}-epochs{spec.epochs}-seed{spec.seed}"
            images = {"images": self.images(spec.trained_on)}
            inputs["weights"] = self.add("train_convnet", label, training, images, self.runtime)
            return settings, inputs
        if isinstance(spec, s.CustomBackbone):
            code = Path(spec.factory.partition(":")[0].replace(".", "/") + ".py")
            settings["code"] = code if code.is_file() else None
        return settings, {"space": self.add("check_backbone", name, settings)}

    def activations(self, backbone: str, dataset: str) -> Node:
        (settings, network), (images, context) = self.backbone(backbone), self._pixels(dataset)
        return self.add("extract", f"{backbone}.{dataset}", settings, network | images, context)

    def scores(self, name: str) -> Inputs:
        spec = self.study.labellers[name]
        if isinstance(spec, s.Flips):  # drawn where they are used, since they differ by seed
            return {}
        images, context = self._pixels(self.study.task)
        if isinstance(spec, s.FileLabeller):
            inputs = {**images, "truth": self.truth(self.study.task)}
            return {f"scores.{name}": self.add("import_labels", name, {"path": spec.path}, inputs)}
        scoring = _without(spec, "threshold", "keep_embeddings", "concepts")
        concepts = {"concepts": self.concepts(spec.concepts)}
        check = self.add("check_labeller", name, {"labeller": _without(scoring, "images")}, concepts)
        if isinstance(spec, s.EmbeddingLabeller) or (isinstance(spec, s.OwlViT) and spec.keep_embeddings):
            seeing = _without(scoring, "template", "prompts", "similarity")
            images = {"embeddings": self.add("embed_images", name, {"labeller": seeing}, images, context)}
        inputs = {**images, **concepts, "weights": check}
        return {f"scores.{name}": self.add("label", name, {"labeller": scoring}, inputs, context)}

    def _labelling(self, names: list[str]) -> tuple[dict[str, Any], Inputs]:
        """How each labeller's scores become labels."""
        specs = {name: self.study.labellers[name] for name in names}
        settings = {
            n: {"rate": v.rate} if isinstance(v, s.Flips) else {"threshold": v.threshold} for n, v in specs.items()
        }
        return {"labellers": settings}, {role: node for name in names for role, node in self.scores(name).items()}

    def _domains(self, backbone: str, names: list[str]) -> Inputs:
        return {
            role: node
            for name in names
            for role, node in (
                (f"activations.{name}", self.activations(backbone, name)),
                (f"truth.{name}", self.truth(name)),
            )
        }

    def _training_data(self, backbone: str, models: list[str], labellers: list[str]) -> tuple[dict[str, Any], Inputs]:
        """The task, and whatever those models were trained on."""
        specs = {name: self.study.models[name] for name in models}
        domains = [spec.source for spec in specs.values() if isinstance(spec, s.Pcbm)]
        sources = [spec.source for spec in specs.values() if isinstance(spec, s.Lfcbm | s.Vlgcbm)]
        settings, scores = self._labelling(labellers + sources)
        settings |= {"task": self.study.task, "backbone": backbone, "seeds": self.study.seeds, "models": specs}
        return settings, self._domains(backbone, [self.study.task, *domains]) | scores

    def model(self, backbone: str, name: str) -> Node:
        spec = self.study.models[name]
        settings, inputs = self._training_data(backbone, [name], [])
        if isinstance(spec, s.TextPcbm):
            network_settings, network = self.backbone(backbone)
            text_settings = {**network_settings, "model": _without(spec, "threshold", "concepts")}
            text_inputs = {**network, "concepts": self.concepts(spec.concepts)}
            inputs["text"] = self.add("embed_text", f"{backbone}.{name}", text_settings, text_inputs)
        return self.add("fit", f"{backbone}.{name}", settings | {"head": self.study.head}, inputs, self.runtime)

    def _concept_source(self, model: str) -> str:
        spec: Any = self.study.models[model]
        if isinstance(spec, s.Pcbm):
            return spec.source
        prompting = spec if isinstance(spec, s.TextPcbm) else self.study.labellers[spec.source]
        return getattr(prompting, "concepts", None) or self.study.task

    def experiment(self, name: str) -> Node:
        spec, task = self.study.experiments[name], self.study.task
        pixels, context = self._pixels(task)
        if isinstance(spec, s.LabelSheet):
            settings: dict[str, Any] = {"experiment": spec, "seed": self.study.seeds[0]}
            return self.add(
                "label_sheet", name, settings, {**pixels, "concepts": self.concepts(spec.concepts)}, context
            )
        backbone = self.study.backbone_of(spec)
        models = self.study.models_of(spec) if isinstance(spec, s.OnModels) else []
        settings, inputs = self._training_data(backbone, models, getattr(spec, "labellers", []))
        settings |= {"experiment": _without(spec, "backbone"), "order": models}
        settings["concept_sources"] = {model: self._concept_source(model) for model in models}
        inputs |= {f"model.{model}": self.model(backbone, model) for model in models}
        if isinstance(spec, s.Shift):
            inputs = self._domains(backbone, spec.domains)
        elif isinstance(spec, s.Faithfulness):
            domain = self._domains(backbone, [task])
            inputs["reference"] = self.add("fit_reference", backbone, {"task": task}, domain, self.runtime)
        elif isinstance(spec, s.RandomBaseline):
            settings["head"] = self.study.head
        elif isinstance(spec, s.Audit):
            inputs |= pixels
        rule = spec.kind if isinstance(spec, s.Audit | s.Repair) else f"measure_{spec.kind}"
        return self.add(rule, name, settings, inputs, context)

    def _publish(self) -> None:
        study = self.study
        experiments = {f"experiment.{name}": self.experiment(name) for name in sorted(study.experiments)}
        trained = {
            f"training.{name}": node for (rule, name), node in self.graph.nodes.items() if rule == "train_convnet"
        }
        task = study.datasets[study.task]
        beside_paper = isinstance(task, s.Elements) and task.domain == "task"
        tables = self.add("collect_tables", "tables", {"beside_paper": beside_paper}, experiments | trained)
        domains = {name for spec in study.experiments.values() if isinstance(spec, s.Shift) for name in spec.domains}
        samples = {f"images.{name}": self.images(name) for name in domains}
        samples |= {f"truth.{name}": self.truth(name) for name in domains}
        folders = {name: self._pixels(name)[1]["folder"] for name in domains}
        figures = self.add("draw_figures", "figures", {}, {"tables": tables, **samples}, {"folders": folders})
        used = {name for rule, name in self.graph.nodes if rule in ("label", "import_labels")}
        about = {
            "study": study.study,
            "credit": study.credit,
            "seeds": study.seeds,
            "backbones": study.backbones,
            "labellers": {name: _without(study.labellers[name], "keep_embeddings") for name in used},
        }
        self.add("write_report", "report", about, {"tables": tables, "figures": figures, **experiments})

    def _order_long_jobs(self) -> None:
        """No long job starts before every model has loaded and every image has been opened. Then split them."""
        nodes = list(self.graph.nodes.values())
        checks = [n for n in nodes if n.job.rule in ("check_backbone", "check_labeller", "index_images", "read_truth")]
        shards = self.study.runtime.shards
        for node in (node for node in nodes if node.job.rule in _LONG_RULES):
            node.after = list(checks)
            if shards == 1 or node.job.rule == "train_convnet" or "embeddings" in node.job.inputs:
                continue
            for shard in range(shards):
                context = {**node.job.context, "shard": [shard, shards], "store": str(node.job.output)}
                name = f"{node.job.name}.{shard + 1}of{shards}"
                part = Node(
                    replace(node.job, rule=f"{node.job.rule}_shard", name=name, context=context), node.inputs, checks
                )
                self.graph.nodes[part.job.rule, name] = part
                node.after.append(part)

    def plan(self) -> Graph:
        self._publish()
        self._order_long_jobs()
        self.graph.contents.save()
        return self.graph


def plan(study: Study) -> Graph:
    return Planner(study, Path("results") / study.study).plan()
