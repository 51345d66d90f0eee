"""The rule of each `integral`: the usual one if that resolves it, and otherwise one that adapts to it."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial

import numpy as np

from .._backend import SOLVE_ROUNDING, HostArray
from .._features import is_rough
from .._geometry import GENERIC_SHARE, SPACE, Locations, Rule, adapted
from .._language import (
    ZERO,
    Call,
    Coordinate,
    Data,
    Expression,
    Field,
    FieldValue,
    Integral,
    Points,
    Remainders,
    Unknown,
    as_expression,
    coordinate,
    integral,
    is_pointwise,
    is_users_own,
    unknowns_in,
    walk,
    with_leaves,
)
from .._models import Model
from .bulk import over_bulk
from .cell_rules import INTEGRATION_DENSITY, rule_on_cells
from .evaluator import Site, given_values
from .features import given_features
from .over_knobs import knobs_under, over_knobs
from .panels import PanelRule, panels
from .points import FRESH_DENSITY, plain_rule, scattered_rule
from .program import Context, Program
from .sampling import evaluate
from .solid_rules import rule_in_solid
from .suitability import COVERED, clips_exactly
from .unseen import ProbedFeature, UnseenFeature, probed_features, unseen_by

_GUIDE_TOLS = {1: SOLVE_ROUNDING, 2: 1e-5, 3: 1e-3}
"""By dimension, for what only shows a feature. They rise, as the line of a kink has no end."""
_AGREED = 1e-11
"""The usual rule is kept if a denser or an adapted one differs by less."""
_RESOLVED = 1e-6
"""With a larger error, there is a warning."""
_MOST_NODES = 400_000
"""So many take a second or so, for a value that the user asks for."""
_MORE_SCATTERED = 16
"""In many dimensions such a value gets so many times the usual nodes, as nothing else can refine it."""
_MOST_NODES_IN_TERMS = {1: 4000, 2: 20_000, 3: 30_000}
"""By dimension. They are fewer, as each iteration pays for them."""
_FEWER_IF_REPEATED = 4
"""They are fewer by this factor if the integral varies with a term's points."""
_MOST_BEACONS = 50
"""Each costs a pass over all nodes. More features than this lie so close that the rule for these meets them."""
_BEACON_WIDTHS = 8
"""A feature is about so many times as wide as the boxes that mark it."""

_PLACES_FOR_KNOBS = 8
"""An integral over knobs that varies from place to place gets the rule that suits so many."""

_KEPT_INTEGRALS = 64


@lru_cache(_KEPT_INTEGRALS)
def _hints(leaf: Integral) -> tuple[list[Expression], list[Expression]]:
    """Return the given factors that vary over its domain alone, and what shows their features from afar."""
    (integrand,), names = leaf._args, set(leaf._domain._names)
    nodes = list(walk([integrand], is_pointwise))

    def is_given(node: Expression) -> bool:
        return not node._varies and bool(node._free) and node._free <= names and not isinstance(node, Coordinate)

    if leaf._domain._unbounded:  # there, a factor alone may have no integral
        return [integrand] if is_given(integrand) else [ZERO], []
    if any(isinstance(node, Data | Integral) for node in nodes):
        return [as_expression(1)], []
    outermost = [arg for node in nodes if not is_given(node) and isinstance(node, Call) for arg in node._args]
    factors = [as_expression(1), *filter(is_given, dict.fromkeys([integrand, *outermost]))]
    quotients = (
        node for node in nodes if isinstance(node, Call) and node._function is np.divide and not is_given(node)
    )
    factors += [1 / node._args[1] for node in quotients if not node._args[1]._varies and node._args[1]._free <= names]
    switches = [node for node in nodes if is_given(node) and is_rough(node) and node not in set(factors)]
    return factors, switches + list(_beacons(leaf))


def _beacons(leaf: Integral) -> Iterator[Expression]:
    """Yield for each narrow feature a function that shows it from afar: a step at a break, or 1/(1 + s²) on a peak."""
    given = given_features(leaf._args, leaf._domain._bounds, quadrature(1.0))
    for name, (low, high) in leaf._domain._bounds.items():
        for place in given.breaks(name)[:_MOST_BEACONS] if low < high else ():
            yield coordinate(name) > place
    for names, boxes in given.narrow():
        beacon = ZERO
        for middles, widths in list(zip(boxes.middles.T, _BEACON_WIDTHS * boxes.widths.T, strict=True))[:_MOST_BEACONS]:
            parts = zip(names, middles, widths, strict=True)
            beacon = beacon + 1 / (1 + sum(((coordinate(name) - middle) / width) ** 2 for name, middle, width in parts))
        yield beacon


