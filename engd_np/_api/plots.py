"""Plots of expressions and of the history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._assembly.points import scattered_rule
from .._backend import HostArray
from .._checks import real_number
from .._language import Constant, Domain, Expression, Field, as_expression, unknowns_in
from .evaluation import Fields
from .statements import place_among

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
except ImportError as error:
    raise ImportError("plots need Matplotlib: pip install matplotlib, or the extra 'plot'") from error

_POINTS_ON_LINE, _POINTS_ON_SIDE = 1001, 301
"""They are about as many as a figure has pixels to show."""
_POINTS_FOR_GREATEST = 10_000
"""The greatest of so many values is as near to a smooth maximum as a plot can show."""
_MOST_ASPECT = 4
"""A longer domain is stretched to fill the figure."""
_OUTLINE: dict[str, Any] = {"color": "black", "linewidth": 0.4, "alpha": 0.6}


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def plot_expression(fields: Fields, expression: Any, ax: Axes | None, fixed: Mapping[str, float], cells: bool) -> Axes:
    expression = as_expression(fields.expression(expression))
    fixed = {name: real_number(value, name) for name, value in fixed.items()}
    shown = [unknown for unknown in unknowns_in([expression]) if isinstance(unknown, Field)]
    domains = [field.domain for field in shown]
    everywhere = [one.domain for one in fields.unknowns if isinstance(one, Field)]
    bounds = _bounds(everywhere) | _bounds(domains)
    if unbounded := sorted(expression._free - set(bounds) - set(fixed)):
        raise ValueError(f"no field gives a range for {unbounded[0]!r}; fix it, or evaluate the solution and plot that")
    names = [name for name in bounds if name in expression._free and name not in fixed]
    if len(names) not in (1, 2):
        raise ValueError(f"a plot needs one or two free coordinates, not {names}; fix others, as in plot(u, t=0.5)")

    lines = [np.linspace(*bounds[name], _POINTS_ON_LINE if len(names) == 1 else _POINTS_ON_SIDE) for name in names]
    grid = dict(zip(names, np.meshgrid(*lines), strict=True))
    values = fields.evaluate(expression, None, grid | fixed, warns=False)
    points = {name: np.broadcast_to(at, values.shape).ravel() for name, at in (grid | fixed).items()}
    for domain in domains:
        if domain._solid and set(domain._names) <= set(points):
            values = np.where(domain._inside(points).reshape(values.shape), values, np.nan)
    outlines = _outlines(fields, shown, names, fixed) if cells else np.empty((0, len(names), 2))

    ax = _axes(ax)
    label = _label_of(expression)
    if len(names) == 1:
        ax.plot(lines[0], values, label=label)
        ax.set(xlabel=names[0], ylabel=label)
        for end in np.unique(outlines):
            ax.axvline(end, **_OUTLINE)
    else:
        ax.figure.colorbar(ax.pcolormesh(*lines, values, rasterized=True), ax=ax, label=label)
        ax.set(xlabel=names[0], ylabel=names[1])
        if cells:
            corners = outlines[:, [0, 1], [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]]
            ax.add_collection(LineCollection(list(corners), **_OUTLINE), autolim=False)
        if "t" not in names and 1 / _MOST_ASPECT <= np.ptp(lines[0]) / np.ptp(lines[1]) <= _MOST_ASPECT:
            ax.set_aspect("equal")
    ax.set_title(_title_of(fixed))
    return ax


def _outlines(fields: Fields, shown: list[Field], names: list[str], fixed: Mapping[str, float]) -> HostArray:
    """Return the cells that the plot meets, as cells × its coordinates × their two ends."""
    found = []
    for field in shown:
        model = fields.models[fields.index(field)].meshed
        if model and set(names) <= set(field._names):
            boxes = model.mesh.boxes
            for axis, name in enumerate(field._names):
                if name in fixed:
                    boxes = boxes[(boxes[:, axis, 0] <= fixed[name]) & (fixed[name] <= boxes[:, axis, 1])]
            found.append(boxes[:, list(map(field._names.index, names))])
    if not found:
        raise ValueError(
            f"cells=True needs a field on cells over {', '.join(names)}; print the solution for its models"
        )
    return np.unique(np.concatenate(found), axis=0)


def _bounds(domains: list[Domain]) -> dict[str, tuple[float, float]]:
    return {name: pair for domain in domains for name, pair in domain._bounds.items() if pair[0] < pair[1]}


def plot_branch(
    solutions: Sequence[Fields],
    constant: Constant,
    folds: Sequence[int],
    expression: Any,
    ax: Axes | None,
    fixed: Mapping[str, float],
) -> Axes:
    fixed = {name: real_number(value, name) for name, value in fixed.items()}
    place = place_among(solutions[0].constants, constant)
    values = np.array([list(fields.constants.values())[place] for fields in solutions])
    shown = as_expression(solutions[0].expression(expression))
    places = _places_for(shown, solutions[0], fixed)
    heights = np.array([fields.evaluate(expression, None, places | fixed, warns=False) for fields in solutions])
    label = _label_of(shown)
    if places:
        heights, label = np.nanmax(abs(heights), axis=1), f"greatest |{label}|"

    ax = _axes(ax)
    (line,) = ax.plot(values, heights, marker=".", label=label)
    ax.plot(values[list(folds)], heights[list(folds)], "o", color=line.get_color(), markerfacecolor="white")
    ax.set(xlabel=constant.name or "constant", ylabel=label, title=_title_of(fixed))
    return ax


def _places_for(expression: Expression, fields: Fields, fixed: Mapping[str, float]) -> dict[str, HostArray]:
    """Return points all over a field's domain, in the coordinates that are not fixed."""
    if not (names := expression._free - set(fixed)):
        return {}
    for field in [*unknowns_in([expression]), *fields.unknowns]:
        if isinstance(field, Field) and names <= set(field._names):
            points = scattered_rule(field.domain, _POINTS_FOR_GREATEST).points
            return {name: points[name] for name in names}
    raise ValueError(f"no field gives a range for {min(names)!r}; fix it, as in plot(u, {min(names)}=0.5)")


def _label_of(expression: Expression) -> str:
    return repr(expression) if not expression._args or hasattr(expression, "_field") else "value"


def _title_of(fixed: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in fixed.items())


def plot_history(history: Mapping[str, np.ndarray], ax: Axes | None) -> Axes:
    ax, energy = _axes(ax), history["energy"]
    is_positive = bool(energy.min() >= 0)
    shown = energy if is_positive else energy - energy[-1]
    ax.semilogy(history["iteration"], np.where(shown != 0, abs(shown), np.nan))
    ax.set(xlabel="iteration", ylabel="energy" if is_positive else "|energy − final energy|")
    return ax
