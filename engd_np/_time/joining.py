"""The windows of a march as one model for each field, and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from math import inf
from typing import cast

import numpy as np

from .._backend import HostArray
from .._geometry import Slabs
from .._language import Unknown
from .._models import Approximation, Number, Part
from .evolution import NOWHERE, POINT, Evolution
from .model import Windows
from .states import in_space
from .window import UNDERFLOW, Window, WindowStart


def _slabs(windows: Sequence[Window], place: int | None, time_axis: int) -> Slabs:
    """Return the mesh in space and time of the space at this `place`, or of time alone."""
    times = np.sort([(window.start, window.end) for window in windows])
    if place is None:
        boxes, degrees = np.zeros((len(windows), 0, 2)), np.zeros((len(windows), 0), dtype=np.intp)
    else:
        meshes = [window.meshes[place] for window in windows]
        boxes = np.concatenate([mesh.boxes for mesh in meshes])
        degrees = np.concatenate([mesh.degrees for mesh in meshes])
        times = np.repeat(times, list(map(len, meshes)), axis=0)
    degree_in_time = windows[0].series.shape[1] - 1
    boxes = np.insert(boxes, time_axis, times, axis=1)
    return Slabs(boxes, np.insert(degrees, time_axis, degree_in_time, axis=1), time_axis)


def _factors(evolution: Evolution, count: int) -> HostArray:
    """Return those from Legendre's polynomials along the march to those of rising time with a mean square of 1."""
    degrees = np.arange(count)[:, None]
    return np.asarray(np.sign(evolution.end - evolution.start) ** degrees / np.sqrt(2 * degrees + 1))


def _thetas(evolution: Evolution, windows: Sequence[Window]) -> list[HostArray]:
    """Return each field's coefficients, cell by cell."""
    factors = _factors(evolution, windows[0].series.shape[1])
    if not evolution.dimension:
        series = np.concatenate([factors * window.series for window in windows], axis=1)
        return list(np.moveaxis(series, -1, 0))
    by_field: list[list[HostArray]] = [[] for _ in evolution.fields]
    for window in windows:
        parts = in_space(evolution, window.meshes, factors * window.series).meshed_parts.values()
        for cells, (model, series) in zip(by_field, parts, strict=True):
            cells += [cell.reshape(len(cell), -1) for cell in np.split(series, model.starts[1:-1], axis=2)]
    return [np.concatenate(cells, axis=1) for cells in by_field]


def field_parts(evolution: Evolution, windows: Sequence[Window], reached: WindowStart) -> dict[Unknown, Part]:
    """Return each field's model, with its θ and below that its derivatives in the parameters' values."""
    start, end = evolution.start, evolution.end
    if not windows:
        windows = [Window(start, end, reached.meshes, np.zeros(reached.state[:, :1].shape), 0.0)]
        times = max(start, end), min(start, end)
    elif reached.time == end:
        times = -inf, inf
    else:
        times = (-inf, reached.time) if start < end else (reached.time, inf)
    if start > end:
        windows = windows[::-1]

    slabs, spaces, parts = cache(partial(_slabs, windows)), list(evolution.groups), dict[Unknown, Part]()
    for field, theta, peak in zip(evolution.fields, _thetas(evolution, windows), reached.sizes.peaks, strict=True):
        space = evolution.spaces[field]
        mesh = slabs(None if space is NOWHERE else spaces.index(space), evolution.axis(field))
        scale = float(2.0 ** np.floor(np.log2(peak))) if UNDERFLOW < peak < inf else 1.0  # a power of two loses no bit
        parts[field] = Windows(mesh, 0.0, scale, times), theta / scale
    return parts


def with_derivatives(evolution: Evolution, fields: Mapping[Unknown, Part], theta: HostArray) -> Approximation:
    """Return all unknowns, with their θ and below that its derivatives in the parameters' `theta`."""
    slopes = np.where([parameter.positive for parameter in evolution.parameters], np.exp(theta), 1.0)
    parts = {field: (model, rows * np.append(1.0, slopes)[:, None]) for field, (model, rows) in fields.items()}
    for parameter, entry, unit in zip(evolution.parameters, theta, np.eye(len(theta)), strict=True):
        parts[parameter] = Number(parameter.positive), np.append(entry, unit)[:, None]
    return Approximation.of(parts[unknown] for unknown in evolution.statement.unknowns)


def windows_of(evolution: Evolution, solution: Approximation) -> Iterator[Window]:
    """Undo `field_parts`, in the order of the march."""
    parts = [(cast(Windows, model), model.scale * theta) for model, theta in solution.meshed_parts.values()]
    first, _ = parts[0]
    if not first.reached[0] < first.reached[1]:
        return
    slabs, spaces = first.mesh, list(evolution.spaces.values())
    times = slabs.boxes[slabs.firsts[:-1], slabs.time_axis].tolist()
    direction = 1 if evolution.start < evolution.end else -1
    factors = _factors(evolution, slabs.degrees[0, slabs.time_axis] + 1)
    starts = [model.starts.tolist() for model, _ in parts]
    for window in range(len(times))[::direction]:
        cells = [
            theta[start:stop].reshape(len(factors), -1)
            for (model, theta), cell_starts in zip(parts, starts, strict=True)
            for start, stop in pairwise(cell_starts[model.mesh.firsts[window] : model.mesh.firsts[window + 1] + 1])
        ]
        meshes = tuple(
            POINT if space is NOWHERE else parts[spaces.index(space)][0].mesh.section(window)
            for space in evolution.groups
        )
        start, end = times[window][::direction]
        yield Window(start, end, meshes, np.concatenate(cells, axis=1)[None] / factors, 0.0)


def joined_in_time(earlier: Approximation, later: Approximation, is_forwards: bool) -> Approximation:
    """Return the windows of two runs together."""
    parts = []
    for before, after in zip(earlier.meshed_parts.values(), later.meshed_parts.values(), strict=True):
        last, _ = after
        rising = (before, after) if is_forwards else (after, before)
        boxes = np.concatenate([model.mesh.boxes for model, _ in rising])
        degrees = np.concatenate([model.mesh.degrees for model, _ in rising])
        theta = np.concatenate([theta * (model.scale / last.scale) for model, theta in rising])
        parts.append((last.on(replace(last.mesh, boxes=boxes, degrees=degrees)), theta))
    return Approximation.of(parts)
