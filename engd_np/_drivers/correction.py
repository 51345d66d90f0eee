"""The error of a march: one Newton step for each window, with higher degrees in time and in space.

With u the solution and δ its correction, the linearised equations r(u) + r′(u)·δ = 0 start in each window from where
u + δ ended in the last. So δ holds all earlier errors, rounding included, as the equations have grown or damped them.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from .._backend import EPS, HostArray
from .._deadline import check_deadline
from .._geometry import Mesh
from .._linalg import Layout
from .._models import Windows, lifted, numbering, raised
from .._settings import Estimation, Marching
from .assembly import Models, assembled, windows_of
from .distributed import Distributed
from .evolution import Evolution
from .front import Inputs, Window, WindowSolver
from .lumped import Lumped
from .radau import Collocation, radau
from .regions import Region


@cache
def _derivatives(count: int, order: int, degrees: int) -> HostArray:
    """From a series in a window of length 1 to each of its derivatives, at the start and at Radau's points."""
    places, series = 2 * np.append(0.0, radau(count, order).nodes) - 1, np.eye(degrees)
    return np.array([legendre.legval(places, legendre.legder(series, own, 2)).T for own in range(order + 1)])


def _levels(rule: Collocation, series: HostArray) -> HostArray:
    """Depths × (the start and the nodes) × columns. Depths beyond a field's order are zero."""
    depths = np.arange(len(rule.integrals))
    found = _derivatives(rule.count, depths[-1], len(series)) @ series / rule.length ** depths[:, None, None]
    orders = (rule.orders - depths[:, None])[:, None]
    return np.asarray(np.take_along_axis(found, np.maximum(orders, 0), axis=0) * (orders >= 0))


def richer(mesh: Mesh) -> Mesh:
    return raised(mesh, Estimation.degrees)


def poorer(mesh: Mesh) -> Mesh:
    """With only some of its higher degrees. A correction on it gives a worse solution, and so a cheap bound."""
    fewer = np.ceil(Estimation.kept_degrees * mesh.degrees).astype(mesh.degrees.dtype)
    return Mesh(mesh.boxes, np.where(fewer < Estimation.least_kept, richer(mesh).degrees, fewer))


def _in_space(evolution: Evolution, window: Window, changed: Callable[[Mesh], Mesh]) -> Window:
    meshes = tuple(map(changed, window.meshes))
    pairs = dict(zip(evolution.groups, zip(window.meshes, meshes, strict=True), strict=True))
    sizes = [numbering(pairs[space][0]).starts[-1] for space in evolution.spaces.values()]
    parts = zip(np.split(window.series, np.cumsum(sizes)[:-1], axis=-1), evolution.spaces.values(), strict=True)
    return window._replace(
        meshes=meshes, series=np.concatenate([lifted(own, *pairs[at]) for own, at in parts], axis=-1)
    )


def enriched(models: Models, others: Models, theta: HostArray) -> HostArray:
    """A change of a solution's θ, as one of the θ of its corrected models."""
    return np.concatenate(
        [
            lifted(theta[span], old.mesh, new.mesh) * (old.scale / new.scale)
            if isinstance(old, Windows) and isinstance(new, Windows)
            else theta[span]
            for old, new, span in zip(models, others, Layout(models).spans, strict=True)
        ]
    )


def corrected(
    evolution: Evolution, models: Models, theta: HostArray, inputs: Inputs, changed: Callable[[Mesh], Mesh] = richer
) -> tuple[Models, HostArray] | None:
    """The solution plus its correction, as far as its windows reach. None if that is not finite."""
    count = Marching.nodes[evolution.dimension] + Estimation.nodes
    regions = [Region.bare(evolution, space) for space in evolution.groups]
    solver: WindowSolver = (
        Distributed(evolution, regions, inputs, count) if evolution.dimension else Lumped(evolution, inputs, count)
    )
    nodes, orders = radau(count, evolution.order).nodes, np.array(list(evolution.orders.values()))
    front, windows, columns = None, [], orders
    for window in windows_of(evolution, models, theta):
        check_deadline()
        if evolution.dimension:
            window = _in_space(evolution, window, changed)
            meshes = dict(zip(evolution.groups, window.meshes, strict=True))
            columns = np.repeat(orders, [numbering(meshes[space]).starts[-1] for space in evolution.spaces.values()])
        rule = Collocation(count, columns, window.end - window.start)
        levels = _levels(rule, window.series[0])
        times = window.start + rule.length * nodes
        times[-1] = window.end - np.sign(rule.length) * Marching.inside * EPS * abs(window.end)
        front = solver.carried(front, window.meshes, levels[:, 1:])
        change = (front.state[0] - levels[:, 0]) * rule.is_carried
        change[0] = 0.0  # only a guess
        highest = solver.correction(front._replace(state=levels[None, :, 0]), rule, times, levels[:, 1:], change)
        if highest is None or not np.isfinite(highest).all():
            return None
        (end,), (series,) = rule.concluded(change[None], [highest], False)
        series[: window.series.shape[1]] += window.series[0]
        windows.append(window._replace(series=series[None]))
        front = front._replace(time=window.end, state=(levels[:, -1] + end)[None])
    if not front:
        return None
    spans, index = Layout(models).spans, evolution.statement.index
    found = {one: (models[index[one]], theta[spans[index[one]]]) for one in evolution.statement.unknowns}
    peaks = np.array([model.scale for model in models if isinstance(model, Windows)])
    pieces = assembled(evolution, windows, front._replace(sizes=front.sizes._replace(peaks=peaks)))
    found |= {field: (model, own[0]) for field, (model, own) in pieces.items()}
    return tuple(model for model, _ in found.values()), np.concatenate([own for _, own in found.values()])
