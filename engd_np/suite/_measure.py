"""One run of one method on one problem, with its errors."""

from math import inf, isfinite
from time import perf_counter
from typing import Any

from .._core import Status
from ._case import Case
from ._order import convergence_order

_CONSECUTIVE = 200
"""Errors are measured at each of so many iterations, and then at every 5% more."""


def measure(case: Case, method: Any, seed: int, max_iterations: int, max_time: float, **options: Any) -> dict[str, Any]:
    """Measuring errors counts neither towards the time reported, nor towards `max_time`."""
    trace: dict[str, list[float]] = {"iteration": [], "seconds": [], "error": []}
    measuring, is_late = 0.0, False

    def note(state: Any) -> bool:
        nonlocal measuring, is_late
        paused = perf_counter()
        seconds = paused - began - measuring
        if state.iteration <= _CONSECUTIVE or state.iteration >= 1.05 * trace["iteration"][-1]:
            for name, value in (("iteration", state.iteration), ("seconds", seconds), ("error", case.error(state))):
                trace[name].append(value)
        is_late = seconds >= max_time
        measuring += perf_counter() - paused
        return is_late

    began = perf_counter()
    solution = case.solve(method, seed=seed, max_iterations=max_iterations, callback=note, progress=False, **options)
    seconds = perf_counter() - began - measuring
    if solution.status is Status.stopped and not is_late:
        raise KeyboardInterrupt  # solve has caught it
    consecutive = trace["error"][:_CONSECUTIVE]
    order = convergence_order(consecutive if all(map(isfinite, consecutive)) else [])
    return {
        "status": str(Status.max_time if solution.status is Status.stopped else solution.status),
        "success": solution.success,
        "iterations": solution.iterations,
        "seconds": seconds,
        "l2_error": finite(case.error(solution)),
        "order": finite(order.order),
        "order_steps": order.steps,
        "message": solution.message,
        "trace": {name: [finite(value) for value in values] for name, values in trace.items()},
    }


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if -inf < value < inf else None
