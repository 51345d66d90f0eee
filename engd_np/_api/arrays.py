"""`minimize` and `least_squares`: the method on plain arrays."""

from collections.abc import Callable
from functools import partial
from math import isclose
from typing import Any

import numpy as np

from .._backend import SERIAL, get_backend
from .._functions.engine import FunctionEngine, entry_errors
from .._functions.objective import FunctionObjective, function_objective
from .._functions.sampled import SampledEngine, Sampler
from .._io.files import PathLike
from .._io.record import Record
from .._linalg import CHEAP_SQUARE
from .._methods import ENGD, as_method
from .session import TOL, Callback, Session, budget
from .solution import Solution
from .waiting import Waiting

Function = Callable[..., Any]
Sampling = Callable[[Any, np.random.Generator], Any]


def minimize(
    functional: Function,
    model: Function,
    theta0: Any,
    method: Any = ENGD(),
    *,
    bounds: Any = None,
    sampler: Sampling | None = None,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    backend: str = "numpy",
) -> Solution:
    """Minimise functional(model(θ)), in the metric f″[∂ρ/∂θ_i, ∂ρ/∂θ_j] of the functional, with ρ = model(θ).

    Args:
        functional: Any `autograd.numpy` code that turns the model's values into one number.
        model: Any such code that turns the parameters into an array.
        theta0: The start: an array, or nested lists, tuples and dicts of arrays.
        bounds: A (low, high) for each entry, or as in `least_squares`.
        sampler: As in `least_squares`. The batch is the last argument of both the model and the functional.
        method, tol, max_iterations, max_time, start, callback, progress, checkpoint, backend: As for `solve`.

    Returns:
        The solution, whose `x` has the parameters.

    Examples:
        >>> counts = np.array([2.0, 4.0, 6.0])
        >>> def likelihood(rates):
        ...     return np.sum(rates - counts * np.log(rates))
        >>> engd.minimize(likelihood, lambda theta: theta[0] * np.ones(3), [1.0]).x.round(8)
        array([4.])
    """
    if functional is None:
        raise TypeError("the functional must be a function, not None")
    session = Session(budget(tol, max_iterations, max_time), SERIAL, callback, progress, checkpoint, start is not None)
    with np.errstate(all="ignore"):
        device = get_backend(backend)
        batches = None if sampler is None else Sampler(sampler, theta0, device)
        if batches:
            functional, model = batches.bound(functional), batches.bound(model)
        return _minimise(function_objective(functional, model, theta0, device, bounds), batches, method, start, session)


def least_squares(
    residual: Function,
    theta0: Any,
    method: Any = ENGD(),
    *,
    bounds: Any = None,
    jac: Function | str | None = None,
    sampler: Sampling | None = None,
    tol: float = TOL,
    max_iterations: int | None = None,
    max_time: float | None = None,
    start: Solution | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    backend: str = "numpy",
) -> Solution:
    """Minimise ½‖residual(θ)‖², without squaring the condition number.

    Args:
        residual: Any `autograd.numpy` code that turns the parameters into an array.
        theta0: The start: an array, or nested lists, tuples and dicts of arrays.
        bounds: (low, high), each a number or shaped like `theta0`. Infinity or None is no bound.
        jac: For a residual that autograd can't trace: a function that gives its N × P Jacobian, or
            "2-point", "3-point" or "cs" for difference quotients.
        sampler: A function `sampler(theta, rng)` that returns a batch, anew for each step. The batch is then the
            last argument of `residual` and of `jac`, and the mean energy over batches is minimised.
        method, tol, max_iterations, max_time, start, callback, progress, checkpoint, backend: As for `solve`.

    Returns:
        The solution, whose `x` has the parameters, and whose `std(index)` gives their standard errors.

    Examples:
        >>> times = np.linspace(0, 2, 9)
        >>> data = 3 * np.exp(-0.7 * times)
        >>> engd.least_squares(lambda theta: theta[0] * np.exp(-theta[1] * times) - data, [1.0, 1.0]).x.round(8)
        array([3. , 0.7])
    """
    session = Session(budget(tol, max_iterations, max_time), SERIAL, callback, progress, checkpoint, start is not None)
    with np.errstate(all="ignore"):
        device = get_backend(backend)
        batches = None if sampler is None else Sampler(sampler, theta0, device)
        if batches:
            residual, jac = batches.bound(residual), batches.bound(jac)
        objective = function_objective(None, residual, theta0, device, bounds, jac)
        return _minimise(objective, batches, method, start, session)


def _minimise(
    objective: FunctionObjective, sampler: Sampler | None, method: Any, start: Solution | None, session: Session
) -> Solution:
    method = as_method(method)
    if start is not None and not (isinstance(start, Solution) and start.theta.shape == objective.theta0.shape):
        raise ValueError("start must be a solution with as many parameters as theta0")
    saved = None if start is None else start._record
    engine_for = partial(SampledEngine, sampler=sampler) if sampler else FunctionEngine
    engine = engine_for(objective, method=method, start=saved, loop=session.loop)
    with objective.backend.threads_for(objective.flops):
        record = session.complete(engine)
        if sampler or not objective.squares_only:
            return Solution(record)
        errors = Waiting(partial(entry_errors, objective, record.theta), partial(_has_changed, objective, record))
        if len(record.theta) <= CHEAP_SQUARE:  # they then cost about one iteration
            session.if_possible(errors.finish)
    return Solution(record, errors=errors)


def _has_changed(objective: FunctionObjective, record: Record) -> bool:
    return not isclose(objective.evaluate(objective.backend.asarray(record.theta)).energy, record.energy)