def _given(nodes: Sequence[Expression], points: Locations) -> HostArray:
    rule = Rule.uniform(points)
    values = given_values(nodes, Site.of(rule), quadrature(1.0))
    return np.array([values[node] * np.ones(len(rule)) for node in nodes]).reshape(len(nodes), len(rule))


@lru_cache(_KEPT_INTEGRALS)
def _features(leaf: Integral) -> list[ProbedFeature]:
    return [] if isinstance(leaf._domain, Points) else probed_features(_hints(leaf)[0], leaf._domain, _given)


def unseen_in(leaf: Integral, rule_of: Callable[[Integral], Rule]) -> UnseenFeature:
    """Return the largest feature of its given factors that its rule has missed."""
    features = _features(leaf)
    return unseen_by(rule_of(leaf), _hints(leaf)[0], features, _given) if features else UnseenFeature()


def _tolerances(leaf: Integral, integrands: int, guides: int) -> HostArray:
    return np.repeat([SOLVE_ROUNDING, _GUIDE_TOLS[min(leaf._domain._dimension, SPACE)]], [integrands, guides])


def _gaps(function: Callable[[Locations], HostArray], rule: Rule, other: Rule) -> HostArray:
    """Return the differences between two rules, relative to the integrals of magnitudes."""
    values = function(other.points)
    gaps = abs(function(rule.points) @ rule.measure - values @ other.measure)
    return np.asarray(gaps / (abs(values) @ other.measure + np.finfo(float).tiny))


def _largest(errors: HostArray) -> float:
    return float(np.fmax.reduce(errors, initial=0.0))


def _warn(leaf: Integral, error: float) -> None:
    if not error <= _RESOLVED:
        advice = "Check that it exists; if so, split the domain where the integrand jumps, or map its singularity away"
        if leaf._domain._dimension > SPACE:
            advice = "In so many dimensions there are only scattered points"
        what = f"{leaf!r} over {leaf._domain} is not resolved"
        warnings.warn(f"{what}: it may be off by {error:.0e} of its size. {advice}", stacklevel=2)


@lru_cache(_KEPT_INTEGRALS)
def _for_factors(leaf: Integral) -> tuple[Rule, float] | None:
    """Return a rule that resolves the domain and the given factors, with its error."""
    domain = leaf._domain
    if isinstance(domain, Points) or not domain._dimension:
        return None
    most = _MOST_NODES_IN_TERMS[min(domain._dimension, SPACE)]
    if leaf._free:
        most //= _FEWER_IF_REPEATED
    elif not leaf._varies:
        most = _MOST_NODES

    factors, guides = _hints(leaf)
    tolerances = _tolerances(leaf, len(factors), len(guides))
    with np.errstate(all="ignore"):
        found = adapted(domain._patches, partial(_given, factors + guides), tolerances, most)
    return found and (found.rule, float(found.errors[: len(factors)].max()))


def _usual_gap(leaf: Integral, usual: Rule) -> float:
    """Return how far a rule misses the given factors, if that is more than the adapted rule may."""
    found = _for_factors(leaf)
    if not found:
        return 0.0
    rule, error = found
    factors, _ = _hints(leaf)
    gap = float(_gaps(partial(_given, factors), usual, rule).max())
    return 0.0 if gap <= error else gap


def _in_term(leaf: Integral, usual: Rule) -> Rule:
    """Return the rule of an integral in a term. It can't follow the unknowns, which have no values yet."""
    found = None if isinstance(usual, PanelRule) else _for_factors(leaf)
    if not found or _usual_gap(leaf, usual) <= _AGREED:
        return usual
    rule, error = found
    if not leaf._varies:
        _warn(leaf, error)
    return rule


@lru_cache(_KEPT_INTEGRALS)
def _without_cells(density: float, leaf: Integral) -> Rule:
    is_number = not leaf._varies and not leaf._free and leaf._domain._solid and not clips_exactly(leaf._domain)
    in_solid = rule_in_solid(leaf._args[0], leaf._domain, {}, [], density) if is_number else None
    return _in_term(leaf, in_solid or plain_rule(leaf._domain, density))


def forget_rules(expressions: Iterable[Expression]) -> None:
    """Drop the kept rules, if an integral in these holds a user's function.

    One that closes over a loop's variable has other features from one call of the library to the next.
    """
    integrals = (node for node in walk(expressions) if isinstance(node, Integral))
    if any(map(is_users_own, walk(integrals))):
        for kept in (_hints, _features, _for_factors, _without_cells):
            kept.cache_clear()


