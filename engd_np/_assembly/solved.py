"""The unknowns of a solution, as what is given in other expressions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import HOST, Backend, HostArray
from .._geometry import Mesh
from .._language import Expression, Field, FieldValue, Parameter, Unknown, as_expression, solved, with_leaves
from .._models import Model, Orders, Part
from .outside import are_outside, has_region
from .stated_models import formula_of

_POINTS_AT_ONCE = 2**14
"""A model's tables at so many points take some megabytes."""


@dataclass(frozen=True, eq=False)
class FieldOfSolution:
    """Like the solution itself, it is NaN outside its domain, and on all of space it is zero beyond its cells."""

    field: Field
    part: Part
    backend: Backend = HOST
    """Only a user's own function can be tied to the device."""

    @property
    def mesh(self) -> Mesh | None:
        model = self.part[0].meshed
        return model.mesh if model else None

    @cached_property
    def _model(self) -> Model:
        return formula_of(self.field, self.backend) if self.part[0].is_users_function else self.part[0]

    def values(self, orders: Orders, *places: HostArray) -> HostArray:
        points, backend, found = np.array(places), self.backend, []
        theta = backend.asarray(self.part[1])
        for some in np.array_split(points, 1 + points.shape[1] // _POINTS_AT_ONCE, axis=1):
            jet = self._model.at(some, [orders], backend)(theta)
            found.append(backend.to_host(jet.values[orders]) * np.ones(some.shape[1]))
        values = np.concatenate(found)
        if self.mesh and self.field.domain._unbounded:
            values[self.mesh.are_beyond(points)] = 0.0
        if has_region(self.field):
            values[are_outside(self.field.domain, dict(zip(self.field._names, points, strict=True)))] = np.nan
        return values


class Givens:
    """It puts these parts in the places of their unknowns."""

    def __init__(self, parts: Mapping[Unknown, Part], backend: Backend = HOST) -> None:
        self._numbers: dict[Expression, float] = {}
        self._fields: dict[Field, FieldOfSolution] = {}
        for unknown, (model, theta) in parts.items():
            if isinstance(unknown, Parameter):
                self._numbers[unknown] = float(np.exp(theta[0]) if model.is_logarithm else theta[0])
            else:
                self._fields[unknown] = FieldOfSolution(
                    unknown, (model, theta), backend if model.is_users_function else HOST
                )

    def _replacement(self, leaf: Expression) -> Expression:
        if isinstance(leaf, FieldValue) and leaf._field in self._fields:
            return solved(self._fields[leaf._field], leaf._orders, *leaf._args)
        return as_expression(self._numbers.get(leaf, leaf))

    def __call__(self, expression: Expression) -> Expression:
        return with_leaves(expression, self._replacement)
