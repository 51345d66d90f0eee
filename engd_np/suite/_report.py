"""One self-contained HTML page of a suite's results, with its tables and figures as files."""

import base64
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from ._markup import as_latex, as_markdown
from ._summary import Ranking
from ._tables import of_problem, overview

try:
    import jinja2
    import matplotlib
    from matplotlib.figure import Figure

    from . import _figures
except ImportError as error:
    raise ImportError("the report needs Matplotlib and Jinja2: install the extra 'bench'") from error

_STYLE: Any = {"font.size": 9, "pdf.fonttype": 42, "text.usetex": False}
"""Journals refuse Matplotlib's usual Type 3 fonts."""
_LONGEST_STEM = 60
_DOTS_PER_INCH = 120


def write(results: dict[str, Any], folder: Path) -> None:
    runs, comparison = results["runs"], Ranking(results["runs"])
    first, details = overview(comparison), {problem: of_problem(comparison, problem) for problem in comparison.table}
    tables = [*first, *(table for page in details.values() for table in page)]
    (folder / "tables.md").write_text("\n\n".join(map(as_markdown, tables)) + "\n", encoding="utf-8")
    pages = [first, *details.values()]
    latex = "\n\\clearpage\n".join("\n".join(map(as_latex, page)) for page in pages)  # LaTeX holds few floats at once
    (folder / "tables.tex").write_text(latex + "\n", encoding="utf-8")

    unit = "passes" if "max_passes" in results["budget"] else "seconds"
    (drawn := folder / "figures").mkdir(exist_ok=True)
    with matplotlib.rc_context(_STYLE):
        figures = {
            problem: _saved(_figures.convergence(comparison, problem, unit), drawn, f"{number:02}-{problem}")
            for number, problem in enumerate(comparison.table, 1)
        }
        kinds = (
            {"performance": _figures.performance_profiles, "data": _figures.data_profiles} if comparison.ranked else {}
        )
        profiles = {kind: _saved(draw(comparison), drawn, f"{kind}-profiles") for kind, draw in kinds.items()}

    template = jinja2.Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        results,
        overview=first,
        details=details,
        figures=figures,
        profiles=profiles,
        failures=[run for run in runs if run["status"] in ("failed", "diverged")],
        settings={comparison.label(run["method"]): run["settings"] for run in runs if run["settings"]},
        versions=sorted({str(run["version"]) for run in runs}),
        jobs=max(run["jobs"] for run in runs),
        has_old_runs=any(run["settings"] is None for run in runs),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _saved(figure: Figure, folder: Path, name: str) -> str:
    """Save it as PDF, PNG and SVG, and return an address that holds the SVG."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[:_LONGEST_STEM].rstrip("-")
    figure.savefig(folder / f"{stem}.pdf")
    figure.set_layout_engine("none")  # it is done, and takes most of the time
    figure.savefig(folder / f"{stem}.png", dpi=_DOTS_PER_INCH)
    figure.savefig(vector := folder / f"{stem}.svg")
    return "data:image/svg+xml;base64," + base64.b64encode(vector.read_bytes()).decode()
