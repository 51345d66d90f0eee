"""The gradient, the energy Gram matrix, and ENGD's direction."""

from collections.abc import Iterable

from .._backend import EPS, Array, Backend
from .objective import Linearisation


def gradient(linear: Linearisation, residual: Array, remainder: Array | None) -> Array:
    """g = Aᵀr + g₀."""
    return linear.vjp(residual) if remainder is None else linear.vjp(residual) + remainder


def energy_gram(blocks: Iterable[Array], size: int, backend: Backend, single: bool = False) -> Array:
    """G = AᵀA = Σ AₖᵀAₖ over blocks of rows, in N·P² operations. Only its upper triangle is formed."""
    total = None
    for rows in blocks:
        total = backend.gram(rows, total, single)
    return backend.xp.zeros((size, size)) if total is None else total


def engd_direction(gram: Array, gradient: Array, backend: Backend) -> Array:
    """η = −G⁺g. Eigenvalues below P·ε of the largest count as zero, as in `lstsq(G, g)`."""
    values, vectors = backend.eigh(gram)
    return -_pseudoinverse(values, vectors.T, EPS * len(gradient), gradient, backend)


def engd_direction_by_qr(linear: Linearisation) -> Array:
    """η = −G⁺g with G = RᵀR, refined once, so that the condition number of A is not squared."""
    backend = linear.objective.backend
    singular, vectors = backend.svd(linear.triangle)
    values, cutoff = singular * singular, (EPS * max(len(singular), linear.objective.rows)) ** 2
    step = -_pseudoinverse(values, vectors, cutoff, linear.gradient, backend)
    left = gradient(linear, linear.residual + linear.jvp(step), linear.remainder)
    return step - _pseudoinverse(values, vectors, cutoff, left, backend)


def undamped_direction(linear: Linearisation, by_qr: bool = True) -> Array:
    """η = −G⁺g. An indefinite G is no AᵀA, so QR can't serve it."""
    backend = linear.objective.backend
    if linear.objective.bounds:  # the least damping that QR bears stands in for the pseudoinverse
        return damped_direction(linear, EPS * linear.objective.rows * linear.units)
    if (indefinite := linear.point.indefinite_gram()) is not None:
        return engd_direction(indefinite, linear.gradient, backend)
    return engd_direction_by_qr(linear) if by_qr else engd_direction(linear.gram, linear.gradient, backend)


def damped_direction(linear: Linearisation, damping: Array) -> Array:
    """η = −(G + diag(damping²))⁻¹g, or the best step within the bounds."""
    return linear.factor_within(damping, {}).solve(linear.residual, linear.remainder)


def _pseudoinverse(values: Array, vectors: Array, cutoff: float, right: Array, backend: Backend) -> Array:
    """Σ vᵢ(vᵢ·right)/λᵢ, over the eigenvalues above the cutoff."""
    kept = abs(values) > cutoff * abs(values).max()
    inverse = backend.xp.where(kept, 1 / backend.xp.where(kept, values, 1.0), 0.0)
    return backend.matmul(vectors.T, inverse * backend.matmul(vectors, right))
