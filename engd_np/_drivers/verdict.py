"""The judgement of a march, on points that it never saw."""

from collections.abc import Sequence

import numpy as np

from .._adaptivity import Review, Validation
from .._backend import Array
from .._discretisation import Stream
from .._geometry import Mesh, Rule
from .._language import Constant, Expression, Field, FieldValue
from .._models import Windows
from .._settings import Estimation, Marching, Remeshing
from .distributed import Distributed
from .evolution import NOWHERE, POINT, Evolution
from .front import Front, Inputs
from .regions import Region


class WindowValidation(Validation):
    """Its points are scattered, as each window's own would cost as much as the march."""

    def rule(self, term: int) -> Rule:
        """What clashing data leave in thin cells and short windows soon fades, so those count less."""
        statement, domain = self.discretiser.statement, self.discretiser.statement.terms[term].domain
        count = Marching.fresh_points * (domain._dimension if domain else 0) or 1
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

    def _natural_size(self, leaf: Expression, spreads: dict[int, tuple[float, float]]) -> float:
        """A value at one time is judged by the field's size in that window, as it may be far larger in others."""
        if isinstance(leaf, FieldValue) and len(leaf._args) == 1 and isinstance(moment := leaf._args[0], Constant):
            model = self.chosen.models[index := self.discretiser.statement.index[leaf._field]]
            assert isinstance(model, Windows)
            (window,) = model.mesh.locate(np.array([[moment._value]]))
            series = self._theta[self._context.layout.spans[index]].reshape(len(model.mesh), -1)[window]
            size = Marching.start_floor * model.scale * abs(series).max()
            return float(size / model.mesh.widths[window, 0] ** leaf._orders[0])
        return super()._natural_size(leaf, spreads)

    def review(self, theta: Array, with_fit: bool) -> Review:
        self._theta = self.discretiser.backend.to_host(theta)
        return super().review(theta, with_fit)

    def _seams(self, theta: Array) -> dict[int, float]:
        """They are in each window's own indicator."""
        return {}


def lacks_conditions(evolution: Evolution, inputs: Inputs, sizes: Sequence[float]) -> bool:
    """Whether those on its boundary leave it free. `sizes` are its fields'."""
    if not (degree := Estimation.probe_degrees.get(evolution.dimension)):
        return False
    meshes = tuple(
        POINT
        if space is NOWHERE
        else Mesh(np.array([list(space._bounds.values())]), np.full((1, space._dimension), degree))
        for space in evolution.groups
    )
    regions = [Region.bare(evolution, space) for space in evolution.groups]
    return Distributed(evolution, regions, inputs, 2).lacks_conditions(meshes, np.array(sizes))


def unbounded(evolution: Evolution, front: Front) -> Sequence[Field]:
    """Where windows give out: the fields that change far faster than they could have done all along, or are a shock."""
    rates = front.sizes.changes / front.length * abs(front.time - evolution.start)
    least = rates.max() / Marching.unbounded if front.is_steep else Marching.unbounded
    is_huge = front.sizes.peaks > np.finfo(float).max ** Marching.overflow
    return [field for field, own in zip(evolution.fields, (rates > least) | is_huge, strict=True) if own]
