"""Plots and animations of expressions, and plots of a branch and of the history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._language import Constant, as_expression, place_among
from .evaluation import Fields
from .scene import Scene

try:
    from matplotlib.animation import FuncAnimation
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("plots need Matplotlib: pip install matplotlib, or the extra 'plot'") from error

from .pictures import as_text, new_axes, picture_of

_POINTS_FOR_GREATEST = 10_000
"""The greatest of so many values is as near to a smooth maximum as a plot can show."""
_MILLISECONDS_PER_FRAME = 80


def plot_expression(scene: Scene, ax: Axes | None, cells: bool, arrows: bool) -> Axes:
    picture = picture_of(scene, arrows)
    if cells and not len(scene.cells):
        names = ", ".join(scene.names)
        raise ValueError(f"cells=True needs a field on cells over {names}; print the solution for its models")
    ax = ax or new_axes(picture.projection)
    picture.set_up(ax)
    picture.draw(ax, 0)
    if cells:
        picture.outline_cells(ax)
    _set_title(ax, scene.fixed)
    return ax


def animation(scene: Scene, ax: Axes | None, arrows: bool) -> FuncAnimation:
    series = scene.series
    if not series:
        raise ValueError("an animation needs a time; give any coordinate its values, as in z=np.linspace(0, 1, 30)")
    picture = picture_of(scene, arrows)
    axes = ax or new_axes(picture.projection)
    picture.set_up(axes)
    shown: set[Artist] = set()

    def show(frame: int) -> list[Artist]:
        while shown:
            shown.pop().remove()
        before = set(axes.get_children())
        picture.draw(axes, frame)
        shown.update(set(axes.get_children()) - before)
        _set_title(axes, scene.fixed | {series.name: series.times[frame]})
        return list(shown)

    show(0)
    axes.autoscale_view()
    axes.set_autoscale_on(False)
    figure: Any = axes.figure.figure
    return FuncAnimation(figure, show, len(series.times), interval=_MILLISECONDS_PER_FRAME)


def plot_branch(
    solutions: Sequence[Fields],
    constant: Constant,
    folds: Sequence[int],
    expression: Any,
    ax: Axes | None,
    fixed: Mapping[str, float],
) -> Axes:
    place = place_among(solutions[0].constants, constant)
    values = np.array([list(fields.constants.values())[place] for fields in solutions])
    scenes = [Scene(fields, [as_expression(fields.expression(expression))], fixed) for fields in solutions]
    first = scenes[0]
    points = first.scattered(_POINTS_FOR_GREATEST) if first.names else np.empty((0, 1))
    heights = np.array([scene.values(scene.operands[0], points)[0] for scene in scenes])
    label = first.fields.label(first.operands[0])
    if first.names:
        heights, label = np.nanmax(abs(heights), axis=1), f"greatest |{label}|"

    ax = ax or new_axes()
    (line,) = ax.plot(values, heights.ravel(), marker=".", label=label)
    ax.plot(values[list(folds)], heights.ravel()[list(folds)], "o", color=line.get_color(), markerfacecolor="white")
    as_text(ax.set_xlabel(constant.name or "constant"), ax.set_ylabel(label))
    _set_title(ax, first.fixed)
    return ax


def _set_title(ax: Axes, fixed: Mapping[str, float]) -> None:
    as_text(ax.set_title(", ".join(f"{name} = {value:g}" for name, value in fixed.items())))


def plot_history(history: Mapping[str, np.ndarray], ax: Axes | None) -> Axes:
    ax, energy = ax or new_axes(), history["energy"]
    is_positive = bool(energy.min() >= 0)
    shown = energy if is_positive else energy - energy[-1]
    ax.semilogy(history["iteration"], np.where(shown != 0, abs(shown), np.nan))
    ax.set(xlabel="iteration", ylabel="energy" if is_positive else "|energy − final energy|")
    return ax
