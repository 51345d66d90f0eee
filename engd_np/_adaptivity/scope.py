"""The one place that decides what the library may change, and so in which phase a solve begins.

Fixed        multipliers alone
Penalised    multipliers, their penalty, and ridges
Opening → Fourier → Training ⇄ Marching
                    Training → Resampling
"""

from collections.abc import Sequence
from enum import Enum, auto
from math import inf
from typing import Any

from .._core import Method
from .._discretisation import Discretiser
from .._methods import ENGD
from .._models import FourierFeatures, Network
from .._settings import March, Reviews
from .enforcement import Fixed, Penalised
from .fourier import Opening
from .phase import Phase, Refinement
from .training import Marching, Training


class Scope(Enum):
    MULTIPLIERS = auto()
    PENALTIES = auto()
    EVERYTHING = auto()


def _damps_itself(method: Method[Any]) -> bool:
    return isinstance(method, ENGD) and method.damping is None


def scope_of(method: Method[Any], adapt: bool | None) -> Scope:
    if adapt is None:
        return Scope.EVERYTHING if _damps_itself(method) else Scope.PENALTIES
    return Scope.EVERYTHING if adapt else Scope.MULTIPLIERS


def first_phase(
    discretiser: Discretiser,
    method: Method[Any],
    adapt: bool | None,
    start: Refinement,
    given: Sequence[int],
    is_new: bool,
) -> Phase:
    """`given` are the unknowns whose start was given. The start `is_new` unless an earlier run has trained it."""
    statement, models, scope = discretiser.statement, start.chosen.models, scope_of(method, adapt)
    interval = Reviews.interval if _damps_itself(method) else Reviews.slow_interval
    if scope is not Scope.EVERYTHING:
        return (Fixed if scope is Scope.MULTIPLIERS else Penalised)(interval if statement.is_constrained else inf)
    if start.chosen.window < 1:
        return Marching(Training(interval, restarts=1), March.first_stride)
    has_features = any(isinstance(model, FourierFeatures) for model in models)
    takes_full_steps = isinstance(method, ENGD) and method.damping is None and method.step is None
    suits = statement.suits_fourier_features and all(isinstance(model, Network) for model in models)
    # Trained networks show that Fourier features have fallen short.
    tries_features = takes_full_steps and suits and (is_new or has_features)
    if tries_features or has_features:
        return Opening(Training(interval), tries_features, tuple(given))
    return Training(interval).on(discretiser, start)