def quadrature(density: float) -> Callable[[Integral], Rule]:
    return partial(_without_cells, density)


@lru_cache(_KEPT_INTEGRALS)
def _power_of(leaf: Integral) -> float:
    """Return 2 if its integrand vanishes with the square of small fields or faster, and otherwise 1."""
    partials = Program(leaf._args[0], 1).field_partials.values()
    return (
        2.0
        if all(
            with_leaves(first, lambda one: ZERO if isinstance(one, FieldValue) else one) is ZERO for first in partials
        )
        else 1.0
    )


def _covers(rule: Rule, plain: Rule) -> bool:
    """Return whether a rule on cells has all of a domain, which may stand out of them."""
    return bool(abs(rule.measure.sum() / plain.measure.sum() - 1) < 1 - COVERED)


def _usual(leaf: Integral, index: Mapping[Unknown, int], models: Sequence[Model], density: float) -> Rule:
    """It follows the cells where that can be done exactly, and is nowhere sparser than the plain one."""
    plain = plain_rule(leaf._domain, density)
    if leaf._domain._unbounded:
        fields = [(one, models[index[one]]) for one in unknowns_in(leaf._args) if isinstance(one, Field)]
        return over_bulk(plain, leaf._domain, fields, _power_of(leaf))
    if following := panels(leaf, index, models, len(plain), density):
        return following
    found = rule_on_cells(leaf._args, leaf._domain, index, models, density * INTEGRATION_DENSITY, len(plain))
    if (
        found
        and not found.is_exact
        and not leaf._free
        and (in_solid := rule_in_solid(leaf._args[0], leaf._domain, index, models, density))
    ):
        found = found._replace(rule=in_solid, is_exact=True)
    return found.rule if found and found.is_exact and _covers(found.rule, plain) else plain


def integral_nodes(index: Mapping[Unknown, int], models: Sequence[Model], density: float) -> Callable[[Integral], Rule]:
    return cache(lambda leaf: _in_term(leaf, _usual(leaf, index, models, density)))


def _agree(leaf: Integral, rules: Sequence[Rule], outer: Rule, theta: HostArray, context: Context) -> bool:
    def values_by(rule: Rule) -> HostArray:
        return evaluate(Program(leaf, 0), outer, theta, context._replace(nodes=lambda _: rule))

    one, other = map(values_by, rules)
    return bool(abs(one - other).max() <= _AGREED * abs(other).max())


def _distinct_places(leaf: Integral, outer: Rule) -> Site:
    """Return the places at which an integral is wanted, in the coordinates that it varies with."""
    names = sorted(leaf._free)
    places = np.unique([outer.points[name] for name in names], axis=1) if names else np.zeros((0, 1))
    return Site(dict(zip(names, places, strict=True)), slice(None), places.shape[1])


def _in_solid(
    leaf: Integral, context: Context, density: float, integrands: Callable[[Locations], HostArray]
) -> Rule | None:
    """Return a rule that follows curved surfaces, if it covers the domain and a denser one agrees with it."""
    rules = (
        rule_in_solid(leaf._args[0], leaf._domain, context.unknowns, context.layout.models, density * more)
        for more in (1, FRESH_DENSITY)
    )
    if not ((usual := next(rules)) and _covers(usual, plain_rule(leaf._domain)) and (denser := next(rules))):
        return None
    error = max(_largest(_gaps(integrands, usual, denser)), unseen_in(leaf, lambda _: denser).share)
    return denser if error <= _RESOLVED else None


def _integrands(leaf: Integral, site: Site, theta: HostArray, context: Context) -> Callable[[Locations], HostArray]:
    """Return a function of some points that gives what is integrated, as places of the site × points."""
    program = Program(leaf._args[0], 0)

    def integrands(points: Locations) -> HostArray:
        every = site.times(Rule.uniform(points), leaf._free).points
        return evaluate(program, Rule.uniform(every), theta, context).reshape(site.count, -1)

    return integrands


