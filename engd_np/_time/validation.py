"""The residuals of a march, on points that it never saw."""

from typing import cast

import numpy as np

from .._assembly.discretisation import Stream
from .._assembly.points import stacked
from .._backend import Array
from .._evidence.comparison import POINTS_PER_COORDINATE
from .._evidence.validation import Validation
from .._geometry import Rule
from .._language import Expression, FieldValue, Numeral
from .model import Windows

_POINTS_WITH_INTEGRAL = 16
"""A term with an integral gets few, as its nodes multiply them."""
_START_FLOOR = 1e-2
"""A condition on a value of zero is judged by this share of the field's size in its window."""


class WindowValidation(Validation):
    """Its points are scattered, as each window's own would cost as much as the march."""

    def rule(self, term: int) -> Rule:
        """What clashing data leave in thin cells and short windows soon fades, so those count less."""
        statement = self.assembler.statement
        domain = statement.terms[term].domain
        if statement.programs[term].integrands:
            count = _POINTS_WITH_INTEGRAL
        else:
            count = max(POINTS_PER_COORDINATE * domain._dimension, 1) if domain else 1
        rule = self.assembler.rule(self.discretisation, term, count, Stream.FRESH_POINTS, "random")
        mean = rule.mean
        for field in statement.fields[term]:
            if len(field._names) > 1 and set(field._names) <= set(rule.points):
                mesh = cast(Windows, self.discretisation.models[statement.index[field]]).mesh
                shares = mesh.shares[mesh.locate(stacked(rule.points, field._names))]
                in_space, in_time = np.delete(shares, mesh.time_axis, axis=1), shares[:, mesh.time_axis]
                mean = rule.mean * in_space.min(axis=1) * np.sqrt(in_time)
        return Rule(rule.points, rule.measure, mean / mean.sum())

    def _natural_size(self, leaf: Expression, spreads: dict[int, tuple[float, float]]) -> float:
        """A value at one time is judged by the field's size in that window, as it may be far larger in others."""
        moment = leaf._args[0] if isinstance(leaf, FieldValue) and len(leaf._args) == 1 else None
        if not (isinstance(leaf, FieldValue) and isinstance(moment, Numeral)):
            return super()._natural_size(leaf, spreads)
        index, layout = self.assembler.statement.index[leaf._field], self._context.layout
        model = layout.meshed[index]
        (window,) = model.mesh.locate(np.array([[moment._value]]))
        series = self.discretisation.theta[layout.spans[index]].reshape(len(model.mesh), -1)[window]
        size = _START_FLOOR * model.scale * abs(series).max()
        return float(size / model.mesh.widths[window, 0] ** leaf._orders[0])

    def _jumps(self, theta: Array) -> dict[int, float]:
        """They are in each window's own indicator."""
        return {}
