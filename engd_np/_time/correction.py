"""The error of a march: one Newton step for each window, with higher degrees in time and in space.

With u the solution and δ its correction, the linearised equations r(u) + r′(u)·δ = 0 start in each window from where
u + δ ended in the last. So δ holds all earlier errors, rounding included, as the equations have grown or damped them.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from .._backend import HostArray
from .._cells.polynomials import Cells
from .._cells.transfer import EXTRA_DEGREES
from .._deadline import check_deadline
from .._features import OFF_BREAK
from .._geometry import Mesh
from .._models import Approximation
from .evolution import Evolution
from .joining import field_parts, windows_of
from .marching import NODES_IN_TIME, window_solver
from .radau import Collocation, radau
from .states import remeshed
from .window import Inputs, Window, WindowSolver, WindowStart

_KEPT_DEGREES, _LEAST_KEPT = 0.6, 6
"""This share of a window's degrees bounds its error. Fewer than the least would save nothing."""


@cache
def _derivatives(count: int, order: int, degrees: int) -> HostArray:
    """From a series in a window of length 1 to each of its derivatives, at the start and at Radau's points."""
    places, series = 2 * np.append(0.0, radau(count, order).nodes) - 1, np.eye(degrees)
    return np.array([legendre.legval(places, legendre.legder(series, times, 2)).T for times in range(order + 1)])


def _levels(rule: Collocation, series: HostArray) -> HostArray:
    """Depths × (the start and the nodes) × columns. Depths beyond a field's order are zero."""
    depths = np.arange(len(rule.integrals))
    found = _derivatives(rule.count, depths[-1], len(series)) @ series / rule.length ** depths[:, None, None]
    orders = (rule.orders - depths[:, None])[:, None]
    return np.asarray(np.take_along_axis(found, np.maximum(orders, 0), axis=0) * (orders >= 0))


def richer(mesh: Mesh) -> Mesh:
    return mesh.raised(EXTRA_DEGREES)


def poorer(mesh: Mesh) -> Mesh:
    """Return it with only some of its higher degrees. A correction on it gives a worse solution, and a cheap bound."""
    fewer = np.ceil(_KEPT_DEGREES * mesh.degrees).astype(mesh.degrees.dtype)
    return Mesh(mesh.boxes, np.where(fewer < _LEAST_KEPT, richer(mesh).degrees, fewer))


def _corrected_window(
    evolution: Evolution, solver: WindowSolver, count: int, window: Window, start: WindowStart | None
) -> tuple[Window, WindowStart] | None:
    """Return a window with its correction, and where that ends. `start` is where the last one did."""
    orders = np.array(list(evolution.orders.values()))
    if evolution.dimension:
        orders = np.repeat(orders, [Cells(mesh).size for mesh in evolution.meshes_of_fields(window.meshes)])
    rule = Collocation(count, orders, window.end - window.start)
    levels = _levels(rule, window.series[0])
    at_start, at_nodes = levels[:, 0], levels[:, 1:]
    times = window.start + rule.length * rule.rule.nodes
    times[-1] = window.end - np.sign(rule.length) * OFF_BREAK * abs(window.end)

    start = solver.carried(start, window.meshes, at_nodes)
    change = (start.state[0] - at_start) * rule.is_carried
    change[0] = 0.0  # at depth 0, a state holds only a guess
    highest = solver.correction(start._replace(state=at_start[None]), rule, times, at_nodes, change)
    if highest is None or not np.isfinite(highest).all():
        return None
    (change_at_end,), (series,) = rule.concluded(change[None], [highest], is_implicit=False)
    series[: window.series.shape[1]] += window.series[0]
    end = start._replace(time=window.end, state=(levels[:, -1] + change_at_end)[None])
    return window._replace(series=series[None]), end


def corrected(
    evolution: Evolution, solution: Approximation, inputs: Inputs, changed: Callable[[Mesh], Mesh] = richer
) -> Approximation | None:
    """Return a solution plus its correction, as far as its windows reach. Return None if that is not finite."""
    count = NODES_IN_TIME[evolution.dimension] + EXTRA_DEGREES
    solver = window_solver(evolution, inputs, count)
    windows, reached = [], None
    for window in windows_of(evolution, solution):
        check_deadline()
        if evolution.dimension:
            meshes = tuple(map(changed, window.meshes))
            window = window._replace(meshes=meshes, series=remeshed(evolution, window.series, window.meshes, meshes))
        found = _corrected_window(evolution, solver, count, window, reached)
        if not found:
            return None
        window, reached = found
        windows.append(window)
    if not reached:
        return None

    scales = np.array([model.scale for model in solution.layout.meshed.values()])
    parts = field_parts(evolution, windows, reached._replace(sizes=reached.sizes._replace(peaks=scales)))
    index = evolution.statement.index
    return solution.with_parts({index[field]: (model, rows[0]) for field, (model, rows) in parts.items()})
