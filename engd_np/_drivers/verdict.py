"""The judgement of a march, on points that it never saw."""

from collections.abc import Sequence

import numpy as np

from .._adaptivity import Validation
from .._backend import Array
from .._discretisation import Stream
from .._geometry import Rule
from .._language import Field
from .._settings import Marching
from .evolution import Evolution
from .front import Front


class WindowValidation(Validation):
    """Its points are scattered, as each window's own would cost as much as the march."""

    def rule(self, term: int) -> Rule:
        return self.discretiser.rule(self.chosen, term, Marching.fresh_points, Stream.FRESH_POINTS, "random")

    def _seams(self, theta: Array) -> dict[int, float]:
        """They are in each window's own indicator."""
        return {}


def unbounded(evolution: Evolution, front: Front) -> Sequence[Field]:
    """Where windows give out: the fields that change far faster than they could have done all along."""
    rates = front.sizes.changes / front.length * abs(front.time - evolution.start)
    is_huge = front.sizes.peaks > np.finfo(float).max ** Marching.overflow
    return [field for field, own in zip(evolution.fields, (rates > Marching.unbounded) | is_huge, strict=True) if own]
