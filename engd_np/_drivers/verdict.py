"""The judgement of a march, on points that it never saw."""

from collections.abc import Sequence

import numpy as np

from .._adaptivity import Validation
from .._backend import Array
from .._discretisation import Stream
from .._geometry import Rule
from .._language import Field
from .._models import Windows
from .._settings import Marching, Remeshing
from .evolution import Evolution
from .front import Front


class WindowValidation(Validation):
    """Its points are scattered, as each window's own would cost as much as the march."""

    def rule(self, term: int) -> Rule:
        """What clashing data leave in thin cells and short windows soon fades, so those count less."""
        statement, count = self.discretiser.statement, Marching.fresh_points
        count = Remeshing.few_points if statement.programs[term].integrands else count
        rule = self.discretiser.rule(self.chosen, term, count, Stream.FRESH_POINTS, "random")
        mean = rule.mean.copy()
        for field in statement.fields[term]:
            model = self.chosen.models[statement.index[field]]
            if isinstance(model, Windows) and len(field._names) > 1 and set(field._names) <= set(rule.points):
                cells = model.mesh.locate(np.array([rule.points[name] for name in field._names]))
                shares, axis = model.mesh.shares[cells], model.mesh.time_axis
                mean = rule.mean * np.delete(shares, axis, axis=1).min(axis=1) * np.sqrt(shares[:, axis])
        return Rule(rule.points, rule.measure, mean / mean.sum())

    def _seams(self, theta: Array) -> dict[int, float]:
        """They are in each window's own indicator."""
        return {}


def unbounded(evolution: Evolution, front: Front) -> Sequence[Field]:
    """Where windows give out: the fields that change far faster than they could have done all along, or are a shock."""
    rates = front.sizes.changes / front.length * abs(front.time - evolution.start)
    least = rates.max() / Marching.unbounded if front.is_steep else Marching.unbounded
    is_huge = front.sizes.peaks > np.finfo(float).max ** Marching.overflow
    return [field for field, own in zip(evolution.fields, (rates > least) | is_huge, strict=True) if own]
