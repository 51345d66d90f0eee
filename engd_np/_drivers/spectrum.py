"""The eigenvalues of a pencil that are nearest to a number, by ARPACK, with every copy of a repeated one."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from .._settings import Modes
from .pencil import Pencil


class Spectrum(NamedTuple):
    """The nearest first. It has some more than were asked for."""

    values: Any
    vectors: Any
    """One to a column."""


def _largest(pencil: Pencil, locked: Any, count: int, start: Any, tol: float) -> tuple[Any, Any]:
    """Beside the invariant subspace that has been found so far."""
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

    def beside(vector: Any) -> Any:
        return vector - locked @ (locked.conj().T @ vector)

    operator = LinearOperator(
        (pencil.size,) * 2, lambda vector: beside(pencil.inverse_times(beside(vector))), dtype=pencil.dtype
    )
    room = min(2 * count + Modes.krylov, pencil.size)
    try:
        values, vectors = eigs(operator, count, v0=start, ncv=room, tol=tol, maxiter=Modes.restarts)
    except ArpackNoConvergence as error:
        values, vectors = error.eigenvalues, error.eigenvectors
    return values, vectors if pencil.dtype is complex else np.hstack([vectors.real, vectors.imag])


def nearest(pencil: Pencil, near: complex, count: int, start: Any, tol: float, rng: np.random.Generator) -> Spectrum:
    """One Krylov space holds one vector of each eigenspace. So the search starts anew until it finds nothing nearer."""
    basis = images = np.zeros((pencil.size, 0), pencil.dtype)
    found, wanted = Spectrum(np.zeros(0), basis), count + Modes.spare
    while wanted + basis.shape[1] + Modes.krylov < pencil.size:
        new = _largest(pencil, basis, wanted, start, tol)[1]
        if not (new := scipy.linalg.orth(new - basis @ (basis.conj().T @ new), Modes.independent)).size:
            break
        basis, images = np.hstack([basis, new]), np.column_stack([images, *map(pencil.inverse_times, new.T)])
        inverses, mixtures = scipy.linalg.eig(basis.conj().T @ images)
        is_finite = abs(inverses) > Modes.rounding * abs(inverses).max()
        values = pencil.shift + 1 / inverses[is_finite]
        order = np.lexsort((-values.imag, abs(values - near)))
        found = Spectrum(values[order], (images @ mixtures)[:, is_finite][:, order])
        if not is_finite.all():
            break
        start, wanted = pencil.inverse_times(rng.normal(size=pencil.size)), Modes.spare
        reach = abs(found.values[:count] - near).max() + abs(pencil.shift - near)
        following = _largest(pencil, basis, 1, start, Modes.rough_tol)[0]
        if len(values) >= count and (abs(following) * reach < 1 - Modes.margin).all():
            break
    return found
