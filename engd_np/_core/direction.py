"""The gradient, the energy Gram matrix, and ENGD's direction."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from .._backend import EPS, Array, Backend
from .objective import Linearisation


class Operator(Protocol):
    """A matrix A, known by its products."""

    def jvp(self, step: Array, /) -> Array: ...
    def vjp(self, weights: Array, /) -> Array: ...


def gradient(linear: Operator, residual: Array, remainder: Array | None) -> Array:
    """Return g = Aᵀr + g₀."""
    return linear.vjp(residual) if remainder is None else linear.vjp(residual) + remainder


def refined(
    step: Array,
    linear: Operator,
    inverse: Callable[[Array], Array],
    residual: Array,
    remainder: Array | None = None,
    damping: Array | float = 0.0,
) -> Array:
    """Refine a solution of (G + damping²)·step = −g once, with an approximate `inverse` of that matrix.

    What is left is formed from A and r, never from G, so the condition number of A is not squared.
    """
    left = gradient(linear, residual + linear.jvp(step), remainder)
    return step - inverse(left + (damping * damping * step.T).T)


def energy_gram(blocks: Iterable[Array], size: int, backend: Backend, single: bool = False) -> Array:
    """Return G = AᵀA = Σ AₖᵀAₖ over blocks of rows, in N·P² operations. Only its upper triangle is formed."""
    total = None
    for rows in blocks:
        total = backend.gram(rows, total, single)
    return backend.xp.zeros((size, size)) if total is None else total


def engd_direction(gram: Array, gradient: Array, backend: Backend) -> Array:
    """Return η = −G⁺g. Eigenvalues below P·ε of the largest count as zero, as in `lstsq(G, g)`."""
    values, vectors = backend.eigh(gram)
    return -_pseudoinverse(values, vectors.T, EPS * len(gradient), backend, gradient)


def engd_direction_by_qr(linear: Linearisation) -> Array:
    """Return η = −G⁺g with G = RᵀR, refined once, so that the condition number of A is not squared."""
    backend = linear.objective.backend
    singular, vectors = backend.svd(linear.triangle)
    cutoff = (EPS * max(len(singular), linear.objective.rows)) ** 2
    inverse = partial(_pseudoinverse, singular * singular, vectors, cutoff, backend)
    return refined(-inverse(linear.gradient), linear, inverse, linear.residual, linear.remainder)


def undamped_direction(linear: Linearisation, by_qr: bool = True) -> Array:
    """Return η = −G⁺g. An indefinite G is no AᵀA, so QR can't serve it."""
    backend = linear.objective.backend
    if linear.objective.bounds:  # the least damping that QR bears stands in for the pseudoinverse
        return damped_direction(linear, EPS * linear.objective.rows * linear.units)
    if (indefinite := linear.point.indefinite_gram()) is not None:
        return engd_direction(indefinite, linear.gradient, backend)
    return engd_direction_by_qr(linear) if by_qr else engd_direction(linear.gram, linear.gradient, backend)


def damped_direction(linear: Linearisation, damping: Array) -> Array:
    """Return η = −(G + diag(damping²))⁻¹g, or the best step within the bounds."""
    return linear.factor_within(damping, {}).solve(linear.residual, linear.remainder)


def _pseudoinverse(values: Array, vectors: Array, cutoff: float, backend: Backend, right: Array) -> Array:
    """Return Σ vᵢ(vᵢ·right)/λᵢ, over the eigenvalues above the cutoff."""
    kept = abs(values) > cutoff * abs(values).max()
    inverse = backend.xp.where(kept, 1 / backend.xp.where(kept, values, 1.0), 0.0)
    return backend.matmul(vectors.T, inverse * backend.matmul(vectors, right))
