"""Whether θ is at a minimum."""

from math import inf, isfinite, sqrt

from .._backend import Array
from .._core import Linearisation, Objective, Point, damped_direction
from .._methods import Curvature
from .._settings import Verdict


def stationarity(objective: Objective, point: Point, share: float = 1.0, noise: float = 0.0) -> float:
    """Newton's decrement over its allowance, which for data is at least a part of their `noise`.

    `share` is the part of the rows' norm that belongs to the terms that are being minimised.
    """
    small, large = Verdict.stationary
    linear = objective.linearise(point, share * small)
    if not isfinite(reference := share * linear.reference):
        return inf
    distance = _decrement(
        linear, share * objective.backend.xp.where(objective.redundant > 0, large, small) * linear.units
    )
    allowed = max(
        Verdict.stationary[objective.is_redundant or objective.is_piecewise] * reference, Verdict.share_of_noise * noise
    )
    is_zero = objective.squares_only and point.residual_norm <= allowed
    if not (is_zero or objective.is_piecewise or (objective.is_redundant and distance)):
        rounding = Verdict.energy_rounding * point.size
        allowed = max(allowed, rounding)
        if _decrement(linear, Verdict.most_curvature * linear.relative_scales) <= allowed:
            # G may be singular at a minimum, and can't tell one from a saddle.
            curvature = Curvature(linear)
            gain = point.energy - curvature.lowest(rounding * rounding).energy
            distance = max(min(distance, curvature.decrement), sqrt(2 * gain))
    return distance / allowed if allowed else inf if distance else 0.0


def _decrement(linear: Linearisation, damping: Array) -> float:
    return sqrt(abs(linear.objective.dot(linear.gradient, damped_direction(linear, damping))))
