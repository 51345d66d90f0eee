"""The error of a march: one Newton step for each window, with higher degrees in time and in space.

With u the solution and δ its correction, the linearised equations r(u) + r′(u)·δ = 0 start in each window from where
u + δ ended in the last. So δ holds all earlier errors, rounding included, as the equations have grown or damped them.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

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
from .growth import cuts_for_growth
from .joining import field_parts, windows_of
from .marching import window_solver
from .radau import Collocation, radau
from .states import remeshed, series_over
from .window import Inputs, Window, WindowSolver, WindowStart

_KEPT_DEGREES, _LEAST_KEPT = 0.6, 6
"""This share of a window's degrees bounds its error. Fewer than the least would save nothing."""
_KEPT_PARTS = 16
"""One window after another asks for the same few matrices, so the latest are kept."""


def _derivatives_at(shares: HostArray, order: int, degrees: int) -> HostArray:
    """From a series in a window of length 1 to each of its derivatives at these places, in their precision."""
    series = np.eye(degrees, dtype=shares.dtype)
    return np.array(
        [legendre.legval(2 * shares - 1, legendre.legder(series, times, 2)).T for times in range(order + 1)]
    )


@lru_cache(_KEPT_PARTS)
def _derivatives(count: int, order: int, degrees: int, part: tuple[float, float], precision: np.dtype) -> HostArray:
    """The same at the start of a part of the window, and at Radau's points in that part."""
    first, last = np.array(part, dtype=precision)
    return _derivatives_at(first + (last - first) * np.append(0.0, radau(count, order).nodes), order, degrees)


def _levels(rule: Collocation, window: Window, part: tuple[float, float], precision: np.dtype) -> HostArray:
    """Depths × (the start and the nodes) × columns. Depths beyond a field's order are zero."""
    depths, series = np.arange(len(rule.integrals)), window.series[0]
    found = _derivatives(rule.count, depths[-1], len(series), part, precision) @ series
    found /= np.array(window.end - window.start, dtype=precision) ** depths[:, None, None]
    return rule.by_depth(found)


def richer(mesh: Mesh) -> Mesh:
    return mesh.raised(EXTRA_DEGREES)


def poorer(mesh: Mesh) -> Mesh:
    """Return it with only some of its higher degrees. A correction on it gives a worse solution, and a cheap bound."""
    fewer = np.ceil(_KEPT_DEGREES * mesh.degrees).astype(mesh.degrees.dtype)
    return Mesh(mesh.boxes, np.where(fewer < _LEAST_KEPT, richer(mesh).degrees, fewer))


def _correction_of_part(
    evolution: Evolution, solver: WindowSolver, window: Window, part: tuple[float, float], start: WindowStart | None
) -> tuple[Window, WindowStart] | None:
    """Return the correction between two shares of a window, and the corrected state at its end.

    `start` is where the last part ended.
    """
    orders = np.array(list(evolution.orders.values()))
    if evolution.dimension:
        orders = np.repeat(orders, [Cells(mesh).size for mesh in evolution.meshes_of_fields(window.meshes)])
    first, last = window.start + (window.end - window.start) * np.array(part, dtype=solver.precision)
    rule = Collocation(window.nodes(evolution.order) + EXTRA_DEGREES, orders, float(last - first))
    levels = _levels(rule, window, part, solver.precision)
    at_start, at_nodes = levels[:, 0], levels[:, 1:]
    times = first + (last - first) * rule.rule.nodes
    times[-1] = last - np.sign(rule.length) * OFF_BREAK * abs(last)

    is_first = start is None
    start = solver.carried(start, window.meshes, at_nodes)
    change = ((start.state[0] - at_start) + (0.0 if is_first else start.state[1])).astype(float) * rule.is_carried
    change[0] = 0.0  # at depth 0, a state holds only a guess
    highest = solver.correction(start._replace(state=at_start[None]), rule, times, at_nodes, change)
    if highest is None or not np.isfinite(highest).all():
        return None
    (change_at_end,), series = rule.concluded(change[None], [highest], is_implicit=False)

    # What rounding takes from the corrected state is carried beside it, as the equations may grow it again.
    state = (levels[:, -1] + change_at_end).astype(float)
    lost = ((levels[:, -1] - state) + change_at_end).astype(float)
    correction = window._replace(start=float(first), end=float(last), series=series)
    return correction, start._replace(time=float(last), state=np.array([state, lost]))


def _corrected_window(
    evolution: Evolution, solver: WindowSolver, window: Window, cuts: HostArray, start: WindowStart | None
) -> tuple[Window, WindowStart] | None:
    """Return a window with its correction, which is found in parts between the `cuts`; and where that ends."""
    parts = []
    for shares in pairwise([0.0, *cuts.tolist(), 1.0]):
        found = _correction_of_part(evolution, solver, window, shares, start)
        if not found:
            return None
        part, start = found
        parts.append(part)
    assert start
    series = parts[0].series[0]
    if len(parts) > 1:
        ends = evolution.share(np.array([part.end for part in parts]))
        series = series_over(evolution, window._replace(series=series[None]), parts, ends)
    series[: window.series.shape[1]] += window.series[0]
    return window._replace(series=series[None]), start._replace(time=window.end)


def corrected(
    evolution: Evolution, solution: Approximation, inputs: Inputs, changed: Callable[[Mesh], Mesh] = richer
) -> Approximation | None:
    """Return a solution plus its correction, as far as its windows reach. Return None if that is not finite."""
    own = list(windows_of(evolution, solution))
    if not own:
        return None
    solver = window_solver(evolution, inputs, own[0].nodes(evolution.order) + EXTRA_DEGREES)
    windows, reached = [], None
    for window, cuts in zip(own, cuts_for_growth(evolution, solution, own), strict=True):
        check_deadline()
        if evolution.dimension:
            meshes = tuple(map(changed, window.meshes))
            window = window._replace(meshes=meshes, series=remeshed(evolution, window.series, window.meshes, meshes))
        found = _corrected_window(evolution, solver, window, cuts, reached)
        if not found:
            return None
        window, reached = found
        windows.append(window)
    assert reached

    scales = np.array([model.scale for model in solution.layout.meshed.values()])
    parts = field_parts(evolution, windows, reached._replace(sizes=reached.sizes._replace(peaks=scales)))
    index = evolution.statement.index
    return solution.with_parts({index[field]: (model, rows[0]) for field, (model, rows) in parts.items()})
