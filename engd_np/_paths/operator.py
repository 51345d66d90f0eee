"""A scalar equation and its conditions, linearised about a solution."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._assembly.points import rule_at
from .._assembly.program import Context
from .._assembly.sampling import Bundle
from .._backend import AMPLIFIED_ROUNDING, TINY, HostArray
from .._evidence.verdict import UncheckableError
from .._language import Expression, Field
from .._networks.channels import Axes, axes_of
from .equation import partials_in

_KEPT_EXPRESSIONS = 8


class Coefficients(NamedTuple):
    """Those of a:∇²δ + b·∇δ + c·δ. The last axis runs over the points."""

    diagonal: HostArray
    """That of a."""
    mixed: dict[tuple[int, int], HostArray]
    """Its entries below the diagonal, where they are not zero as written."""
    drift: HostArray
    rate: HostArray

    def spread(self, noise: HostArray) -> HostArray:
        """Return √(2a)·noise.

        Raises:
            UncheckableError: If a has a negative eigenvalue, as it has for waves.
        """
        indefinite = UncheckableError("paths need an equation that is elliptic or parabolic")
        if (self.diagonal < -AMPLIFIED_ROUNDING * self.diagonal.max(axis=1, keepdims=True)).any():
            raise indefinite
        roots = np.sqrt(abs(self.diagonal))
        if not self.mixed:
            return np.asarray(2**0.5 * roots * noise)

        # The correlations are free of units, and a slightly larger diagonal lets them be singular.
        correlations = np.tile((1 + AMPLIFIED_ROUNDING) * np.eye(len(roots)), (noise.shape[1], 1, 1))
        for (row, column), entry in self.mixed.items():
            correlations[:, row, column] = entry / (roots[row] * roots[column] + TINY)
        if (correlations == correlations[0]).all():
            correlations = correlations[:1]
        try:
            factors = np.linalg.cholesky(correlations)
        except np.linalg.LinAlgError as error:
            raise indefinite from error
        return np.asarray(2**0.5 * roots * (factors @ noise.T[..., None])[..., 0].T)


@lru_cache(_KEPT_EXPRESSIONS)
def _compiled(field: Field, expression: Expression) -> tuple[Bundle, Bundle, dict[Axes, Expression]]:
    """Return the expression, its partials, and those by the axes along which their leaves are differentiated."""
    partials = partials_in(field, expression)
    by_axes = {axes_of(leaf._orders): partials[leaf] for leaf in partials}
    return Bundle([expression]), Bundle(list(partials.values())), by_axes


class LinearisedOperator:
    """An expression in one field, about a solution. The other unknowns stay as they are."""

    def __init__(self, field: Field, expression: Expression, theta: HostArray, context: Context) -> None:
        self._names = field._names
        self._theta = theta
        self._context = context
        self._expression = expression
        self._residual, self._coefficients, self._partials = _compiled(field, expression)

    def residuals(self, places: HostArray) -> HostArray:
        values = self._residual.values(rule_at(places, self._names), self._theta, self._context)
        return np.asarray(values[self._expression] * np.ones(places.shape[1]))

    def coefficients(self, places: HostArray, sign: float = 1.0) -> Coefficients:
        """Return those of the expression times a sign."""
        values = self._coefficients.values(rule_at(places, self._names), self._theta, self._context)
        found = Coefficients(np.zeros(places.shape), {}, np.zeros(places.shape), np.zeros(places.shape[1]))
        for axes, partial in self._partials.items():
            value = sign * values[partial]
            if not axes:
                found.rate[:] = value
            elif len(axes) == 1:
                found.drift[axes[0]] = value
            elif axes[0] == axes[1]:
                found.diagonal[axes[0]] = value
            else:
                found.mixed[axes[1], axes[0]] = value / 2
        return found
