"""`objective` and `flow`: what the solver sees, for study and for new methods."""

from typing import Any

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.scaling import Probe
from .._assembly.start import Start, beginning, settled
from .._backend import HostArray, get_backend
from .._checks import real_array, whole_number
from .._core import undamped_direction
from .._functions.objective import function_objective
from .._language import Problem
from .._methods import ObjectiveView
from .._scattered.start import on_fixed_points
from .statements import statement_of

_MOST_EVALUATIONS = 20_000


def objective(
    problem: Any, model: Any = None, theta0: Any = None, *, seed: int = 0, backend: str = "numpy"
) -> ObjectiveView:
    """Return what a method sees of a problem: its energy and the derivatives of that, as functions of θ.

    Write `objective(problem, seed=0)`, `objective(residual, theta0)` or `objective(functional, model, theta0)`. For a
    problem, it has the networks, points and weights to which `solve(..., adapt=False)` keeps.

    Examples:
        >>> valley = engd.objective(lambda theta: np.array([theta[0] - 1, 3 * theta[1]]), [0.0, 1.0])
        >>> valley.energy(valley.theta0), valley.gram(valley.theta0).diagonal()
        (5.0, array([1., 9.]))
    """
    with np.errstate(all="ignore"):
        if not isinstance(problem, Problem):
            *functions, start = [given for given in (problem, model, theta0) if given is not None] or [None]
            if problem is None or not functions or callable(start):
                raise TypeError(
                    "write objective(problem), objective(residual, theta0) or objective(functional, model, theta0)"
                )
            plain = function_objective(problem if functions[1:] else None, functions[-1], start, get_backend(backend))
            return ObjectiveView(plain, plain.theta0)
        if theta0 is not None:
            raise TypeError("objective(problem, seed) takes no theta0")
        statement = statement_of(problem)
        assembler = Assembler(statement, get_backend(backend))
        seed = whole_number(seed if model is None else model, "seed", 0)
        first = on_fixed_points(assembler, beginning(statement, Probe(statement, assembler.backend), Start(), seed))
        _, point = settled(statement, first, assembler.objective(first))
        return ObjectiveView(point.objective, point.theta)


def flow(objective: ObjectiveView, times: Any) -> HostArray:
    """Return θ along ENGD's flow dθ/dt = −G⁺g, from `theta0` at time 0.

    The flow is smooth where G keeps its rank. A network's G doesn't, and its flow is stiff.

    Args:
        objective: What `objective` returns.
        times: One or more, none of them negative.

    Returns:
        A row of θ for each of the times.

    Examples:
        >>> engd.flow(engd.objective(lambda theta: 5 * theta, [1.0]), [0, 1]).round(6).tolist()
        [[1.0], [0.367879]]
    """
    from scipy.integrate import solve_ivp

    if not isinstance(objective, ObjectiveView):
        raise TypeError(f"flow takes the result of engd.objective(...), not {objective!r:.60}")
    moments = real_array(times, "times")
    if moments.ndim > 1 or not moments.size or moments.min() < 0:
        raise ValueError("times must be one or more numbers, none of them negative")
    inner = objective._objective
    backend, start = inner.backend, inner.backend.to_host(objective.theta0)
    calls = iter(range(_MOST_EVALUATIONS))

    def velocity(time: float, theta: HostArray) -> HostArray:
        point = objective._point(theta)
        if next(calls, None) is None or not np.isfinite(point.energy):
            raise RuntimeError(f"the flow can't be followed beyond t = {time:.3g}: G is too nearly singular there")
        return backend.to_host(undamped_direction(inner.linearise(point, 0.0, square=True)))

    distinct, order = np.unique(moments, return_inverse=True)
    if distinct[-1] == 0:
        return np.asarray(start[None][order])
    size = abs(start).max() or abs(velocity(0.0, start)).max() or 1.0
    path = solve_ivp(velocity, (0, distinct[-1]), start, "DOP853", distinct, rtol=1e-11, atol=1e-13 * size)
    if not path.success:
        raise RuntimeError(f"the flow can't be followed to t = {distinct[-1]:g}: {path.message}")
    return np.asarray(path.y.T[order])
