"""The figures of a suite's results."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ._summary import Ranking

_FLOOR = 1e-16
_TOLERANCES = 10.0 ** -np.arange(1, 15)
_PROFILED = (1e-2, 1e-5, 1e-9)
_COSTS = {"seconds": "time", "passes": "passes through the model"}
_COLOURS = {
    "engd": "black",
    "engd-fixed": "tab:red",
    "engd-paper": "tab:orange",
    "ngd": "tab:pink",
    "gd": "tab:blue",
    "adam": "tab:cyan",
    "bfgs": "tab:green",
    "lbfgs": "tab:olive",
    "ssbroyden": "darkgreen",
    "anagram": "tab:purple",
    "spring": "tab:brown",
    "nystrom": "tab:gray",
    "lm": "navy",
}
_OTHER_COLOURS = "magenta", "goldenrod", "teal", "maroon", "limegreen", "slateblue", "salmon", "deepskyblue"
_LONGEST_LIST = 90
"""Characters that fit in a title."""
_DASHES = "-", "--", "-."


def _colour(method: str) -> str:
    """It depends on the name alone, so a method keeps it from one suite to the next."""
    return _COLOURS.get(method.lower(), _OTHER_COLOURS[zlib.crc32(method.encode()) % len(_OTHER_COLOURS)])


def _style(comparison: Ranking, method: str) -> dict[str, Any]:
    """The adaptive solver is dotted. Ranked methods that happen to share a colour differ in their dashes."""
    if method in comparison.adaptive:
        return {"color": _colour(method), "linestyle": ":"}
    alike = [other for other in comparison.ranked if _colour(other) == _colour(method)]
    return {"color": _colour(method), "linestyle": _DASHES[alike.index(method) % len(_DASHES)]}


def _panels(comparison: Ranking, methods: Sequence[str], title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11, 3.7), layout="constrained")
    handles = [Line2D([], [], **_style(comparison, method)) for method in methods]
    labels = list(map(comparison.label, methods))
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=min(len(methods), 7), frameon=False)
    for text in (figure.suptitle(title, fontweight="bold"), *legend.get_texts()):
        text.set_parse_math(False)  # users' names are text
    panels = figure.subplots(1, 3)
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.tick_params(which="minor", labelbottom=False, labelleft=False)  # they would collide
    return figure, panels


def convergence(comparison: Ranking, problem: str, unit: str) -> Figure:
    """Draw each run's errors against its iterations and its cost in that unit, and the time to each error."""
    row = comparison.table[problem]
    figure, (by_iteration, by_cost, precision) = _panels(comparison, list(row), problem)
    for method, summary in row.items():
        style = _style(comparison, method)
        for run in summary.runs:
            errors = np.maximum(np.array(run["trace"]["error"], dtype=float), _FLOOR)
            alone = {"marker": "." if np.isfinite(errors).sum() == 1 else "", "alpha": 0.7, "linewidth": 1}
            by_iteration.plot(run["trace"]["iteration"], errors, **alone, **style)
            by_cost.plot(np.array(run["trace"][unit], dtype=float), errors, **alone, **style)
        times = [summary.cost_to(level) or np.nan for level in _TOLERANCES]
        precision.plot(_TOLERANCES, times, marker="o", markersize=3, **style)
    by_iteration.set(xlabel="iteration", ylabel="relative L2 error", title="Error against iterations")
    by_cost.set(xlabel=unit, title=f"Error against {_COSTS[unit]}")
    precision.set(xlabel="relative L2 error", ylabel="median seconds", title="Work-precision", xlim=(0.3, 3e-15))
    for panel in (by_iteration, by_cost, precision):
        if any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in panel.lines):
            panel.set(xscale="log", yscale="log")
            panel.set(xlim=_widened(*panel.get_xlim()), ylim=_widened(*panel.get_ylim()))
    return figure


def _widened(start: float, end: float) -> tuple[float, float]:
    """To whole decades where it has under one, so that it has labelled ticks."""
    is_narrow = start < end < 10 * start
    return (10 ** np.floor(np.log10(start)), 10 ** np.floor(np.log10(end) + 1)) if is_narrow else (start, end)


def _listed(problems: list[str]) -> str:
    names = ", ".join(problems)
    return names if len(names) <= _LONGEST_LIST else f"{len(problems)} problems"


def _profiles(comparison: Ranking, costs_to: Callable[[float], np.ndarray], title: str, label: str) -> Figure:
    """For each ranked method, the share of problems whose cost is at most each abscissa."""
    figure, panels = _panels(comparison, comparison.ranked, f"{title}: {_listed(list(comparison.table))}")
    costs = np.array(list(map(costs_to, _PROFILED)))
    steps = np.unique([1.0, *costs[np.isfinite(costs) & (costs > 0)]])
    steps = np.array([steps[0] / 1.1, *steps, 2 * steps[-1]])
    for panel, tolerance, cost in zip(panels, _PROFILED, costs, strict=True):
        for method, shares in zip(comparison.ranked, (cost[..., None] <= steps).mean(axis=0), strict=True):
            panel.step(steps, shares, where="post", **_style(comparison, method))
        panel.set(xscale="log", ylim=(-0.03, 1.03), xlabel=label, title=f"To an error of {tolerance:g}")
        panel.set(xlim=_widened(*panel.get_xlim()))
    panels[0].set(ylabel="share of problems")
    return figure


def performance_profiles(comparison: Ranking) -> Figure:
    return _profiles(
        comparison, comparison.performance_ratios, "Performance profiles", "time over the fastest method's"
    )


def data_profiles(comparison: Ranking) -> Figure:
    return _profiles(comparison, comparison.budgets, "Data profiles", "passes through the model, over P + 1")
