"""Derivatives of users' own functions, by autograd, and a check that they are right."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from autograd import make_jvp, make_vjp
from autograd.extend import vspace

from .._backend import EPS, Array, Backend

Function = Callable[[Array], Array]


@contextmanager
def tracing(backend: Backend) -> Iterator[None]:
    with warnings.catch_warnings(), backend.guard():
        warnings.filterwarnings("ignore", "Output seems independent of input")
        yield


def slopes(function: Function, at: Array, directions: Iterable[Array]) -> list[Array]:
    """f′(at)·v for each v. Where a call has no forward rule, its reverse rule is transposed."""
    directions = list(directions)
    try:
        return [make_jvp(function)(at)(direction)[1] for direction in directions]
    except (NotImplementedError, TypeError):  # a ufunc reports its missing rule as a TypeError
        reverse, value = make_vjp(function)(at)
        forward, _ = make_vjp(reverse)(vspace(value).zeros())
        return [forward(direction) for direction in directions]


def jacobian(function: Function, at: Array, outputs: int, backend: Backend) -> Array:
    """One row for each entry of `at`, by whichever mode takes fewer passes."""
    xp = backend.xp
    with tracing(backend):
        if len(at) <= outputs:
            return xp.stack(slopes(function, at, xp.eye(len(at))))
        reverse, _ = make_vjp(function)(at)
        return xp.stack([reverse(row) for row in xp.eye(outputs)], axis=1)


def vjp(function: Function, at: Array, weights: Array, backend: Backend) -> Array:
    with tracing(backend):
        reverse: Function = make_vjp(function)(at)[0]
        return reverse(weights)


def check_derivative(function: Function, at: Array, what: str, backend: Backend) -> None:
    """Compare autograd with difference quotients, since plain NumPy calls can mislead it silently."""
    advice = (
        "Write it with `import autograd.numpy as np`, without assigning into arrays: plain NumPy's stack, "
        "concatenate, where, dot, einsum, clip and asarray, float() and pandas (use .to_numpy()) "
        "hide values from autograd"
    )
    xp, rng = backend.xp, np.random.default_rng(0)
    direction = backend.asarray(rng.uniform(0.5, 1.5, at.shape) * rng.choice([-1, 1], at.shape))
    direction = direction * xp.where(at == 0, 1.0, abs(at))
    # A generic point nearby, as the start may sit on a kink, or where a faulty term vanishes.
    nearby = (at + offset * direction * backend.asarray(rng.uniform(0.5, 1, at.shape)) for offset in (1e-3, 1e-9, 0))
    with tracing(backend):
        near = next((point for point in nearby if bool(xp.isfinite(function(point)).all())), at)
    try:
        with tracing(backend):
            (claimed,) = slopes(function, near, [direction])
            claimed = backend.asarray(claimed)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise TypeError(f"autograd can't differentiate {what} ({error}). {advice}") from error
    size, gaps = backend.norm(function(near)), []
    for step in 10.0 ** -np.arange(2, 15):
        quotient = (function(near + step * direction) - function(near - step * direction)) / (2 * step)
        gap, slope = backend.norm(quotient - claimed), backend.norm(quotient)
        noise = 100 * EPS * size / step
        if gap <= 1e-5 * slope + (noise if step >= 1e-6 else 0):
            return
        gaps.append(gap / max(slope, backend.norm(claimed)))
    if not any(gap < 1e-3 for gap in gaps):
        raise ValueError(f"autograd's derivative of {what} does not match a difference quotient. {advice}")
