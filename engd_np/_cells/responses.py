"""The response of equations on cells to many sources, on one factorisation."""

from functools import cached_property

from .._backend import Array
from .._core import refined
from .._sparse.matrix import TiledMatrix
from .._sparse.multifrontal import Multifrontal, multifrontal_factor
from .projection import RANK_TOLERANCE


class Responses:
    """The `matrix` is the A of the equations. Several sources make the columns of a matrix."""

    def __init__(self, matrix: TiledMatrix) -> None:
        self._matrix = matrix

    @cached_property
    def _damping(self) -> Array:
        norms = self._matrix.squares**0.5
        return RANK_TOLERANCE * self._matrix.backend.xp.where(norms > 0, norms, 1.0)

    @cached_property
    def _factor(self) -> Multifrontal:
        return multifrontal_factor(self._matrix, self._damping)

    def solved(self, source: Array, is_rough: bool = False) -> Array:
        """Return −A⁺·source, by the semi-normal equations.

        They put ε/μ² into modes that A hardly sees. A second step on the damped problem takes that out, and a third
        on the plain one undoes the damping.
        """
        matrix, inverse = self._matrix, self._factor.inverse_times
        theta = -inverse(matrix.vjp(source))
        if is_rough:
            return theta
        theta = refined(theta, matrix, inverse, source, damping=self._damping)
        return refined(theta, matrix, inverse, source)
