"""Tables, figures and the report. These read saved results only."""

from pathlib import Path

from cbm_audit.datasets.elements import Elements
from cbm_audit.report import study_page, study_terms, style
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.study.config.study import Study
from cbm_audit.study.experiments import tables as joining
from cbm_audit.study.experiments.experiment import Saved
from cbm_audit.study.experiments.kinds import EXPERIMENT_KINDS, AnyExperiment
from cbm_audit.study.labellers.kinds import AnyLabeller
from cbm_audit.study.placing import NOTE, SAMPLED
from cbm_audit.study.stages.arguments import Folder
from cbm_audit.training.flips import Flips
from cbm_audit.vision.backbones.kinds import AnyBackbone


def collect_tables(
    experiments: dict[str, AnyExperiment],
    beside_paper: bool,
    measured: dict[str, Folder],
    trainings: dict[str, Path],
    out_folder: Path,
) -> None:
    for name, table in joining.joined_tables(experiments, measured, trainings, beside_paper).items():
        write_csv(table, out_folder / f"{name}.csv")


def draw_figures(
    experiment: AnyExperiment, ending: str, caption: str, saved: Path, measured: Folder, out: Path
) -> None:
    """`saved` is the folder of `measured`. As a param, it has every file in it counted, and not only the tables."""
    with style.styled():
        style.save(experiment.draw(ending, Saved(saved)), out.parent, out.stem)


def describe(study: Study) -> dict[str, dict[str, str]]:
    """What each name of the config stands for, so that the page can be read without it."""
    datasets = {
        name: study_terms.ELEMENTS[dataset.domain] if isinstance(dataset, Elements) else f"A dataset ({dataset.kind})."
        for name, dataset in study.datasets.items()
    }
    datasets[study.task] += " It is the task: the dataset that is classified."
    labellers = {
        name: f"A control: the true labels, with {labeller.rate:.0%} flipped at random."
        if isinstance(labeller, Flips)
        else study_terms.labeller(labeller.kind, getattr(labeller, "model", None))
        for name, labeller in study.labellers.items()
    }
    models = {
        name: study_terms.model(model.method, model.dataset, model.labeller) for name, model in study.models.items()
    }
    groups = {"datasets": datasets, "labellers": labellers, "models": models}
    return {group: dict(sorted(entries.items())) for group, entries in groups.items()}


def _logged(files: list[Path], start: str) -> list[str]:
    lines = [line for file in files if file.exists() for line in file.read_text(errors="replace").splitlines()]
    return list(dict.fromkeys(line.removeprefix(NOTE) for line in lines if line.startswith(start)))


def _notes(logs: Path, described: dict[str, dict[str, str]], experiments: dict[str, AnyExperiment]) -> list[str]:
    """What was assumed or left out of the user's tables, and which rows were sampled, as the terminal showed it."""
    files = [logs / "read_truth" / f"{name}.log" for name in described.get("datasets", {})]
    files += [logs / "import_labels" / f"{name}.log" for name in described.get("labellers", {})]
    analyses = [file for name in described.get("models", {}) for file in sorted(logs.glob(f"fit/*.{name}.log"))]
    analyses += [logs / experiment.rule / f"{name}.log" for name, experiment in experiments.items()]
    return _logged(files, NOTE) + _logged(analyses, SAMPLED)


def write_report(
    study: str,
    credit: str,
    seeds: list[int],
    backbones: dict[str, AnyBackbone],
    labellers: dict[str, AnyLabeller],
    experiments: dict[str, AnyExperiment],
    saved: dict[str, Path],
    has_images: bool,
    measured: dict[str, Folder],
    figures: dict[str, list[Path]],
    out: Path,
    tables: list[Path] | None = None,
    described: dict[str, dict[str, str]] | None = None,
) -> None:
    joined = {file.stem: Saved(file.parent).table(file.stem) for file in tables or []}
    sections, audits = [], []
    for name in sorted(experiments, key=lambda name: (EXPERIMENT_KINDS.index(type(experiments[name])), name)):
        experiment, results = experiments[name], Saved(saved[name])
        audits += [saved[name] / subject for subject in experiment.audited()]
        if not experiment.audited():
            shown = {table: joined[table][joined[table]["experiment"] == name] for table in experiment.shown}
            captions = experiment.figures(has_images).items()
            drawn = {caption: figures[f"{name}{ending}"][0] for ending, caption in captions}
            words = experiment.text(results), experiment.findings(results), experiment.warnings(results)
            sections.append(study_page.Section(name, experiment.title, *words, drawn, shown))
    about = {
        "study": study,
        "credit": credit,
        "seeds": seeds,
        "described": described or {},
        "notes": _notes(next(iter(saved.values())).parents[1] / "logs", described or {}, experiments),
        "backbones": {name: backbone.model_dump(mode="json") for name, backbone in backbones.items()},
        "labellers": {name: labeller.model_dump(mode="json") for name, labeller in labellers.items()},
    }
    write_text(out, study_page.render(about, sections, audits, joined))
