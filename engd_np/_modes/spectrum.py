"""The eigenvalues of a pencil that are nearest to a number, by ARPACK, with every copy of a repeated one."""

from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from .._backend import AMPLIFIED_ROUNDING, AS_GOOD_AS_ZERO, FORMULA_ROUNDING
from .._deadline import check_deadline
from .pencil import Pencil

SPARE_MODES = 3
"""So many are found beyond those asked for, so that a coarse mesh hides none."""
ROUGH_ARPACK_TOL = 1e-3
"""It serves where a search only shows that the next eigenvalue is farther off."""
EIGENVALUE_MARGIN = 3e-3
"""Such a search tells eigenvalues apart if they differ by this share."""
_LEAST_SPARE_VECTORS = 10
"""Arnoldi's basis has at least so many vectors beyond the modes."""
_MOST_RESTARTS = 30
"""A search that takes more has met a continuum."""
_UNREFINED_TOL = 1e-10
"""Above this tolerance one solve will do for a product, unless cells are cut."""
_MOST_COPIES = 24
"""A cube's eigenvalues have 6 or 12 copies. With more than this, there is a continuum."""


class Spectrum(NamedTuple):
    """The nearest first. Each vector, and each source, is a column."""

    values: Any
    vectors: Any
    sources: Any


class Subspace:
    """The sources of the modes that have been found, with an orthonormal basis. `tol` is ARPACK's."""

    def __init__(self, pencil: Pencil, near: complex, tol: float, rng: np.random.Generator) -> None:
        self.tol = max(tol, FORMULA_ROUNDING)
        self._pencil = pencil
        self._near = near
        self._rng = rng
        self._basis = np.zeros((pencil.size, 0), pencil.dtype)

    def _beside(self, sources: Any) -> Any:
        return sources - self._basis @ (self._basis.conj().T @ sources)

    def _next(self, source: Any, is_rough: bool = True) -> Any:
        check_deadline()
        return self._beside(self._pencil.source(self._pencil.solved(self._beside(source), is_rough)))

    def _largest(self, count: int, start: Any, tol: float, is_rough: bool) -> tuple[Any, Any]:
        from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigs

        product = partial(self._next, is_rough=is_rough)
        operator = LinearOperator((self._pencil.size,) * 2, product, dtype=self._pencil.dtype)
        room = min(count + max(count, _LEAST_SPARE_VECTORS), self._pencil.size)
        # ARPACK draws a vector whenever its space closes. Before SciPy 1.17, it had a fixed seed of its own.
        seeded = {"rng": self._rng.spawn(1)[0]} if "rng" in signature(eigs).parameters else {}
        try:
            values, sources = eigs(operator, count, v0=start, ncv=room, tol=tol, maxiter=_MOST_RESTARTS, **seeded)
        except ArpackNoConvergence as error:
            values, sources = error.eigenvalues, error.eigenvectors
        except ArpackError:  # the map takes all that is left to zero, so there is no further finite eigenvalue
            values, sources = np.zeros(0), np.zeros((self._pencil.size, 0), self._pencil.dtype)
        return values, sources if self._pencil.dtype is complex else np.hstack([sources.real, sources.imag])

    def ritz_values(self, start: Any, count: int) -> Any:
        """Return rough eigenvalues from so many of Arnoldi's steps, the nearest first. ARPACK keeps its own hidden."""
        basis, images = start[:, None] / np.linalg.norm(start), []
        for _ in range(count):
            images.append(self._next(basis[:, -1]))
            orthonormal, _ = np.linalg.qr(np.column_stack([basis, images[-1]]))
            basis = np.column_stack([basis, orthonormal[:, -1]])
        values = self._pencil.shift + 1 / np.linalg.eigvals(basis[:, :count].conj().T @ np.transpose(images))
        return values[np.argsort(abs(values - self._near))]

    def extended(self, count: int, start: Any) -> Spectrum:
        """Add so many more modes, or all that are left, and return the spectrum of all."""
        pencil = self._pencil
        is_rough = self.tol > _UNREFINED_TOL and not pencil.is_cut
        _, sources = self._largest(count, start, self.tol, is_rough)
        if sources.size:
            self._basis = np.hstack([self._basis, scipy.linalg.orth(self._beside(sources), AMPLIFIED_ROUNDING)])
        if not self._basis.size:
            return Spectrum(np.zeros(0), None, None)

        images = pencil.source(pencil.solved(self._basis))
        inverses, mixtures = scipy.linalg.eig(self._basis.conj().T @ images)
        is_finite = abs(inverses) > AS_GOOD_AS_ZERO * abs(inverses).max()
        values = pencil.shift + 1 / inverses[is_finite]
        order = np.lexsort((-values.imag, abs(values - self._near)))
        sources = (images @ (mixtures / inverses))[:, is_finite][:, order]
        vectors = pencil.solved(sources)
        kept = pencil.has_source(vectors)
        return Spectrum(values[order][kept], vectors[:, kept], sources[:, kept])

    def completed(self, found: Spectrum, count: int) -> Spectrum:
        """A Krylov space has one vector of each eigenspace, so this starts anew until it finds nothing nearer."""
        most = min(self._pencil.size - _LEAST_SPARE_VECTORS, count + _MOST_COPIES)
        while count <= len(found.values) < most and len(found.values) == self._basis.shape[1]:
            reach = abs(found.values[:count] - self._near).max() + abs(self._pencil.shift - self._near)
            start = self._next(self._rng.normal(size=self._pencil.size))
            next_inverse, _ = self._largest(1, start, ROUGH_ARPACK_TOL, is_rough=True)
            if (abs(next_inverse) * reach < 1 - EIGENVALUE_MARGIN).all():
                break
            known = len(found.values)
            found = self.extended(SPARE_MODES, start)
            if len(found.values) == known:
                break
        return found


def vectors_of(pencil: Pencil, spectrum: Spectrum) -> Any:
    """For real fields, a conjugate pair gives a real and an imaginary part. A repeated eigenvalue may split so."""
    vectors = spectrum.vectors
    return vectors if pencil.dtype is complex else np.where(spectrum.values.imag < 0, vectors.imag, vectors.real)


def mixture(pencil: Pencil, spectrum: Spectrum) -> Any:
    """Return a vector whose source has as much of each mode."""
    return vectors_of(pencil, spectrum) @ abs(spectrum.values - pencil.shift)
