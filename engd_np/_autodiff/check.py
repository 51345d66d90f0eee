"""A check of users' derivatives, since plain NumPy calls can mislead autograd silently."""

from collections.abc import Callable

import numpy as np

from .._backend import FORMULA_ROUNDING, Array, Backend
from .jacobian import Jacobian
from .tape import Tape, ancestry, forward

Function = Callable[[Array], Array]

_OFFSETS = (1e-3, 1e-9, 0.0)
"""The check is made at the first of these distances from the start at which the function is finite."""
_STEPS = 10.0 ** -np.arange(2, 15)
"""One of them suits the function's scale and its precision."""
_AGREED, _ROUGHLY_AGREED = 1e-5, 1e-3
"""The first gap ends the search for a step. The second will do if there is none better, as in single precision."""
_LEAST_CLEAN_STEP = 1e-6
"""The function's rounding excuses a gap only down to this step, as below it would excuse any."""

_ADVICE = (
    "Write it with `import autograd.numpy as np`, without assigning into arrays: plain NumPy's stack, "
    "concatenate, where, dot, einsum, clip and asarray, float() and pandas (use .to_numpy()) "
    "hide values from autograd"
)


def _slope(function: Function, at: Array, direction: Array, backend: Backend) -> tuple[Array, Array | None]:
    """Return f′(at)·direction. Where there is no forward rule, return a weighted sum of that, with its weights."""
    tape = Tape(function, at, backend)
    (value,), (end,) = tape.values, tape.outputs
    try:
        with backend.guard():
            return backend.asarray(forward(ancestry([end]), {tape.theta: direction})[end] if end else 0 * value), None
    except NotImplementedError:
        weights = backend.asarray(np.random.default_rng(0).normal(size=value.shape))
        return (Jacobian.of(tape, end, value.shape).gradient(weights.ravel()) * direction.ravel()).sum(), weights


def _probe(function: Function, at: Array, backend: Backend, bounds: tuple[Array, Array] | None) -> tuple[Array, Array]:
    """Return a direction, and a generic point nearby: the start may be on a kink, or where a faulty term vanishes."""
    xp, rng = backend.xp, np.random.default_rng(0)
    sizes = backend.asarray(0.5 + rng.random(at.shape)) * xp.where(at == 0, 1.0, abs(at))
    direction = sizes * backend.asarray(rng.choice([-1, 1], at.shape))
    if bounds:
        below, above = at - bounds[0], bounds[1] - at
        direction = xp.where(above > below, xp.minimum(sizes, above), -xp.minimum(sizes, below))

    nearby = (at + offset * direction * backend.asarray(rng.uniform(0.5, 1, at.shape)) for offset in _OFFSETS)
    with backend.guard():
        near = next((point for point in nearby if bool(xp.isfinite(backend.asarray(function(point))).all())), at)
    if bounds:  # the longest step then goes halfway to the nearer bound
        room = xp.minimum(near - bounds[0], bounds[1] - near)
        direction = xp.sign(direction) * xp.minimum(abs(direction), room / (2 * float(_STEPS[0])))
    return direction, near


def check_derivative(
    function: Function,
    at: Array,
    what: str,
    backend: Backend,
    bounds: tuple[Array, Array] | None = None,
    jacobian: Function | None = None,
) -> None:
    """Compare autograd, or a given Jacobian, with difference quotients. They stay within the bounds."""
    direction, near = _probe(function, at, backend, bounds)
    if jacobian:
        claimed, weights = backend.matmul(jacobian(near).T, direction), None
    else:
        try:
            claimed, weights = _slope(function, near, direction, backend)
        except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
            raise TypeError(f"autograd can't differentiate {what} ({error}). {_ADVICE}") from error

    size, gaps = backend.norm(backend.asarray(function(near))), []
    for step in _STEPS:
        quotient = backend.asarray(function(near + step * direction) - function(near - step * direction)) / (2 * step)
        quotient = quotient if weights is None else (quotient * weights).sum()
        gap, slope = backend.norm(quotient - claimed), backend.norm(quotient)
        noise = FORMULA_ROUNDING * size / step if step >= _LEAST_CLEAN_STEP else 0.0
        if gap <= _AGREED * slope + noise:
            return
        gaps.append(gap / max(slope, backend.norm(claimed)))
    if not any(gap < _ROUGHLY_AGREED for gap in gaps):
        if jacobian:
            raise ValueError(f"jac does not match a difference quotient of {what}; entry [n, i] is ∂residual[n]/∂θ[i]")
        raise ValueError(f"autograd's derivative of {what} does not match a difference quotient. {_ADVICE}")
