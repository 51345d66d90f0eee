"""The one place that decides what the library may change, and so in which phase a solve begins.

Fixed        multipliers alone
Penalised    multipliers, their penalty, and ridges
Opening → Fourier → Training ⇄ Marching
                    Training → Resampling
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from .._core import Method
from .._discretisation import Discretiser
from .._methods import ENGD
from .._models import FourierFeatures, Network
from .._settings import Constraints, March, Reviews
from .enforcement import Fixed, Penalised
from .fourier import Opening
from .phase import Phase, Refinement
from .training import Marching, Training


class Scope(Enum):
    MULTIPLIERS = auto()
    PENALTIES = auto()
    EVERYTHING = auto()


class Adaptivity(NamedTuple):
    """A method, and the `adapt` that it was given."""

    method: Method[Any]
    adapt: bool | None

    @property
    def _damps_itself(self) -> bool:
        return isinstance(self.method, ENGD) and self.method.damping is None

    @property
    def scope(self) -> Scope:
        if self.adapt is None:
            return Scope.EVERYTHING if self._damps_itself else Scope.PENALTIES
        return Scope.EVERYTHING if self.adapt else Scope.MULTIPLIERS

    def first_phase(self, discretiser: Discretiser, start: Refinement, given: Sequence[int], is_new: bool) -> Phase:
        """`given` are the unknowns whose start was given. The start `is_new` unless an earlier run has trained it."""
        statement, chosen = discretiser.statement, start.chosen
        interval = Reviews.interval if self._damps_itself else Reviews.slow_interval
        if self.scope is Scope.MULTIPLIERS:
            return Fixed(interval, Constraints.interval_beside_data if self._damps_itself else interval)
        if self.scope is Scope.PENALTIES:
            return Penalised(interval)
        if chosen.window < 1:
            return Marching(Training(interval, restarts=1), March.first_stride)
        takes_full_steps = self._damps_itself and not getattr(self.method, "step", None)
        suits = statement.suits_fourier_features and all(isinstance(model, Network) for model in chosen.models)
        has_features = any(isinstance(model, FourierFeatures) for model in chosen.models)
        # Trained networks show that Fourier features have fallen short.
        tries_features = takes_full_steps and suits and (is_new or has_features)
        if tries_features or has_features:
            return Opening(Training(interval), tries_features, tuple(given))
        return Training(interval).on(discretiser, start)
