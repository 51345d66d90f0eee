"""Whether θ is at a minimum."""

from math import inf, isfinite, sqrt

from .._backend import ROOT_ROUNDING, Array
from .._core import Linearisation, Objective, Point, damped_direction
from .._methods import Curvature

NOISE_SHARE = 0.05
"""A gain under this share of a misfit is only fitting noise."""

_STATIONARY, _STATIONARY_IF_LARGE = 1e-6, 1e-4
"""The largest relative decrement at a minimum, for a small model and for one that approximates a field."""
_MOST_CURVATURE = 1e3
"""This μ is beyond any true curvature, so a slope that shows even then needs no closer look."""


def stationarity(objective: Objective, point: Point, share: float = 1.0, noise: float = 0.0) -> float:
    """Return Newton's decrement over its allowance, which for data is at least a part of their `noise`.

    `share` is the part of the rows' norm that belongs to the terms that are being minimised.
    """
    linear = objective.linearise(point, share * _STATIONARY)
    reference = share * linear.reference
    if not isfinite(reference):
        return inf
    mu = objective.backend.xp.where(objective.redundant > 0, _STATIONARY_IF_LARGE, _STATIONARY)
    distance = _decrement(linear, share * mu * linear.units)
    is_large = objective.is_redundant or objective.is_piecewise
    allowed = max((_STATIONARY_IF_LARGE if is_large else _STATIONARY) * reference, NOISE_SHARE * noise)

    is_zero = objective.squares_only and point.residual_norm <= allowed
    if not (is_zero or objective.is_piecewise or (objective.is_redundant and distance)):
        rounding = ROOT_ROUNDING * point.size
        allowed = max(allowed, rounding)
        if _decrement(linear, _MOST_CURVATURE * linear.relative_scales) <= allowed:
            # G may be singular at a minimum, and can't tell one from a saddle.
            curvature = Curvature(linear)
            gain = point.energy - curvature.lowest(rounding * rounding).energy
            distance = max(min(distance, curvature.decrement), sqrt(2 * gain))
    if not allowed:
        return inf if distance else 0.0
    return distance / allowed


def _decrement(linear: Linearisation, damping: Array) -> float:
    return sqrt(abs(linear.objective.dot(linear.gradient, damped_direction(linear, damping))))
