"""What a problem says of its fields far out on all of space, and in which direction its time runs."""

import numpy as np

from .._backend import HostArray
from .._geometry import CLOUD_REACH, Locations, Rule
from .._language import ZERO, Domain, Expression, Field, FieldValue, Numeral, Parameter, as_expression, with_leaves
from .evaluator import Site, given_values
from .integrals import quadrature
from .points import scattered_rule
from .stated_models import frame
from .statement import Statement

_FAR = 1000.0
"""So many widths of a `Gaussian` from its centre, a source has shown how it ends."""
_FADED = 1e-3
"""It has vanished if it is there under this share of its greatest value."""
_SOURCE_POINTS = 4000
"""They find a source that is one percent as wide as it is far."""
_BEYOND_SOURCES = 1.3
"""The factor that leaves some room behind the last source."""
_RADII_OF_DRIFT, _STEEPENING = (5.0, 20.0), 1.5
"""Between so many widths, a linear drift over the radius stays as it is, and a quadratic one grows by 4."""


def _at_rest(leaf: Expression) -> Expression:
    return as_expression(leaf.start) if isinstance(leaf, Parameter) else ZERO


def _source(statement: Statement, term: int) -> Expression:
    """Return what drives a term while all fields are zero."""
    program = statement.programs[term]
    if term in statement.energies:
        slopes = [first for leaf, first in program.leaves_with_partials() if isinstance(leaf, FieldValue)]
        return with_leaves(sum((abs(first) for first in slopes), start=ZERO), _at_rest)
    return with_leaves(program.expression, _at_rest)


def _sizes(source: Expression, points: Locations) -> HostArray:
    """Where a factor overflows beside one that has vanished, the product counts as zero."""
    rule = Rule.uniform(points)
    values = given_values([source], Site.of(rule), quadrature(1.0))[source] * np.ones(len(rule))
    return np.where(np.isnan(values), 0.0, abs(values))


def _along_rays(domain: Domain, field: Field, count: int, radii: HostArray) -> tuple[Locations, HostArray]:
    """Return points at these radii in turn, in widths of the field's `Gaussian`, and the radius of each.

    Every other one lies on an axis, as a source may run along one.
    """
    points, rng = scattered_rule(domain, count).points, np.random.default_rng(0)
    names = [name for name in field._names if name in domain._unbounded]
    directions = rng.normal(size=(len(names), len(points[domain._names[0]])))
    directions[:, ::2] *= abs(directions[:, ::2]) == abs(directions[:, ::2]).max(axis=0)
    radii = np.resize(radii, directions.shape[1])
    offsets = dict(zip(names, radii * directions / np.linalg.norm(directions, axis=0), strict=True))
    moved = {
        name: centre + offsets[name] * half_width / CLOUD_REACH
        for name, centre, half_width in zip(field._names, *frame(field), strict=True)
        if name in offsets
    }
    return points | moved, radii


def _profile(statement: Statement, term: int, field: Field) -> tuple[HostArray, HostArray]:
    """Return the sizes of a term's source at many places on all of space, and their radii."""
    domain = statement.terms[term].domain
    if domain is None or domain._unbounded.isdisjoint(field._names) or statement.terms[term]._given:
        return np.zeros(1), np.zeros(1)
    steps = np.linspace(0, np.arcsinh(_FAR), _SOURCE_POINTS)
    points, radii = _along_rays(domain, field, _SOURCE_POINTS, np.sinh(steps))
    return _sizes(_source(statement, term), points), radii


def _reach_of_source(statement: Statement, term: int, field: Field) -> float:
    with np.errstate(all="ignore"):
        sizes, radii = _profile(statement, term, field)
    return float(radii[sizes > _FADED * sizes.max()].max(initial=0.0)) if sizes.max() < np.inf else _FAR


def decays(statement: Statement, field: Field) -> bool:
    """Return whether it is on all of space, and no term of the problem has a source far away."""
    reaches = (_reach_of_source(statement, term, field) for term in range(len(statement.terms)))
    return bool(field.domain._unbounded) and max(reaches) < _FAR / 2


def has_steep_drift(statement: Statement) -> bool:
    """Return whether the drift of a positive field's equation grows faster, far out, than that of any bell."""
    (term,), (field,) = statement.relative_programs, statement.all_fields
    partials = statement.programs[term].field_partials

    def size_of(order: int) -> Expression:
        return sum((abs(first) for leaf, first in partials.items() if sum(leaf._orders) == order), start=ZERO)

    steepness = with_leaves(size_of(1) / size_of(2), _at_rest)
    points, radii = _along_rays(field.domain, field, _SOURCE_POINTS, np.repeat(_RADII_OF_DRIFT, 2))
    with np.errstate(all="ignore"):
        slopes = _sizes(steepness, points) / radii
        near, far = (slopes[radii == radius].mean() for radius in _RADII_OF_DRIFT)
    return bool(far > _STEEPENING * near or far == np.inf)


def start_of_time(statement: Statement, term: int) -> tuple[str, float, float] | None:
    """Return the coordinate in which an inner equation evolves, with its first and its last value.

    The equation is of first order along it, and just one of its two faces has a condition.
    """
    domain = statement.terms[term].domain
    if domain is None or not statement.is_interior(term):
        return None
    leaves = statement.programs[term].field_partials
    orders = [dict(zip(leaf._field._names, leaf._orders, strict=True)) for leaf in leaves]
    for name, ends in domain._bounds.items():
        if name not in domain._unbounded and max(order.get(name, 0) for order in orders) == 1:
            held = [end for end in ends if _has_condition_at(statement, name, end)]
            if len(held) == 1:
                return (name, *ends) if held[0] == ends[0] else (name, ends[1], ends[0])
    return None


def _has_condition_at(statement: Statement, name: str, end: float) -> bool:
    for term, program in zip(statement.terms, statement.programs, strict=True):
        if term.domain and any(patch.box.get(name) == (end, end) for patch in term.domain._patches):
            return True
        places = (dict(zip(one._names, args, strict=True)) for one, args in program.sources if isinstance(one, Field))
        if any(place.get(name) is as_expression(end) for place in places):
            return True
    return False


def has_envelope(statement: Statement, field: Field) -> bool:
    """Return whether a field decays and is steady. One that evolves may spread or move, which no envelope follows."""
    return decays(statement, field) and not any(start_of_time(statement, term) for term in statement.terms_with[field])


def reach_of_sources(statement: Statement, field: Field) -> float:
    """Return how many widths from the centre its terms still have a large source, data or a condition."""
    centres, half_widths = (dict(zip(field._names, values, strict=True)) for values in frame(field))
    reach = 0.0
    for term in statement.terms_with[field]:
        stated = statement.terms[term]
        domain = stated._given or stated.domain
        places: dict[str, list[float]] = {name: [] for name in field.domain._unbounded}
        for one, args in statement.programs[term].sources:
            for name, arg in zip(field._names, args, strict=False):
                if one is field and name in places and isinstance(arg, Numeral):
                    places[name].append(arg._value)
        for name, values in places.items():
            values += domain._bounds[name] if domain and name in set(domain._names) - domain._unbounded else ()
            reach = max([reach, *(CLOUD_REACH * abs(at - centres[name]) / half_widths[name] for at in values)])

        reach = max(reach, _reach_of_source(statement, term, field))
    return _BEYOND_SOURCES * float(reach)
