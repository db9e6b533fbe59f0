"""Running an experiment of any kind."""

from pathlib import Path

from cbm_audit.core.parallel import workers
from cbm_audit.datasets.stored_images import open_images
from cbm_audit.models.concept_model import load_saved
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.study.experiments.kinds import AnyExperiment
from cbm_audit.study.experiments.study_data import Scope, StudyData
from cbm_audit.study.placing import SAMPLED
from cbm_audit.study.stages.arguments import Folder, Runtime
from cbm_audit.training.head_settings import HeadSettings
from cbm_audit.training.sources import StudyInputs


def measure(
    experiment: AnyExperiment,
    scope: Scope,
    head: HeadSettings | None,
    folders: dict[str, Path | None],
    runtime: Runtime,
    activations: dict[str, Path],
    truth: dict[str, Folder],
    scores: dict[str, Path],
    models: dict[str, Folder],
    images: dict[str, Path],
    concepts: dict[str, Path],
    out_folder: Path,
    threads: int,
    reference: Path | None = None,
    hidden: Path | None = None,
) -> None:
    sizes = [len(load_saved(folder / f"seed{scope.seeds[0]}.safetensors").concept_names) for folder in models.values()]
    sources = StudyInputs(scope.task, scope.labellers, truth, activations, scores, model_concepts=max(sizes, default=0))
    pictures = {name: open_images(store, folders[name]) for name, store in images.items()}
    data = StudyData(scope, sources, models, pictures, concepts, reference, head or HeadSettings(), hidden)
    with workers(threads, runtime.scheduler):
        tables = experiment.run(data, out_folder)
    for note in sources.size_notes:
        print(f"{SAMPLED}{note}")
    if "dropped_concepts" in experiment.tables:
        tables["dropped_concepts"] = data.dropped_concepts()
    for name, table in tables.items():
        write_csv(table, out_folder / f"{name}.csv")
