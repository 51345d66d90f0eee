"""The first mesh, from a close look at what is given: where data jump or peak, and how short the waves are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from math import ceil
from operator import add, mul
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._assembly.cell_rules import INTEGRATION_DENSITY
from .._assembly.evaluator import Site, given_values
from .._assembly.features import MOST_BREAKS, given_features
from .._assembly.integrals import quadrature
from .._assembly.points import scattered_rule
from .._assembly.statement import Statement
from .._assembly.suitability import inner_equations
from .._backend import FORMULA_ROUNDING, HostArray
from .._features import Boxes, Given, is_rough
from .._geometry import Mesh, Patch, Rule, View, cell_rule, outline
from .._language import (
    ZERO,
    Call,
    Coordinate,
    Data,
    Domain,
    Expression,
    Field,
    Integral,
    as_expression,
    is_pointwise,
    is_table,
    walk,
)
from .boxes import boxes_of, divided, mesh_of
from .degrees import FIRST_DEGREES, LOW_DEGREES
from .projection import pieces_in

_APART = 1e-11
"""Places within this share of the domain are one."""
_POINTS_IF_HIDDEN = 20_000
"""A `known` function or a thin band gives no hint from afar, so the finer look has at least so many points."""
_MISMATCH = 1e-2
"""If two rules differ by less in an integral of squared data, the solver sees the data and refines by itself."""
_MOST_LEVELS = 40
"""So many halvings around a peak come near to the thinnest cells that there can be."""
_MOST_LEVELS_BY_RULES = 16
"""Two rules differ at a singularity however small its cell is. So many halvings reach 1e-5 of the domain."""
_CELL_OVER_MARK = 64
"""A cell's rule sees a feature if the cell is at most so many times as wide as the boxes that mark it."""
_TAIL_REACHES = {1: 1 / 8, 2: 1 / 64, 3: 0.0}
"""A cell that is within this share of its width from a feature would miss its tail. Beyond a line, cells cost more."""
_FEW_CELLS = 4
_MOST_CELLS = {1: 2000, 2: 256, 3: 27}
"""With more, a first step would take seconds."""
_MOST_ZOOMED = {1: 200, 2: 100, 3: 64}
"""More cells around peaks are following a line or a surface, which has no end."""
_WAVE_QUANTILE = 0.9
"""This quantile of the local wavenumbers counts, as a singular coefficient has no largest."""
_LEAST_PHASE = 4
"""The first cell holds so many radians over half the domain as it is."""
_PHASES = {1: 8, 2: 8, 3: 4}
"""The highest degrees resolve so many radians over half a cell."""
_DEGREES_PER_PHASE = 1.5
"""Bessel's functions fall off beyond one degree to a radian."""
_WAVE_DEGREES = {1: 18, 2: 12, 3: 6}
"""So many more give the digits that are affordable."""

_FEATURES: WeakKeyDictionary[Statement, dict[int, Given]] = WeakKeyDictionary()
"""Those of each term, as every refinement asks for them again."""

_UNCANCELLED: dict[Any, Any] = {np.add: add, np.subtract: add, np.multiply: mul, np.negative: abs}


def _most_along_axis(dimension: int) -> int:
    count: int = round(_MOST_CELLS[dimension] ** (1 / dimension))
    return count


def _values(nodes: Sequence[Expression], rule: Rule) -> HostArray:
    found = given_values(nodes, Site.of(rule), quadrature(1.0))
    return np.nan_to_num([found[node] * np.ones(len(rule)) for node in nodes], posinf=0.0, neginf=0.0)


def _is_given(node: Expression) -> bool:
    return bool(node._free) and not node._varies and not isinstance(node, Coordinate | Data | Integral)


def _gross(node: Expression) -> Expression:
    """Return its size if nothing in it cancelled, by which its rounding errors go."""
    gross: dict[Expression, Any] = {}
    for part in walk([node], is_pointwise):
        join = _UNCANCELLED.get(part._function) if isinstance(part, Call) else None
        gross[part] = join(*(gross[arg] for arg in part._args)) if join else abs(part)
    return as_expression(gross[node])


def _are_near(domain: Domain, names: Sequence[str], boxes: Boxes) -> np.ndarray:
    """Mark the boxes that may bear on a term. Those of a condition were sought in the whole box around its boundary."""
    if domain._solid or set(names) != set(domain._names):
        return np.ones(len(boxes.counts), dtype=bool)
    middles = dict(zip(names, boxes.middles, strict=True))
    shares = boxes.widths / np.ptp([domain._bounds[name] for name in names], axis=1)[:, None]
    distances = np.min([patch.distance(middles) for patch in domain._patches], axis=0)
    return np.asarray(distances < _CELL_OVER_MARK * shares.max(axis=0))


