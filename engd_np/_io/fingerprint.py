"""The numbers of a problem, as version 2 of the format records them.

They depend only on what the user wrote: each domain's construction, the data, and each term's values
with fixed stand-ins for the unknowns. The points for those values are saved with them, so it doesn't
matter how they were chosen. Nor does the form that the library gives an expression.
"""

import zlib
from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.evaluator import Site, given_values
from .._assembly.program import Program
from .._assembly.sampling import evaluate
from .._assembly.stated_models import stated_part
from .._assembly.statement import Statement
from .._backend import Backend
from .._geometry import Rule, join, scatter
from .._language import Call, Data, Domain, Field, FieldValue, Inside, Integral, Numeral, Parameter, Points, walk

OTHER_OPTIONS = "its networks, derivatives, points, weights or bounds differ"
OTHER_NUMBERS = "its coefficients, data or domains differ"

_TOLERANCE = 1e-11
"""The numbers may have been computed on another machine."""
_POINTS, _PATCHES, _NODES = 16, 4, 4
"""A term is taken at so many points of so many patches, and an integral at so many nodes. These are the format."""


def _checksum(values: Any) -> float:
    """It tells signs and places apart, and nothing in it cancels."""
    finite = np.nan_to_num(np.atleast_1d(values), posinf=0, neginf=0)
    return float((abs(finite) + finite / 2) @ np.linspace(1, 2, len(finite)))


def take(statement: Statement, backend: Backend) -> dict[str, Any]:
    domains = _domains(statement)
    points = {domain: _some_points(domain) for domain in set(domains) if not isinstance(domain, Points)}
    places = [points.get(domain) for domain in domains]
    found = {"version": 2, "options": _options(statement), "places": places} | _constructions(domains)
    return found | {"values": _values(statement, places, backend)} | _constants(statement)


def difference(saved: Mapping[str, Any], statement: Statement, backend: Backend) -> str | None:
    if saved["options"] != _options(statement):
        return OTHER_OPTIONS
    constructions, constants = _constructions(_domains(statement)), _constants(statement)
    is_same = (
        constructions["domains"] == saved["domains"]
        and _agree(constructions["domain_numbers"], saved["domain_numbers"])
        and _agree(_values(statement, saved["places"], backend), saved["values"])
        # A narrow feature may fall between the points. In expressions of one form, its constants give it away.
        and (constants["form"] != saved["form"] or _agree(constants["constants"], saved["constants"]))
    )
    return None if is_same else OTHER_NUMBERS


def _agree(numbers: list[float], saved: list[float]) -> bool:
    return len(numbers) == len(saved) and np.allclose(numbers, saved, rtol=_TOLERANCE, atol=0, equal_nan=True)


def _options(statement: Statement) -> list[Any]:
    fields = [one for one in statement.unknowns if isinstance(one, Field)]
    terms = [[term.weight, term.points if isinstance(term.points, int) else None] for term in statement.terms]
    parameters = [one for one in statement.unknowns if isinstance(one, Parameter)]
    bounds = [[bound if np.isfinite(bound) else None for bound in one.bounds] for one in parameters]
    is_bounded = any(pair != [None, None] for pair in bounds)
    networks = [[list(field._hidden or ()), field._activation] for field in fields]
    return terms + networks + (bounds if is_bounded else [])


def _domains(statement: Statement) -> list[Domain]:
    """Return one for each use, so that it doesn't matter which of them are the same object."""
    found = [place for term in statement.terms for place in (term.domain, term.points) if isinstance(place, Domain)]
    found += [one.domain for one in statement.unknowns if isinstance(one, Field)]
    nodes = (node for term in statement.terms for node in walk([term.expression]))
    return found + [node._domain for node in nodes if isinstance(node, Integral | Inside)]


def _constructions(domains: list[Domain]) -> dict[str, Any]:
    numbers: list[float] = []

    def words(value: Any) -> Any:
        if isinstance(value, Domain):
            _, args, options = value._recipe
            return [value._construction, *map(words, args), *([name, words(one)] for name, one in options.items())]
        if hasattr(value, "__geo_interface__"):
            import shapely

            value = shapely.get_coordinates(value).ravel()
        numbers.extend(np.ravel(value).tolist() if np.size(value) <= 2 else [_checksum(value)])
        return int(np.size(value))

    return {"domains": list(map(words, domains)), "domain_numbers": numbers}


def _some_points(domain: Domain) -> dict[str, list[float]]:
    patches = domain._patches[:: ceil(len(domain._patches) / _PATCHES)]
    for count in (_POINTS, _POINTS**3):  # little may be left of a patch
        points = join([scatter(patch, count) for patch in patches])
        if found := len(points[domain._names[0]]):
            break
    return {name: values[:: max(1, found // _POINTS)].tolist() for name, values in points.items()}


def _values(statement: Statement, places: list[Any], backend: Backend) -> list[float]:
    rules = {
        domain: Rule.uniform(domain._locations if isinstance(domain, Points) else {k: np.array(at[k]) for k in at})
        for domain, at in zip(_domains(statement), places, strict=True)
    }

    def nodes(leaf: Integral) -> Rule:
        return rules[leaf._domain] if isinstance(leaf._domain, Points) else rules[leaf._domain][:_NODES]

    def site(domain: Domain | None) -> Site:
        rule = Rule.uniform({}) if domain is None else rules[domain]
        return Site.of(rule, slice(None, None, max(1, len(rule) // _POINTS)))

    def stand_in(leaf: Parameter | FieldValue, args: list[Any]) -> Any:
        if isinstance(leaf, Parameter):
            return leaf.start + (abs(leaf.start) or 1.0) / 8
        field, phase = leaf._field, 1.0 + statement.index[leaf._field]
        for axis, (name, order, at) in enumerate(zip(field._names, leaf._orders, args, strict=True), start=1):
            low, high = field.domain._bounds[name]
            phase = phase + axis**0.5 * (order + (at - low) / (high - low or 1.0))
        return 0.7 + 0.2 * np.sin(phase)

    values = [
        _checksum(given_values([term.expression], site(term._given or term.domain), nodes, stand_in)[term.expression])
        for term in statement.terms
    ]
    for field in statement.unknowns:
        if isinstance(field, Field) and field._formula:
            theta, context = field._formula[1], context_of({field: 0}, [stated_part(field)[0]], backend)
            values += map(
                _checksum, (theta, evaluate(Program(field, 0), rules[field.domain][:_POINTS], theta, context))
            )
    data = (node for node in walk(term.expression for term in statement.terms) if isinstance(node, Data))
    return values + sorted(_checksum(node._values) for node in data)


def _constants(statement: Statement) -> dict[str, Any]:
    nodes = list(walk(term.expression for term in statement.terms))
    places = {node: place for place, node in enumerate(one for one in nodes if not isinstance(one, Numeral))}
    form = [
        (node._function.__name__ if isinstance(node, Call) else "", [places.get(arg) for arg in node._args])
        for node in places
    ]
    constants = [arg._value for node in places for arg in node._args if isinstance(arg, Numeral)]
    return {"form": zlib.crc32(str(form).encode()), "constants": constants}