def _for_values(leaf: Integral, outer: Rule, theta: HostArray, context: Context, density: float, warns: bool) -> Rule:
    """Return a denser rule than the usual one if the two agree, and otherwise one that adapts to the integrand."""
    site = _distinct_places(leaf, outer)
    integrands = _integrands(leaf, site, theta, context)
    _, guides = _hints(leaf)

    def with_guides(points: Locations) -> HostArray:
        return np.vstack([integrands(points), _given(guides, points)])

    if found_exactly := _in_solid(leaf, context, density, integrands):
        return found_exactly
    if leaf._domain._dimension > SPACE:
        density *= max(_MORE_SCATTERED // site.count, 1)

    def rule_of(steps: int) -> Rule:
        return _usual(leaf, context.unknowns, context.layout.models, density * FRESH_DENSITY**steps)

    def gap(rule: Rule, denser: Rule) -> float:
        return max(_largest(_gaps(integrands, rule, denser)), _usual_gap(leaf, denser))

    usual = rule_of(0)
    if len(usual) > _MOST_NODES and gap(rule_of(-2), thinner := rule_of(-1)) <= _AGREED:
        denser, error = thinner, 0.0  # on many cells in space, each step doubles the nodes
    else:
        denser = rule_of(1)
        if isinstance(usual, PanelRule) and _agree(leaf, (usual, denser), outer, theta, context):
            return denser
        error = gap(usual, denser)
    best = denser

    most = max(_MOST_NODES // site.count, min(len(denser), _MOST_NODES))
    tolerances = _tolerances(leaf, site.count, len(guides))
    if error > _AGREED and (found := adapted(leaf._domain._patches, with_guides, tolerances, most)):
        # Both usual rules may share an error, which the adapted one then shows.
        adapted_error = _largest(found.errors[: site.count])
        if adapted_error < max(error, _largest(_gaps(integrands, denser, found.rule))):
            best, error = found.rule, adapted_error
    if warns:
        _warn(leaf, max(error, unseen_in(leaf, lambda _: best).share))
    return best


def _some_places(leaf: Integral, outer: Rule, expression: Expression) -> Rule:
    """Return a few of the places at which an integral is wanted. Some coordinates may be those of others around it."""
    picks = np.linspace(0, len(outer) - 1, _PLACES_FOR_KNOBS).astype(np.intp)
    points = {name: values[picks] for name, values in outer.points.items()}
    for node in walk([expression]):
        if isinstance(node, Integral) and not leaf._free.isdisjoint(node._domain._names):
            around = scattered_rule(node._domain).points
            points = {name: np.resize(values, len(picks)) for name, values in around.items()} | points
    return Rule.uniform(points)


def _with_knobs(leaf: Integral, places: Rule, theta: HostArray, context: Context, density: float, warns: bool) -> Rule:
    """Return a sparse grid in the knobs, times a rule that resolves the other coordinates at one of their values."""
    knobs, others = knobs_under(leaf, context), Rule.uniform({})
    if (domain := Remainders(knobs)(leaf._domain)) is not None:
        fixed = {name: low + GENERIC_SHARE * (high - low) for name, (low, high) in knobs.items()}
        inner = integral(leaf._args[0].at(**{name: fixed[name] for name in fixed.keys() & leaf._args[0]._free}), domain)
        others = for_values(inner, places, theta, context, density, warns).nodes(inner)
    integrands = _integrands(leaf, _distinct_places(leaf, places), theta, context)
    rule, error = over_knobs(knobs, others, integrands, _AGREED)
    if warns and not error <= _RESOLVED:
        what = f"{leaf!r} over {leaf._domain} is not resolved"
        warnings.warn(
            f"{what}: it may be off by {error:.0e} of its size, as it isn't smooth in the knobs", stacklevel=2
        )
    return rule


def for_values(
    expression: Expression, outer: Rule, theta: HostArray, context: Context, density: float, warns: bool
) -> Context:
    """Return a context that resolves the outermost integrals, and all over knobs, at these points and this θ."""
    rules: dict[Integral, Rule] = {}

    def preferred(others: Callable[[Integral], Rule]) -> Callable[[Integral], Rule]:
        return lambda leaf: rules[leaf] if leaf in rules else others(leaf)

    resolving = context._replace(quadrature=preferred(context.quadrature), nodes=preferred(context.nodes))
    outermost = set(walk([expression], is_pointwise))
    for leaf in (node for node in walk([expression]) if isinstance(node, Integral)):  # the inner ones come first
        if knobs_under(leaf, context):
            rules[leaf] = _with_knobs(leaf, _some_places(leaf, outer, expression), theta, resolving, density, warns)
        elif leaf in outermost and leaf._domain._dimension and not _holds_integral(leaf):
            rules[leaf] = _for_values(leaf, outer, theta, context, density, warns)
    return resolving


def _holds_integral(leaf: Integral) -> bool:
    return any(isinstance(node, Integral) for node in walk(leaf._args))
