"""Telling an initial-value problem by its structure.

Along one coordinate of all its fields, every equation either holds from end to end and looks at no other time,
or holds at the same one end. Those at that end give each field and its derivatives below the highest.
Further conditions at points may fix as many parameters.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from .._assembly.counts import rows_at_points
from .._assembly.evaluator import Site, given_values
from .._assembly.integrals import quadrature
from .._assembly.points import scattered_rule
from .._assembly.program import Program, ignores_level
from .._assembly.statement import Statement
from .._assembly.suitability import COVERED, by_domain, is_governed
from .._backend import AMPLIFIED_ROUNDING, HostArray
from .._geometry import SPACE, Cell, Rule
from .._language import (
    ZERO,
    Box,
    Domain,
    Expression,
    Field,
    FieldValue,
    Integral,
    Numeral,
    Parameter,
    Points,
    coordinate,
    walk,
)
from .evolution import NOWHERE, Evolution, TimeTerm, at_time

_SHORT_WAVE = 1e6
"""At so many radians across the domain, only the highest derivatives count."""
_NEAR_ONE = 0.01
"""Values this close to each other are general enough for a rank, and too close to overflow a diode's law."""
_SWEEPS = 8
"""Each halves the spread of the logarithms of a matrix's rows and columns."""

_Sections = dict[tuple[float, float], Domain | None]


def _sections(domain: Domain, time: str) -> _Sections | None:
    """Return the parts of a domain as ranges of time, each with its space; or None if its space changes with time."""
    if isinstance(domain, Points):
        is_one_moment = len(domain) == 1 and domain._names == (time,)
        return {domain._bounds[time]: None} if is_one_moment else None
    if domain._factors:
        first, second = domain._factors
        timed, other = (first, second) if time in first._names else (second, first)
        sections = _sections(timed, time)
        return sections and {
            span: other if space is None else space * other if timed is first else other * space
            for span, space in sections.items()
        }
    if not all(isinstance(patch, Cell) for patch in domain._patches):
        return None
    by_span: dict[tuple[float, float], list[Cell]] = {}
    for patch in domain._patches:
        section = Cell({name: ends for name, ends in patch.box.items() if name != time})
        by_span.setdefault(patch.box[time], []).append(section)
    bounds = {name: ends for name, ends in domain._bounds.items() if name != time}
    return {span: _union(cells, bounds) if bounds else None for span, cells in by_span.items()}


def _union(cells: list[Cell], bounds: dict[str, tuple[float, float]]) -> Domain:
    if len(cells) == 1 and len(cells[0].periodic) == len(bounds):
        return Box(**cells[0].box)
    return Domain("a section", bounds, lambda: [[cell] for cell in cells], len(cells[0].periodic))


def _values_in(expression: Expression) -> list[FieldValue]:
    return [node for node in walk([expression]) if isinstance(node, FieldValue)]


def is_present(expression: Expression, time: str) -> bool:
    """Return whether it looks at one time alone, at places that stand still, and integrates only over fixed regions."""
    for node in walk([expression]):
        if isinstance(node, FieldValue):
            for name, arg in zip(node._field._names, node._args, strict=True):
                is_fixed = arg is coordinate(time) if name == time else time not in arg._free
                if not is_fixed:
                    return False
        elif isinstance(node, Integral) and node._varies:
            is_nested = any(isinstance(inner, Integral) and inner._varies for inner in walk(node._args))
            if is_nested or node._free != {time} or time in node._domain._names or not node._domain._patches:
                return False
    return True


def _is_initial(part: TimeTerm, time: str, start: float, spaces: dict[Field, Domain]) -> bool:
    """Return whether it ties values and derivatives in time at one place of the start."""
    leaves = _values_in(part.program.expression)
    its_spaces = {spaces[leaf._field] for leaf in leaves}
    if part.program.integrands or len(its_spaces) != 1:
        return False
    (space,) = its_spaces
    if space is NOWHERE:
        fills_space = part.space is None
    else:
        fills_space = bool(part.space and part.space._solid and set(part.space._names) == set(space._names))
    return fills_space and all(_is_at_start(leaf, time, start) for leaf in leaves)


def _is_at_start(leaf: FieldValue, time: str, start: float) -> bool:
    """Return whether it is taken at the start and at the term's own place, with no derivative in space."""
    for name, arg, order in zip(leaf._field._names, leaf._args, leaf._orders, strict=True):
        if name == time:
            if not (isinstance(arg, Numeral) and arg._value == start):
                return False
        elif order or arg is not coordinate(name):
            return False
    return True


