"""The windows as one model for each field."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import TypeAlias

import numpy as np

from .._backend import HostArray
from .._geometry import Slabs
from .._language import Field, Unknown
from .._linalg import Layout
from .._models import Model, Number, Windows, numbering
from .._settings import Marching
from .evolution import NOWHERE, POINT, Evolution
from .front import Front, Window

Models: TypeAlias = tuple[Model, ...]
Piece: TypeAlias = tuple[Windows, HostArray]
"""A model with its θ, and below that its derivatives in any parameters."""


def _slabs(windows: Sequence[Window], place: int | None, axis: int) -> Slabs:
    """Of the space at this `place`, or of none."""
    boxes, degrees = np.zeros((len(windows), 0, 2)), np.zeros((len(windows), 0), dtype=np.intp)
    times = np.sort([(window.start, window.end) for window in windows])
    if place is not None:
        meshes = [window.meshes[place] for window in windows]
        boxes, degrees = np.concatenate([own.boxes for own in meshes]), np.concatenate([own.degrees for own in meshes])
        times = np.repeat(times, list(map(len, meshes)), axis=0)
    in_time = windows[0].series.shape[1] - 1
    return Slabs(np.insert(boxes, axis, times, axis=1), np.insert(degrees, axis, in_time, axis=1), axis)


def _factors(evolution: Evolution, count: int) -> HostArray:
    """From Legendre's polynomials along the march to those of rising time with a mean square of 1."""
    degrees = np.arange(count)[:, None]
    return np.asarray(np.sign(evolution.end - evolution.start) ** degrees / np.sqrt(2 * degrees + 1))


def _thetas(evolution: Evolution, windows: Sequence[Window]) -> dict[Field, HostArray]:
    """Cell by cell."""
    factors = _factors(evolution, windows[0].series.shape[1])
    if not evolution.dimension:
        every = np.concatenate([factors * window.series for window in windows], axis=1)
        return {field: every[..., place] for place, field in enumerate(evolution.fields)}
    cells: dict[Field, list[HostArray]] = {field: [] for field in evolution.fields}
    for window in windows:
        meshes, first = dict(zip(evolution.groups, window.meshes, strict=True)), 0
        for field, space in evolution.spaces.items():
            *own, _ = np.split(factors * window.series[..., first:], numbering(meshes[space]).starts[1:], axis=2)
            cells[field] += [cell.reshape(len(cell), -1) for cell in own]
            first += sum(cell.shape[2] for cell in own)
    return {field: np.concatenate(own, axis=1) for field, own in cells.items()}


def assembled(evolution: Evolution, windows: Sequence[Window], front: Front) -> dict[Field, Piece]:
    """Scales are powers of two, which lose no bit."""
    start, end = evolution.start, evolution.end
    reached = (-inf, inf) if front.time == end else (-inf, front.time) if start < end else (front.time, inf)
    if not windows:
        windows = [Window(start, end, front.meshes, np.zeros(front.state[:, :1].shape), 0.0)]
        reached = max(start, end), min(start, end)
    windows, slabs, found = windows if start < end else windows[::-1], {}, {}
    for (field, theta), peak in zip(_thetas(evolution, windows).items(), front.sizes.peaks, strict=True):
        space = evolution.spaces[field]
        key = None if space is NOWHERE else list(evolution.groups).index(space), evolution.axis(field)
        if key not in slabs:
            slabs[key] = _slabs(windows, *key)
        scale = float(2.0 ** np.floor(np.log2(peak))) if Marching.tiny < peak < inf else 1.0
        found[field] = Windows(slabs[key], 0.0, scale, reached), theta / scale
    return found


def windows_of(evolution: Evolution, models: Models, theta: HostArray) -> Iterator[Window]:
    """The inverse of `assembled`."""
    pairs = zip(models, Layout(models).spans, strict=True)
    own = [(model, model.scale * theta[span]) for model, span in pairs if isinstance(model, Windows)]
    slabs, (low, high), spaces = own[0][0].mesh, own[0][0].reached, list(evolution.spaces.values())
    times, direction = (
        slabs.boxes[slabs.firsts[:-1], slabs.time_axis].tolist(),
        1 if evolution.start < evolution.end else -1,
    )
    factors = _factors(evolution, slabs.degrees[0, slabs.time_axis] + 1)
    starts = [numbering(model.mesh).starts.tolist() for model, _ in own]
    for window in range(len(times))[::direction] if low < high else ():
        cells = [
            values[start:stop].reshape(len(factors), -1)
            for (model, values), every in zip(own, starts, strict=True)
            for start, stop in pairwise(every[model.mesh.firsts[window] : model.mesh.firsts[window + 1] + 1])
        ]
        meshes = tuple(
            POINT if space is NOWHERE else own[spaces.index(space)][0].mesh.section(window)
            for space in evolution.groups
        )
        start, end = times[window][::direction]
        yield Window(start, end, meshes, np.concatenate(cells, axis=1)[None] / factors, 0.0)


def laid_out(evolution: Evolution, pieces: Mapping[Field, Piece], theta: HostArray) -> tuple[Models, HostArray]:
    """All the unknowns' models, with their θ, and below that its derivatives in the parameters' `theta`."""
    found: dict[Unknown, tuple[Model, HostArray]] = {}
    slopes = np.where([one.positive for one in evolution.parameters], np.exp(theta), 1.0)
    for field, (model, own) in pieces.items():
        found[field] = model, own * np.append(1.0, slopes)[:, None]
    for one, value, unit in zip(evolution.parameters, theta, np.eye(len(theta)), strict=True):
        found[one] = Number(one.positive), np.append(value, unit)[:, None]
    models, columns = zip(*(found[one] for one in evolution.statement.unknowns), strict=True)
    return models, np.concatenate(columns, axis=1)


def joined(earlier: Piece, later: Piece, is_forwards: bool) -> Piece:
    """A field's windows from two runs."""
    (model, _), pair = later, [earlier, later][:: 1 if is_forwards else -1]
    boxes, degrees = (np.concatenate([getattr(own.mesh, name) for own, _ in pair]) for name in ("boxes", "degrees"))
    theta = np.concatenate([values * (own.scale / model.scale) for own, values in pair], axis=1)
    return replace(model, mesh=Slabs(boxes, degrees, model.mesh.time_axis)), theta
