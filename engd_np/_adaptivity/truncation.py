"""A problem on all of space, solved on a box that is widened until the solution has decayed at its walls.

Up to three coordinates, that gives it the cells, the windows and their error estimates. A map of the line to an
interval would let in solutions that decay only like a power, of which an equation with a strong drift has many.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np

from .._assembly.discretisation import Discretisation
from .._assembly.far_field import decays, has_envelope, reach_of_sources
from .._assembly.points import scattered_rule, stacked
from .._assembly.scaling import Probe
from .._assembly.start import Start, first_discretisation
from .._assembly.stated_models import frame
from .._assembly.statement import Statement
from .._assembly.suitability import axis_orders
from .._backend import TINY, HostArray
from .._evidence.verdict import ACCURATE, Evidence, Finding, unchecked
from .._geometry import CLOUD_REACH, SPACE, Bounds
from .._io.record import Estimate, Record
from .._language import Field, Problem, Residual, Term, coordinate
from .._language.truncation import expression_within, field_within, new_walls, truncated
from .._models import Approximation, Part
from .._resumable import resumable
from .request import Request

_FIRST_REACH = 6.0
"""In widths of the `Gaussian`. A bell of that width has fallen to 1e-8 there."""
_LEAST_WIDENING, _BLIND_WIDENING, _MOST_WIDENING = 1.5, 3.0, 16.0
"""The factors on the reach. The second is for a field that shows no decay at all."""
_MOST_BOXES_ON_LINE, _MOST_BOXES = 7, 3
"""Each is a solve. On a line they are cheap, and follow even a decay like 1/x to some digits."""
_RIM = 0.1
"""The tail is read in this share of the box. There the wall's condition has left this share of it at least."""
_TAIL_POINTS = 4000
_NEGLIGIBLE = 1e-11
"""A smaller tail can't be told from a solution's rounding."""


@resumable
class TruncatedState(NamedTuple):
    reach: float
    boxes: int
    influence: float
    of_engine: Any


def _values_of(part: Part, places: HostArray) -> HostArray:
    """Return those of an earlier solution, which beyond its own cells is zero."""
    model, theta = part
    values = model.values(theta, places)
    return np.where(model.meshed.mesh.are_beyond(places), 0.0, values) if model.meshed else values


def _periodic(field: Field, walls: list[Any], name: str, order: int, bounds: Bounds) -> Iterator[Residual]:
    for count in range(order):
        slope = field.diff(*[coordinate(name)] * count) if count else field
        yield Residual(slope - slope.at(**{name: bounds[name][1]}), walls[0])


def _clamped(field: Field, walls: list[Any], name: str, order: int) -> Iterator[Residual]:
    for count in range(ceil(order / 2)):
        slope = field.diff(*[coordinate(name)] * count) if count else field
        yield from (Residual(slope, wall) for wall in walls)