def _has_its_start(evolution: Evolution) -> bool:
    """Return whether the conditions at the start are enough, nearly everywhere."""
    for space, fields in evolution.groups.items():
        points = scattered_rule(space).points
        members, given = set(fields), set()
        counts = np.zeros(len(points[space._names[0]]))
        for part in evolution.initial:
            leaves = _values_in(part.program.expression)
            if leaves[0]._field in members:
                given |= {(leaf._field, evolution.time_order(leaf)) for leaf in leaves}
                counts += part.space._inside(points) if part.space else 1
        needed = {(field, order) for field in fields for order in range(evolution.orders[field])}
        if not needed <= given or (counts >= len(given)).mean() < COVERED:
            return False
    return True


def _rank(matrix: HostArray) -> int:
    """Return it after rows and columns are brought to one size, so that no unit matters."""
    for _ in range(_SWEEPS):
        for axis in (0, 1):
            sizes = np.sqrt(abs(matrix).max(axis=axis, keepdims=True, initial=0.0))
            matrix = matrix / np.where(sizes > 0, sizes, 1.0)
    return int(np.linalg.matrix_rank(matrix, AMPLIFIED_ROUNDING))


def _with_equations_at_start(evolution: Evolution) -> Evolution | None:
    """Return ordinary equations with those too among their first conditions, if together they fix the state.

    That is so for a circuit that starts from its capacitors' voltages: the rest follows from its algebraic equations.
    """
    time, start = evolution.time, evolution.start
    at_start = [
        TimeTerm(part.term, Program(at_time(part.program.expression, time, start), 1), None)
        for part in evolution.equations
    ]
    parts = [*evolution.initial, *at_start]
    leaves = list({leaf: None for part in parts for leaf in part.program.field_partials})
    rng = np.random.default_rng(0)
    values = dict(zip(leaves, rng.uniform(1, 1 + _NEAR_ONE, len(leaves)), strict=True))
    slopes = [[part.program.field_partials.get(leaf, ZERO) for leaf in leaves] for part in parts]
    found = given_values(
        chain(*slopes),
        Site.of(Rule.uniform({time: np.array([start])})),
        quadrature(1.0),
        lambda leaf, _: leaf.start if isinstance(leaf, Parameter) else values[leaf],
    )
    jacobian = np.array([[np.sum(found[slope]) for slope in row] for row in slopes])
    is_state = np.array([evolution.depth(leaf) > 0 for leaf in leaves])
    if is_state.all():
        return None
    # A slope that overflows at these values is, like the others, some number that is not zero.
    jacobian = np.where(np.isfinite(jacobian), jacobian, rng.uniform(1, 2, jacobian.shape))
    is_fixed = _rank(jacobian) - _rank(jacobian[:, ~is_state]) == sum(evolution.orders.values())
    return replace(evolution, initial=parts) if is_fixed else None


def _started(evolution: Evolution) -> Evolution | None:
    """Return it with all the conditions that fix its first state, or None if they don't."""
    if _has_its_start(evolution):
        return evolution
    is_ordinary = not evolution.dimension and not any(
        part.space or part.program.integrands for part in evolution.equations
    )
    return _with_equations_at_start(evolution) if is_ordinary and evolution.initial else None


def _grows_without_bound(evolution: Evolution, part: TimeTerm) -> bool:
    """Return whether short waves do, as for Laplace's equation, or for heat backwards."""
    assert part.space
    slopes = part.program.field_partials
    if len({leaf._field for leaf in slopes}) > 1 or any(slope._varies for slope in slopes.values()):
        return False
    site = Site.of(scattered_rule(part.space, 1), slice(1))
    site.points[evolution.time] = np.array([(evolution.start + evolution.end) / 2])
    values = given_values(slopes.values(), site, quadrature(1.0))
    for name, (low, high) in part.space._bounds.items():
        symbol = np.zeros(evolution.order + 1, complex)
        for leaf, slope in slopes.items():
            order = evolution.time_order(leaf)
            along = dict(zip(leaf._field._names, leaf._orders, strict=True)).get(name, 0)
            if sum(leaf._orders) == order + along:
                symbol[order] += np.sum(values[slope]) * (1j * _SHORT_WAVE / (high - low)) ** along
        rates = np.roots(np.nan_to_num(symbol[::-1])) * (evolution.end - evolution.start)
        if (rates.real > np.maximum(_SHORT_WAVE**0.5, abs(rates) / 2)).any():
            return True
    return False