class Surveyor:
    """It looks at the terms that bear on the fields of one domain."""

    def __init__(self, statement: Statement, domain: Domain, fields: Sequence[Field]) -> None:
        self._statement = statement
        self._domain = domain
        self._fields = fields
        self._terms = {
            index: term.domain
            for index, (term, held) in enumerate(zip(statement.terms, statement.fields, strict=True))
            if term.domain is not None and not term._given and set(held) & set(fields)
        }

    def _features(self, term: int) -> Given:
        found = _FEATURES.setdefault(self._statement, {})
        if term not in found:
            expression, bounds = self._statement.terms[term].expression, self._terms[term]._bounds
            found[term] = given_features([expression], bounds, quadrature(1.0))
        return found[term]

    def vertices(self) -> HostArray:
        """Return the places where the boundary has a corner, or a condition ends or jumps, one to a row."""
        names, patches = self._domain._names, list[Patch]()
        for domain in (self._domain, *self._terms.values()):
            if set(domain._names) == set(names):
                patches += (domain._rim or []) if domain._solid else domain._patches
        patches += [piece for term in self._terms for piece in self._between_breaks(term)]

        corners = [np.zeros((0, len(names)))]
        for patch in patches:
            if patch.smooth and not any(patch.periodic):
                ends = outline(patch)
                corners.append(np.transpose([self._domain._clipper.snapped(name, ends[name]) for name in names]))
        points = np.concatenate(corners)
        extent = np.ptp([self._domain._bounds[name] for name in names], axis=1)
        _, distinct = np.unique(np.round(points / extent / _APART), axis=0, return_index=True)
        return points[distinct]

    def _between_breaks(self, term: int) -> list[Patch]:
        """Return the pieces of a boundary over which a condition's data are smooth, if there are several."""
        domain = self._terms[term]
        if domain._solid or set(domain._names) != set(self._domain._names):
            return []
        cuts = {axis: self._cuts(name, [term]) for axis, name in enumerate(domain._names)}
        boxes = divided(tuple(domain._bounds.values()), cuts) if any(cuts.values()) else ()
        return [piece for box in boxes for piece in pieces_in(domain, box)]

    def _given(self, term: int) -> list[Expression]:
        """Return the subexpressions of a term that vary with the coordinates alone."""
        return list(filter(_is_given, walk([self._statement.terms[term].expression], is_pointwise)))

    def _cuts(self, name: str, terms: Iterable[int]) -> list[float]:
        """Return the places at which the data of these terms jump or kink."""
        low, high = self._domain._bounds[name]
        found: list[float] = []
        for term in terms:
            start, stop = self._terms[term]._bounds.get(name, (low, low))
            if not start < stop:
                continue
            given = self._features(term)
            for at in given.breaks(name) + (given.edges(name) if self._domain._dimension == 1 else []):
                is_apart = all(abs(at - other) > _APART * (high - low) for other in (low, high, *found))
                if is_apart and len(found) < MOST_BREAKS:
                    found.append(at)
        return self._domain._clipper.snapped(name, found)

    def wavenumbers(self, term: int) -> Iterator[tuple[int, float]]:
        """Yield each axis along which a·u″ + b·u′ + c·u = 0 has waves, with √(c/a − b²/4a²). These must be given."""
        program = self._statement.programs[term]
        for field in self._fields:
            partials = {leaf._orders: first for leaf, first in program.field_partials.items() if leaf._field is field}
            is_linear = not any(first._varies for first in partials.values())
            if not (is_linear and field._orders in partials and max(map(sum, partials)) == 2):
                continue
            rule = scattered_rule(self._terms[term], style="gauss")
            axes = np.eye(len(field._names), dtype=int)
            b, a = (_values([partials.get(tuple(order * axis), ZERO) for axis in axes], rule) for order in (1, 2))
            (c,) = _values([partials[field._orders]], rule)
            squares = (c - np.where(b, b**2 / (4 * a), 0.0).sum(axis=0)) / a
            for axis, square in enumerate(np.quantile(np.nan_to_num(squares, posinf=0.0), _WAVE_QUANTILE, axis=1)):
                if square > 0:
                    yield axis, float(np.sqrt(square))

    def _unresolved(self, mesh: Mesh, term: int) -> dict[int, set[str]]:
        """Return the cells in which a finer rule finds other integrals of the data, with the coordinates to blame."""
        domain, names, program = self._terms[term], self._domain._names, self._statement.programs[term]
        given = self._given(term)
        # The derivatives' inputs are the coefficients, however they are written: 1/b is among those of u/b.
        nodes = list(dict.fromkeys([*filter(_is_given, program.evaluator.inputs), *filter(is_rough, given)]))
        count = len(nodes)
        nodes = list(dict.fromkeys([*nodes, *given]))  # their parts only show what is to blame
        if not count or set(domain._names) != set(names) or not domain._dimension:
            return {}
        is_hidden = any(is_rough(node) and (is_table(node) or len(node._free) > 1) for node in given)
        sums = []
        for density, least in ((1.0, 0), (INTEGRATION_DENSITY, _POINTS_IF_HIDDEN * is_hidden)):
            found = cell_rule(domain._clipper, domain._dimension, (View(mesh, names),), density, least)
            if not (found and found.is_exact):
                return {}
            rule = found.rule
            cells, squares = mesh.locate(np.array([rule.points[name] for name in names])), _values(nodes, rule) ** 2
            sums.append(np.array([np.bincount(cells, rule.measure * square, len(mesh)) for square in squares]))
        coarse, fine = sums
        is_off = abs(fine - coarse) > _MISMATCH * fine.sum(axis=1, keepdims=True)
        if is_off[:count].any():  # a source that was derived from a solution may be nothing but rounding
            gross = _values(list(map(_gross, nodes)), rule) ** 2 @ rule.measure
            is_off &= (fine.sum(axis=1) > FORMULA_ROUNDING**2 * gross)[:, None]
        marked = {}
        for cell in np.flatnonzero(is_off[:count].any(axis=0)).tolist():
            frees = [node._free for node in compress(nodes, is_off[:, cell])]
            marked[cell] = {name for free in frees if not any(other < free for other in frees) for name in free}
        return marked

    def _too_wide(self, mesh: Mesh, term: int) -> Iterator[tuple[int, str]]:
        """Yield each cell that holds a feature far narrower than itself, with each coordinate in which it is."""
        for names, boxes in self._features(term).narrow():
            if set(names) <= set(self._domain._names):
                boxes = boxes.where(_are_near(self._terms[term], names, boxes))
                axes = [self._domain._names.index(name) for name in names]
                lows, highs = mesh.boxes[:, axes].T[..., None]
                gaps = np.maximum(lows - boxes.highs[:, None], boxes.lows[:, None] - highs)
                holds = (gaps < _TAIL_REACHES[mesh.dimension] * (highs - lows)).all(axis=0)
                is_too_wide = (holds & (highs - lows > _CELL_OVER_MARK * boxes.widths[:, None])).any(axis=2)
                yield from ((cell, names[axis]) for axis, cell in np.argwhere(is_too_wide).tolist())

    def _first_cuts(self) -> dict[int, list[float]]:
        most = _most_along_axis(self._domain._dimension)
        return {axis: self._cuts(name, self._terms)[:most] for axis, name in enumerate(self._domain._names)}

    def ends_at_breaks(self, mesh: Mesh) -> bool:
        """Return whether a mesh has faces wherever a first one would, for the sake of jumps and kinks in the data."""
        for axis, cuts in self._first_cuts().items():
            ends = np.unique(mesh.boxes[:, axis])
            if any(abs(ends - at).min() > _APART * np.ptp(ends) for at in cuts):
                return False
        return True

    def first_mesh(self, least_degrees: Sequence[int]) -> Mesh:
        """Return cells that end at the breaks in the data, hold few waves, and are small around peaks."""
        domain, dimension = self._domain, self._domain._dimension
        whole = tuple(domain._bounds.values())
        cuts = self._first_cuts()

        degrees = [FIRST_DEGREES[dimension]] * dimension
        for term in sorted(inner_equations(self._statement, self._fields)):
            for axis, wavenumber in self.wavenumbers(term):
                phase = wavenumber * np.ptp(whole[axis]) / 2
                if phase > _LEAST_PHASE:
                    count = min(ceil(phase / _PHASES[dimension]), _most_along_axis(dimension))
                    cuts[axis] += np.linspace(*whole[axis], count + 1)[1:-1].tolist()
                    wanted = _DEGREES_PER_PHASE * min(phase / count, _PHASES[dimension]) + _WAVE_DEGREES[dimension]
                    degrees[axis] = max(degrees[axis], ceil(wanted))

        boxes = list(divided(whole, cuts))
        if len(boxes) > _FEW_CELLS and max(degrees) == FIRST_DEGREES[dimension]:
            degrees = [LOW_DEGREES[dimension]] * dimension
        mesh = mesh_of(domain, ((box, np.maximum(degrees, least_degrees).tolist()) for box in boxes))
        return self._zoomed(mesh, np.maximum(LOW_DEGREES[dimension], least_degrees).tolist())

    def _zoomed(self, mesh: Mesh, lower_degrees: list[int]) -> Mesh:
        """Halve the cells whose rules miss something in the data, again and again."""
        domain, dimension = self._domain, self._domain._dimension
        levels_by_rules = 0
        for _ in range(_MOST_LEVELS + _MOST_LEVELS_BY_RULES):
            marked: dict[int, set[str]] = defaultdict(set)
            for term in self._terms:
                for cell, name in self._too_wide(mesh, term):
                    marked[cell].add(name)
            if not marked and levels_by_rules < _MOST_LEVELS_BY_RULES:
                levels_by_rules += 1
                for term in self._terms:
                    for cell, names in self._unresolved(mesh, term).items():
                        marked[cell] |= names
            if not marked or len(mesh) + len(marked) * 2**dimension > _MOST_ZOOMED[dimension]:
                break

            cells = []
            for cell, (box, degrees) in enumerate(zip(boxes_of(mesh), mesh.degrees.tolist(), strict=True)):
                cuts = {axis: [sum(box[axis]) / 2] for axis, name in enumerate(domain._names) if name in marked[cell]}
                has_waves = max(degrees) > FIRST_DEGREES[dimension]
                cells += [(part, lower_degrees if cuts and not has_waves else degrees) for part in divided(box, cuts)]
            mesh = mesh_of(domain, cells)
        return mesh