@dataclass(frozen=True, eq=False)
class Truncation:
    whole: Statement
    reach: float
    """The box's half-width, in widths of the `Gaussian`."""
    boxes: int = 1
    """How many there have been, with this one."""
    influence: float = 1.0
    """The share of its tail that reaches where the solution is wanted, as the last widening has shown."""

    @staticmethod
    def first(statement: Statement) -> "Truncation | None":
        """Return None unless the library chooses all models, they could be cells, and the fields decay."""
        fields = [field for field in statement.all_fields if field.domain._unbounded]
        if not (fields and statement.is_open and all(decays(statement, field) for field in fields)):
            return None
        if any(len(field._names) > SPACE for field in statement.all_fields):
            return None
        return Truncation(statement, max(_FIRST_REACH, *(reach_of_sources(statement, field) for field in fields)))

    @cached_property
    def bounds(self) -> Bounds:
        bounds = {}
        for field in self.whole.all_fields:
            for name, centre, half_width in zip(field._names, *frame(field), strict=True):
                if name in field.domain._unbounded:
                    reach = self.reach * half_width / CLOUD_REACH
                    bounds[name] = centre - reach, centre + reach
        return bounds

    @cached_property
    def fields(self) -> Mapping[Field, Field]:
        """The one on the box for each on all of space."""
        return {field: field_within(field, self.bounds) for field in self.whole.all_fields if field.domain._unbounded}

    def _conditions(self) -> Iterator[Residual]:
        """Fields vanish at the new walls. Where an evolution has odd orders, which walls need what depends on signs.

        It is then periodic, which suits any order.
        """
        orders = {field: dict(zip(field._names, axis_orders(self.whole, field), strict=True)) for field in self.fields}
        for name in self.bounds:
            has_odd_order = any(of_field.get(name, 0) % 2 for of_field in orders.values())
            for field, inner in self.fields.items():
                if name in field.domain._unbounded:
                    walls, order = list(new_walls(field.domain, self.bounds, name)), orders[field][name]
                    if has_odd_order and not has_envelope(self.whole, field):
                        yield from _periodic(inner, walls, name, order, self.bounds)
                    else:
                        yield from _clamped(inner, walls, name, order)

    @cached_property
    def statement(self) -> Statement:
        terms: dict[str, Term] = {}
        for name, term in self.whole.written.items():
            terms[name] = copy(term)
            terms[name].expression = term.expression._mapped(
                partial(expression_within, bounds=self.bounds, fields=self.fields)
            )
            if term.domain is not None and term.domain._unbounded <= set(self.bounds):
                terms[name].domain = truncated(term.domain, self.bounds)
        terms |= {f"decay {index}": term for index, term in enumerate(self._conditions())}
        return Statement(Problem(**terms))

    def request(self, whole: Request) -> Request:
        """Return the request on this box. Earlier solutions are on other boxes, so they become guesses."""
        guesses = {self.fields.get(field, field): guess for field, guess in whole.start.guesses.items()}
        parts, saved = {}, self._saved(whole.saved)
        for unknown, part in whole.start.parts.items():
            if isinstance(unknown, Field) and unknown in self.fields and not saved:
                guesses[self.fields[unknown]] = partial(_values_of, part)
            else:
                parts[self.fields.get(unknown, unknown) if isinstance(unknown, Field) else unknown] = part
        return replace(
            whole,
            assembler=whole.assembler._replace(statement=self.statement),
            probe=Probe(self.statement, whole.assembler.backend),
            start=Start(parts, guesses, bool(saved) and whole.start.is_trained),
            saved=saved,
        )

    def _saved(self, record: Record | None) -> Record | None:
        if not (record and record.discretisation and isinstance(record.state, TruncatedState)):
            return None
        return record._replace(discretisation=_of(self.statement, record.discretisation), state=record.state.of_engine)

    def whole_record(self, record: Record) -> Record:
        assert record.discretisation
        state = TruncatedState(self.reach, self.boxes, self.influence, record.state)
        return record._replace(discretisation=_of(self.whole, record.discretisation), state=state, point=None)

    def tail(self, solution: Approximation) -> float:
        """Return about how large the fields would be at the walls, relative to their greatest values."""
        rims, greatest = np.zeros((2, len(solution.models)))
        for field, inner in self.fields.items():
            index = self.whole.index[field]
            model, theta = solution.parts[index]
            places = stacked(scattered_rule(inner.domain, _TAIL_POINTS).points, field._names)
            centre, half_width = np.array(frame(inner))[..., None]
            offsets = abs((places - centre) / half_width)[[name in field.domain._unbounded for name in field._names]]
            sizes = abs(model.values(theta, places))
            wanted = stacked(scattered_rule(field.domain).points, field._names)
            rims[index] = sizes[offsets.max(axis=0) > 1 - _RIM].max() / _RIM
            greatest[index] = max(sizes.max(), abs(model.values(theta, wanted)).max())
        pairs = zip(rims, self.whole.components, strict=True)
        return float(np.max([rim / (greatest[components].max() + TINY) for rim, components in pairs]))

    @staticmethod
    def is_felt(tail: float, error: float) -> bool:
        """Return whether a tail is more than what a solution's own error would leave there."""
        return tail > max(error, _NEGLIGIBLE) / _RIM

    def wider(self, tail: float, error: float) -> "Truncation | None":
        """Return the next box, or None if the tail is lost in the solution's `error`, or boxes have not helped."""
        is_line = all(len(field._names) == 1 for field in self.fields)
        if not self.is_felt(tail * self.influence, error) or self.boxes >= (
            _MOST_BOXES_ON_LINE if is_line else _MOST_BOXES
        ):
            return None
        factor = (
            log(max(error, _NEGLIGIBLE)) / log(tail) if tail < 1 else _BLIND_WIDENING
        )  # as if the decay were exponential
        if self.boxes > 1:
            factor *= factor
        return Truncation(self.whole, self.reach * min(max(factor, _LEAST_WIDENING), _MOST_WIDENING), self.boxes + 1)


def _of(statement: Statement, discretisation: Discretisation) -> Discretisation:
    """Return it for the other of the two problems. They differ by the conditions at the end."""
    weights = discretisation.weights[: len(statement.terms)]
    other = first_discretisation(statement, discretisation.approximation, discretisation.seed, weights)
    return other._replace(density=discretisation.density)


def with_tail(evidence: Evidence, tail: float, influence: float) -> Evidence:
    """Count what the box has cut off."""
    if evidence.finding is not Finding.ESTIMATED or not Truncation.is_felt(tail, evidence.error * _RIM):
        return evidence
    if not tail <= ACCURATE and Truncation.is_felt(tail * influence, ACCURATE * _RIM):
        why = f"far out it still has {tail:.0e} of its size, and only a solution that decays is sought on all of space"
        return unchecked(why, "Subtract its limit or its growth from the field, or give the Gaussian a larger width.")

    def estimate() -> Estimate | None:
        found = evidence.estimate()
        return found and found._replace(relative=max(found.relative, tail * influence))

    return evidence._replace(error=max(evidence.error, tail * influence), estimate=estimate)