def _gauges(evolution: Evolution) -> Iterator[TimeTerm]:
    """A field of which only differences matter, such as a pressure, is set to zero at one place."""
    for field, space in evolution.spaces.items():
        if space is not NOWHERE and not evolution.orders[field] and ignores_level(evolution.programs, field):
            points = scattered_rule(space).points
            yield TimeTerm(-1, Program(field.at(**{name: at[0] for name, at in points.items()}), 1), None)


def _along(statement: Statement, time: str, start: float, end: float) -> Evolution | None:
    """Return the problem as an evolution from `start` to `end` of this coordinate, if it is one."""
    whole = min(start, end), max(start, end)
    spaces: dict[Field, Domain] = {}
    for domain, fields in by_domain(statement).items():
        found = _sections(domain, time) if time in domain._names else None
        if not found or list(found) != [whole] or len(domain._names) > 1 + SPACE:
            return None
        spaces |= dict.fromkeys(fields, found[whole] or NOWHERE)

    equations, initial, further = [], [], []
    for term in statement.must_hold:
        stated, program = statement.terms[term], statement.programs[term]
        is_timed = stated.domain is not None and time in stated.domain._names
        found = _sections(stated.domain, time) if stated.domain and is_timed else {(start, start): stated.domain}
        if not found or not set(found) <= {whole, (start, start)}:
            further.append(term)
            continue
        for span, space in found.items():
            if span == whole:
                equations.append(TimeTerm(term, program, space))
                continue
            part = TimeTerm(term, Program(at_time(stated.expression, time, start), 1), space)
            if _is_initial(part, time, start, spaces):
                initial.append(part)
            else:
                further.append(term)
    rows = [rows_at_points(statement.terms[term]) for term in further]
    if None in rows or sum(filter(None, rows)) != (0 if statement.misfits else len(statement.parameters)):
        return None
    if not all(is_present(part.program.expression, time) for part in equations):
        return None

    orders = dict.fromkeys(statement.plain_fields, 0)
    for part in equations:
        for leaf in _values_in(part.program.expression):
            orders[leaf._field] = max(orders[leaf._field], leaf._orders[leaf._field._names.index(time)])
    spaces = {field: spaces[field] for field in statement.plain_fields}
    evolution = Evolution(statement, time, start, end, spaces, orders, equations, initial, statement.misfits or further)
    started = _started(evolution) if evolution.order else None
    if not started or not _is_well_posed(started):
        return None
    return replace(started, equations=[*equations, *_gauges(started)])


def _is_well_posed(evolution: Evolution) -> bool:
    """Return whether it is, as far as its structure shows."""
    equations, fields = evolution.equations, evolution.fields
    if not all(is_governed(evolution.statement, field) for field in fields):
        return False
    if not evolution.dimension:
        return len(equations) == len(fields) and not any(part.space for part in equations)
    inner = list(filter(evolution.is_inner, equations))
    leaves = (leaf for program in evolution.programs for leaf in program.field_partials)
    lacks_boundary = inner == equations and any(any(evolution.in_space(leaf._field, leaf._orders)) for leaf in leaves)
    if lacks_boundary or len(inner) < sum(space is not NOWHERE for space in evolution.spaces.values()):
        return False
    return not any(_grows_without_bound(evolution, part) for part in inner)


def evolution_of(statement: Statement) -> Evolution | None:
    """Return None unless the library chooses all models, and any parameters are for data or conditions to fix."""
    fields = statement.all_fields
    if not fields or not statement.is_open or statement.energies:
        return None
    if statement.misfits and not statement.parameters:
        return None
    if statement.must_hold != statement.on_domains or statement.has_equations_at_given_points:
        return None
    # Where several coordinates will do, as for transport from an inlet, each gives the solution; t goes first.
    bounds = fields[0].domain._bounds
    for time in dict.fromkeys([*bounds.keys() & {"t"}, *reversed(bounds)]):
        for start, end in (bounds[time], bounds[time][::-1]):
            if evolution := _along(statement, time, start, end):
                return evolution
    return None
