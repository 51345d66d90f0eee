"""The same conditions, grouped into other terms."""

import numpy as np

from engd_np import Box, Points, Polygon, Residual
from engd_np._language import Domain, FieldValue, Numeral, coordinate, leaves_of

from .translation import Translation, with_expression

_SAMPLES = 200
"""Points that show whether one part of a boundary lies in another."""


def is_equation(term):
    """Whether it must hold wherever it is stated. A misfit, a penalty and an energy depend on their grouping."""
    return isinstance(term, Residual) and term.weight is None and term._given is None


def _is_on_a_boundary(term):
    return is_equation(term) and term.domain is not None and not term.domain._solid


def _simple_parts(domain):
    """Yield the faces, edges and spheres of all the shapes from which a domain was built."""
    build, arguments, _ = domain._recipe
    if build is Box:
        yield from (domain.face(**{name: end}) for name, ends in domain._bounds.items() for end in ends)
    elif isinstance(domain, Polygon):
        yield from (domain.edge(index) for index, edge in enumerate(domain._edges) if edge)
    elif shapes := [argument for argument in arguments if isinstance(argument, Domain)]:
        yield from (part for shape in shapes for part in _simple_parts(shape))
    else:
        yield domain.boundary


def _sample(domain):
    return domain._rule(_SAMPLES, np.random.default_rng(0), "random").points


def pieces(domain):
    """Return the simple parts that make up a part of a boundary, or that part itself if they don't."""
    if domain._solid:
        return [domain]
    if domain._factors:
        first, second = domain._factors
        return [one * other for one in pieces(first) for other in pieces(second)]
    found, points = [], _sample(domain)
    for part in _simple_parts(domain):
        is_alike = part._names == domain._names and part._dimension == domain._dimension
        if is_alike and domain._inside(own := _sample(part)).all() and not any(one._inside(own).all() for one in found):
            found.append(part)
    return found if found and np.any([part._inside(points) for part in found], axis=0).all() else [domain]


def split(terms):
    """Give each face, edge and sphere of a condition a term of its own."""
    result = []
    for term in terms:
        parts = pieces(term.domain) if _is_on_a_boundary(term) else []
        result += [with_expression(term, term.expression, part) for part in parts] if len(parts) > 1 else [term]
    return result


def _fixed(domain):
    """Return the coordinates that have one value all over a domain."""
    return {name: low for name, (low, high) in domain._bounds.items() if low == high}


def by_at(terms):
    """Write a condition on a face of a box with `.at`, on the domain of the other coordinates."""
    result = []
    for term in split(terms):
        is_face = _is_on_a_boundary(term) and term.domain._is_made_of_boxes and len(term.domain._patches) == 1
        if not is_face:
            result.append(term)
            continue
        fixed = _fixed(term.domain)
        others = {name: ends for name, ends in term.domain._bounds.items() if name not in fixed}
        result.append(with_expression(term, term.expression.at(**fixed), Box(**others) if others else None))
    return result


def _on_its_face(term):
    """Undo `.at`, where a condition holds its fields at one end of one coordinate, and at no other place."""
    leaves = [leaf for scalar in term.expression._scalars for leaf in leaves_of(scalar)]
    if not is_equation(term) or not all(isinstance(leaf, FieldValue) for leaf in leaves):
        return term
    places = {
        (name, argument._value if isinstance(argument, Numeral) else None)
        for leaf in leaves
        for name, argument in zip(leaf._field._names, leaf._args, strict=True)
        if argument is not coordinate(name)
    }
    if len(places) != 1:
        return term
    ((name, end),) = places
    ranges = {leaf._field.domain._bounds.get(name) for leaf in leaves}
    if len(ranges) != 1 or end not in (ends := ranges.pop()):
        return term
    face = Box(**{name: ends}).face(**{name: end})
    if term.domain is not None and name in term.domain._names:
        return term
    expression = _Unfixed().expression(term.expression)
    return with_expression(term, expression, face if term.domain is None else face * term.domain)


def on_points(terms):
    """Write a condition at one end of an interval on `Points`. Its misfit can vanish, so the solution is the same."""
    result, parts = [], split(terms)
    for term in parts:
        on_face = _on_its_face(term)
        is_at_an_end = _is_on_a_boundary(on_face) and len(on_face.domain._names) == 1 and _fixed(on_face.domain)
        result.append(Residual(on_face.expression, Points(**_fixed(on_face.domain))) if is_at_an_end else term)
    return terms if result == parts else result


class _Unfixed(Translation):
    def field_value(self, leaf, place):
        return leaf._field._value(leaf._orders, *leaf._field._args)


def _leaves(term):
    return [set(leaves_of(scalar)) for scalar in term.expression._scalars]


def _together(one, other):
    """Return one term for two conditions, or None. They must be the same, or alike and on opposite faces."""
    if not (_is_on_a_boundary(one) and _is_on_a_boundary(other)):
        return None
    first, second = one.domain, other.domain
    is_alike = set(first._names) == set(second._names) and first._dimension == second._dimension
    if not is_alike or _leaves(one) != _leaves(other):
        return None
    if list(map(id, one.expression._scalars)) == list(map(id, other.expression._scalars)):
        return with_expression(one, one.expression, first | second)
    for name, start in _fixed(first).items():
        if (stop := _fixed(second).get(name, start)) != start:
            share = (coordinate(name) - start) / (stop - start)
            return with_expression(one, (1 - share) * one.expression + share * other.expression, first | second)
    return None


def joined(terms):
    """Put conditions on the union of their faces, wherever one formula can stand for them."""
    result = []
    for term in terms:
        for place, earlier in enumerate(result):
            if both := _together(_on_its_face(earlier), _on_its_face(term)):
                result[place] = both
                break
        else:
            result.append(term)
    return result
