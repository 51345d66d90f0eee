"""One self-contained HTML page of a suite's results."""

import base64
import io
from importlib.resources import files
from typing import Any

import numpy as np

from ._summary import Summary, summarise

try:
    import jinja2
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ImportError("the report needs Matplotlib and Jinja2: install the extra 'bench'") from error

_FLOOR = 1e-16
_TOLERANCES = 10.0 ** -np.arange(1, 15)
_PROFILED = (1e-2, 1e-5, 1e-9)


def _panels(methods: list[str]) -> tuple[Figure, Any, dict[str, dict[str, str]]]:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    styles = {
        method: {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
        for index, method in enumerate(methods)
    }
    handles = [Line2D([], [], **style) for style in styles.values()]  # type: ignore[arg-type]
    figure.legend(handles, methods, loc="outside upper center", ncols=min(len(methods), 6), frameon=False)
    panels = figure.subplots(1, 3)
    for panel in panels:
        panel.grid(alpha=0.25)
    return figure, panels, styles


def _embedded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _convergence(by_method: dict[str, Summary], methods: list[str]) -> str:
    figure, (by_iteration, by_time, precision), styles = _panels(methods)
    for method, summary in by_method.items():
        for run in summary.runs:
            errors = np.maximum(np.array(run["trace"]["error"], dtype=float), _FLOOR)
            by_iteration.plot(run["trace"]["iteration"], errors, alpha=0.7, linewidth=1, **styles[method])
            by_time.plot(run["trace"]["seconds"], errors, alpha=0.7, linewidth=1, **styles[method])
        precision.plot(
            _TOLERANCES,
            [summary.seconds_to(level) for level in _TOLERANCES],
            marker="o",
            markersize=4,
            **styles[method],
        )
    by_iteration.set(xlabel="iteration", ylabel="relative error", title="Error against iterations")
    by_time.set(xlabel="seconds", title="Error against time")
    precision.set(xlabel="relative error", ylabel="median seconds", title="Work-precision", xlim=(0.3, 3e-15))
    for panel in (by_iteration, by_time, precision):
        if any(np.isfinite(line.get_ydata()).any() for line in panel.lines):
            panel.set(xscale="log", yscale="log")
    return _embedded(figure)


def _profiles(table: dict[str, dict[str, Summary]], methods: list[str]) -> str:
    figure, panels, styles = _panels(methods)
    factors = np.geomspace(1, 1000, 200)
    for panel, tolerance in zip(panels, _PROFILED, strict=True):
        times = np.array(
            [[row[name].seconds_to(tolerance) if name in row else np.inf for name in methods] for row in table.values()]
        )
        within = np.isfinite(times)[..., None] & (times[..., None] <= times.min(axis=1)[:, None, None] * factors)
        for method, shares in zip(methods, within.mean(axis=0), strict=True):
            panel.step(factors, shares, where="post", **styles[method])
        panel.set(
            xscale="log",
            ylim=(-0.03, 1.03),
            xlabel="time over the fastest method's",
            title=f"To an error of {tolerance:g}",
        )
    panels[0].set(ylabel="share of problems")
    return _embedded(figure)


def render(results: dict[str, Any]) -> str:
    table = summarise(results["runs"])
    methods = list(dict.fromkeys(run["method"] for run in results["runs"]))
    template = jinja2.Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"), autoescape=True)
    # Users' names are text, and only the axes' own numbers are mathematics.
    plain = [method.replace("$", r"\$") for method in methods]
    renamed = {
        problem: {plain[methods.index(name)]: cell for name, cell in row.items()} for problem, row in table.items()
    }
    with matplotlib.rc_context({"font.size": 9}):
        figures = {problem: _convergence(row, plain) for problem, row in renamed.items()}
        profiles = _profiles(renamed, plain)
    failures = [run for run in results["runs"] if run["status"] in ("failed", "diverged")]
    return str(
        template.render(results, table=table, methods=methods, figures=figures, profiles=profiles, failures=failures)
    )
