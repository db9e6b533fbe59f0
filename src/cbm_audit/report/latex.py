"""An audit's table and methods paragraph as LaTeX. Users' names stay text."""

import re

from cbm_audit.report import methods, wording
from cbm_audit.report.outputs import signed
from cbm_audit.report.terms import cause_label
from cbm_audit.report.wording import Content

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        '"': r"\texttt{\char34}",
    }
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
_ONE_PAGE = 30  # rows
_WRAPPED_FROM = 18  # characters of a name
_MODELS = {"bottleneck": "Concept bottleneck", "no bottleneck": "No bottleneck"}
# Each measure's heading, and whether its interval is given.
_MEASURES = {"auroc": ("AUROC", True), "average_precision": ("AP", False), "agreement": ("Label agreement", True)}


def escaped(text: str) -> str:
    """Two hyphens stay two, where TeX would join them into a dash."""
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def _engine_note(text: str) -> list[str]:
    if max(text) <= "ÿ":
        return []
    return ["% Some names have letters beyond Latin-1. They may need lualatex or xelatex, and a font that has them."]


def _estimate(row: Content, measure: str, has_interval: bool) -> str:
    if row.get(measure) is None:
        return "--"
    if has_interval and row.get(f"{measure}_low") is not None:
        return f"{row[measure]:.2f} ({row[f'{measure}_low']:.2f}--{row[f'{measure}_high']:.2f})"
    return f"{row[measure]:.2f}"


def table_line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \tabularnewline"


def small_table(columns: str, header: str, body: list[str], kind: str = "tabular") -> list[str]:
    start = rf"{{\footnotesize\setlength{{\tabcolsep}}{{3pt}}\noindent\begin{{{kind}}}{{{columns}}}"
    end_of_head = r"\midrule\endhead" if kind == "longtable" else r"\midrule"
    return [start, r"\toprule", header, end_of_head, *body, r"\bottomrule", rf"\end{{{kind}}}\par}}"]


def _with_comments(columns: str, header: str, body: list[str], legend: str) -> str:
    """A table that is too long for a page runs over several."""
    is_long = len(body) > _ONE_PAGE
    lines = small_table(columns, header, body, "longtable" if is_long else "tabular")
    needs = "% Needs the packages booktabs and longtable." if is_long else "% Needs the package booktabs."
    return signed("\n".join([needs, f"% {legend}", *_engine_note("".join(lines)), *lines, ""]))


def classes_table(content: Content) -> str:
    """Each class against the others, for the model and for the backbone without a bottleneck."""
    body, model = [], None
    for row in content["class_performance"]:
        if row["model"] != model:
            model = row["model"]
            heading = _MODELS[model] + ", with a stand-in head" * (
                model == "bottleneck" and content["summary"]["head"] == "fitted here"
            )
            body.append(table_line([rf"\multicolumn{{5}}{{@{{}}l}}{{\emph{{{heading}}}}}"]))
        numbers = [_estimate(row, measure, True) for measure in ("auroc", "sensitivity", "specificity")]
        body.append(table_line([rf"\raggedright {escaped(row['class'])}", f"{row['n']:,}", *numbers]))
    header = table_line(["Class", "$n$", "AUROC", "Sensitivity", "Specificity"])
    legend = "Each class is set against all others. Brackets hold 95% intervals, and a dash is not measured."
    return _with_comments(r"@{}p{0.25\linewidth}rlll@{}", header, body, legend)


def concepts_table(content: Content) -> str:
    """A row for each concept, the most urgent first."""
    rows = wording.most_urgent_first(content)
    has_model = any(row.get("auroc") is not None for row in rows) or not any("agreement" in row for row in rows)
    measures, size = (
        (["auroc", "average_precision"], "n_model_truth") if has_model else (["agreement"], "n_label_truth")
    )
    wraps = any(len(row["concept"]) >= _WRAPPED_FROM for row in rows)
    body = []
    for row in rows:
        # Places to break a name such as has_wing_color::blue.
        name = (
            re.sub(r"(\\_|::|=|/)", r"\1\\allowbreak{}", escaped(row["concept"])) if wraps else escaped(row["concept"])
        )
        numbers = [_estimate(row, measure, _MEASURES[measure][1]) for measure in measures]
        count = f"{row[size]:,.0f}" if row.get(size) else "--"
        cause = rf"\raggedright {cause_label(row.get('cause'))}"
        body.append(table_line([rf"\raggedright {name}" if wraps else name, row["verdict"], count, *numbers, cause]))
    first = r"p{0.22\linewidth}" if wraps else "l"
    columns = rf"@{{}}{first}lr{'l' * len(measures)}p{{0.19\linewidth}}@{{}}"
    header = table_line(["Concept", "Verdict", "$n$", *(_MEASURES[measure][0] for measure in measures), "Cause"])
    legend = "n counts labelled rows, AP is average precision, brackets hold 95% intervals, and a dash is not measured."
    return _with_comments(columns, header, body, legend)


def methods_paragraph(content: Content) -> str:
    """A sentence a line."""
    lines = [escaped(sentence) for sentence in methods.sentences(content)]
    return signed("\n".join([*_engine_note("".join(lines)), *lines, ""]))
