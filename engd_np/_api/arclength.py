"""Lengths and angles along a branch. A solution counts as a vector of samples, each over the size of its unknown."""

from collections.abc import Mapping
from itertools import compress
from math import inf, log, nan
from typing import NamedTuple

import numpy as np

from .._assembly.points import scattered_rule, stacked
from .._assembly.program import ignores_level
from .._assembly.statement import Statement
from .._backend import ROOT_ROUNDING, HostArray
from .._evidence.verdict import ACCURATE
from .._geometry import Locations
from .._language import Field, Unknown
from .._models import Model
from .stations import Pin, Station

_SAMPLES = 100
"""A field is sampled at so many scattered points, and at the centres of at most so many of its cells."""


class ConstantRange(NamedTuple):
    """The interval of the constant. Where its ends have one sign, the way is measured by logarithms."""

    first: float
    last: float

    @property
    def _is_logarithmic(self) -> bool:
        return min(self) > 0 or max(self) < 0

    def share(self, value: float) -> float:
        """Return how far a value is along the way. It is NaN for one of the wrong sign."""
        if not self._is_logarithmic:
            return (value - self.first) / (self.last - self.first)
        return log(value / self.first) / log(self.last / self.first) if value / self.first > 0 else nan

    def value(self, share: float) -> float:
        if share in (0, 1):
            return self.last if share else self.first
        if not self._is_logarithmic:
            return self.first + share * (self.last - self.first)
        return float(self.first * (self.last / self.first) ** share)

    def slope(self, value: float) -> float:
        """Return the derivative of the share."""
        return 1 / (value * log(self.last / self.first)) if self._is_logarithmic else 1 / (self.last - self.first)


class Sample(NamedTuple):
    """A station at some places."""

    values: Mapping[Unknown, HostArray]
    rates: Mapping[Unknown, HostArray]
    """Their derivatives in the station's level."""
    share: float
    rate: float
    """How far the constant is along its span, and the derivative of that."""


class Extent(NamedTuple):
    """What has been seen of an unknown."""

    low: float = inf
    high: float = -inf
    forecast: float = inf
    """The least change over the whole span that any tangent has foretold. It gives a size to one that starts level."""


def _places_in(field: Field, model: Model) -> Locations:
    """Cells are small where much happens, so their centres find a peak that scattered points would miss."""
    points = stacked(scattered_rule(field.domain, _SAMPLES).points, field._names)
    if model.meshed and field.domain._solid:
        centres = model.meshed.mesh.boxes.mean(axis=2)
        centres = centres[:: 1 + len(centres) // _SAMPLES].T
        points = np.hstack([points, centres[:, field.domain._inside(dict(zip(field._names, centres, strict=True)))]])
    return dict(zip(field._names, points, strict=True))


class Gauge:
    """The measure for one step, from a `station`. It knows the `extents` of the unknowns before that."""

    def __init__(
        self, statement: Statement, span: ConstantRange, station: Station, extents: Mapping[Unknown, Extent]
    ) -> None:
        self._statement = statement
        self._span = span
        self._models = {unknown: station.parts[unknown][0] for unknown in statement.unknowns}
        self._places = {
            unknown: _places_in(unknown, model) if isinstance(unknown, Field) else {}
            for unknown, model in self._models.items()
        }
        self._floating = {field for field in statement.all_fields if ignores_level(statement.programs, field)}
        """The fields whose level nothing fixes."""
        self.origin = self.sample(station)
        self.extents = {unknown: self._extent(unknown, extents.get(unknown, Extent())) for unknown in self._places}
        sizes = list(map(self._size, statement.unknowns))
        self.sizes = {
            unknown: max(sizes[index] for index in components)
            for unknown, components in zip(statement.unknowns, statement.components, strict=True)
        }

    def sample(self, station: Station) -> Sample:
        values, rates = {}, {}
        for unknown, places in self._places.items():
            both = np.array([station.solution(unknown, **places), station.rate(unknown, **places)]).reshape(2, -1)
            values[unknown], rates[unknown] = both - both.mean(axis=1, keepdims=True) * (unknown in self._floating)
        rate = self._span.slope(station.value) * station.rate(station.posed.constant)
        return Sample(values, rates, self._span.share(station.value), rate)

    def _extent(self, unknown: Unknown, before: Extent) -> Extent:
        origin, span = self.origin, self._span
        rate_of_constant = abs(origin.rate / span.slope(span.value(origin.share)))
        change = abs(origin.rates[unknown]).max() * abs(span.last - span.first)
        forecast = min(before.forecast, change / rate_of_constant) if rate_of_constant else before.forecast
        values = origin.values[unknown]
        return Extent(min(before.low, values.min()), max(before.high, values.max()), forecast)

    def _size(self, unknown: Unknown) -> float:
        """One that vanishes by symmetry holds only errors, so no size is far below what was expected."""
        low, high, forecast = self.extents[unknown]
        if isinstance(unknown, Field):
            least = ACCURATE * self._models[unknown].typical_size()
        else:
            least = ROOT_ROUNDING * (abs(unknown.start) or 1.0)
        return max(high - low, forecast, least, ROOT_ROUNDING * max(abs(low), abs(high))) or 1.0

    def _vector(self, values: Mapping[Unknown, HostArray], share: float) -> HostArray:
        """The constant comes last. Each unknown counts by its root mean square."""
        scaled = (one / (self.sizes[unknown] * np.sqrt(len(one))) for unknown, one in values.items())
        return np.concatenate([*scaled, [share]])

    def position(self, sample: Sample) -> HostArray:
        return self._vector(sample.values, sample.share)

    def tangent(self, sample: Sample) -> HostArray:
        """Return the derivative of the position in the station's level."""
        return self._vector(sample.rates, sample.rate)

    def fastest(self) -> Pin | None:
        """Return the value that changes fastest at the origin, for the size of its unknown."""
        rates = self.origin.rates
        unknowns = list(compress(rates, (unknown not in self._floating for unknown in rates)))
        if not unknowns:
            return None
        unknown = max(unknowns, key=lambda one: abs(rates[one]).max() / self.sizes[one])
        index = int(abs(rates[unknown]).argmax())
        return Pin(unknown, {name: float(places[index]) for name, places in self._places[unknown].items()})
