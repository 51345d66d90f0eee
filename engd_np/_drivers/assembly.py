"""The windows as one model for each field."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import TypeAlias

import numpy as np

from .._backend import HostArray
from .._geometry import Mesh, Slabs
from .._language import Field
from .._models import Windows, numbering
from .evolution import NOWHERE, Evolution
from .front import Front, Window

Piece: TypeAlias = tuple[Windows, HostArray]
"""A model with its θ, and below that its derivatives in any parameters."""


def _columns(evolution: Evolution, meshes: Sequence[Mesh]) -> dict[Field, slice]:
    sizes = dict(zip(evolution.groups, (numbering(mesh).starts[-1] for mesh in meshes), strict=True))
    ends = np.cumsum([0, *(sizes[space] for space in evolution.spaces.values())]).tolist()
    return {field: slice(*ends[place : place + 2]) for place, field in enumerate(evolution.fields)}


def _slabs(windows: Sequence[Window], place: int | None, axis: int) -> Slabs:
    meshes = [window.meshes[place or 0] for window in windows]
    counts, axes = [1 if place is None else len(mesh) for mesh in meshes], slice(0 if place is None else None)
    boxes, degrees = np.zeros((len(windows), 0, 2)), np.zeros((len(windows), 0), dtype=np.intp)
    if place is not None:
        boxes, degrees = (
            np.concatenate([getattr(mesh, own)[:, axes] for mesh in meshes]) for own in ("boxes", "degrees")
        )
    times = np.repeat(np.sort([window[:2] for window in windows]), counts, axis=0)
    return Slabs(
        np.insert(boxes, axis, times, axis=1), np.insert(degrees, axis, windows[0].series.shape[1] - 1, axis=1), axis
    )


def assembled(evolution: Evolution, windows: Sequence[Window], front: Front) -> dict[Field, Piece]:
    """Scales are powers of two, which lose no bit."""
    is_forwards = evolution.start < evolution.end
    reached = (-inf, front.time) if is_forwards else (front.time, inf)
    if not windows:
        windows, reached = (
            [Window(evolution.start, evolution.end, front.meshes, 0 * front.state[:, :1], 0.0)],
            (evolution.end, evolution.start)[:: 1 if is_forwards else -1],
        )
    elif front.time == evolution.end:
        reached = (-inf, inf)
    windows, degrees = windows if is_forwards else windows[::-1], np.arange(windows[0].series.shape[1])[:, None]
    factors = (1.0 if is_forwards else -1.0) ** degrees / np.sqrt(2 * degrees + 1)
    places = {space: place for place, space in enumerate(evolution.groups)}
    thetas: dict[Field, list[HostArray]] = {field: [] for field in evolution.fields}
    if evolution.dimension:
        for window in windows:
            for field, own in _columns(evolution, window.meshes).items():
                starts = numbering(window.meshes[places[evolution.spaces[field]]]).starts
                cells = np.split(factors * window.series[..., own], starts[1:-1], axis=2)
                thetas[field] += [cell.reshape(len(cell), -1) for cell in cells]
    else:
        every = np.concatenate([factors * window.series for window in windows], axis=1)
        thetas = {field: [every[..., place]] for place, field in enumerate(evolution.fields)}
    slabs, found = {}, {}
    for (field, space), peak in zip(evolution.spaces.items(), front.sizes.peaks, strict=True):
        if (key := (None if space is NOWHERE else places[space], evolution.axis(field))) not in slabs:
            slabs[key] = _slabs(windows, *key)
        scale = float(2.0 ** np.floor(np.log2(peak))) if 0 < peak < inf else 1.0
        found[field] = Windows(slabs[key], 0.0, scale, reached), np.concatenate(thetas[field], axis=1) / scale
    return found


def joined(earlier: Piece, later: Piece, is_forwards: bool) -> Piece:
    """A field's windows from two runs."""
    (model, _), pair = later, [earlier, later][:: 1 if is_forwards else -1]
    boxes, degrees = (np.concatenate([getattr(own.mesh, name) for own, _ in pair]) for name in ("boxes", "degrees"))
    theta = np.concatenate([values * (own.scale / model.scale) for own, values in pair], axis=1)
    return replace(model, mesh=Slabs(boxes, degrees, model.mesh.time_axis)), theta
