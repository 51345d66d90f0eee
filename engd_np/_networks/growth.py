"""Other networks for the same fields: wider, or of another shape."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.fitting import fitted_to
from .._adaptivity.phase import Restart
from .._assembly.discretisation import Discretisation, Stream
from .._assembly.points import default_counts
from .._assembly.statement import is_chosen
from .._backend import HostArray
from .._language import Field
from .._models import Part
from .network import Network, networks_in
from .refinement import weighted_sample
from .resizing import network, widen

SMOOTH_DEFECT = 1e-6
"""A first network reaches this defect only on a smooth field."""

_ROUGH_SHAPE, _SMOOTH_SHAPE = (12, 12, 12), (16, 16)
"""Each has about 350 parameters, so that a step stays cheap."""
_GROWTH, _LEAST_GROWTH = 2.0, 1.3
"""The factor on the parameters. A smaller one than the least isn't felt."""
_MOST_PARAMETERS, _FIELDS_POWER = 1100, 0.6
"""More don't train within the limit of work, which several fields share."""
_DEEP_POWER = 0.45
"""A deep network's parameters grow with nearly the square of its width."""
_PLACES_PER_NEURON = 50
"""A new neuron's place is chosen from so many."""
_CAUTION = 30.0
"""New neurons are silent, so their tangents mislead at first, and μ rises by this factor."""


def growing_fields(now: Diagnostics) -> dict[int, Field]:
    """Return the fields whose networks the library is free to change, by their places."""
    fields = {now.statement.index[field]: field for field in now.statement.plain_fields if is_chosen(field)}
    networks = networks_in(now.discretisation.approximation)
    return {index: field for index, field in fields.items() if index in networks}


def growing_networks(now: Diagnostics) -> list[Network]:
    networks = networks_in(now.discretisation.approximation)
    return [networks[index][0] for index in growing_fields(now)]


def _resized(now: Diagnostics, new: Mapping[int, Part]) -> Discretisation:
    """Return the discretisation with these parts, and with the points that they need."""
    old = now.discretisation
    approximation = old.approximation.with_parts(new)
    counts = tuple(map(max, old.counts, default_counts(now.statement, approximation.models)))
    multipliers = tuple(
        multiplier if before == after else None
        for multiplier, before, after in zip(old.multipliers, old.counts, counts, strict=True)
    )
    return old._replace(approximation=approximation, counts=counts, multipliers=multipliers)


def _places_for_neurons(now: Diagnostics, field: Field, count: int, rng: np.random.Generator) -> HostArray:
    """Draw places, more of them where the field's equations have large residuals."""
    statement = now.statement
    pool = field.domain._rule(_PLACES_PER_NEURON * count, rng, "graded" if len(field._names) == 1 else "random")
    scores = np.ones(len(pool))
    for term in statement.on_domains:
        if statement.terms[term].domain is field.domain and not statement.programs[term].has_data:
            squares = now.validation.residuals(term, pool, now.discretisation.theta) ** 2
            scores += 2 * np.nan_to_num(squares / squares.mean())
    places = pool[weighted_sample(scores, count, rng)].points
    return np.array([np.resize(places[name], count) for name in field._names])


def widened(now: Diagnostics) -> Restart | None:
    """Give the networks up to twice their parameters. Return None if they are large enough."""
    fields, networks = growing_fields(now), networks_in(now.discretisation.approximation)
    most = _MOST_PARAMETERS * len(fields) ** _FIELDS_POWER
    growth = min(_GROWTH, most / sum(networks[index][0].size for index in fields))
    if growth < _LEAST_GROWTH:
        return None
    new = {}
    for index, field in fields.items():
        model, theta = networks[index]
        growth_in_width = growth if len(model.hidden) == 1 else growth**_DEEP_POWER
        count = round(model.hidden[0] * (growth_in_width - 1))
        rng = now.discretisation.random(Stream.WIDENING, index, model.size)
        new[index] = widen(model, theta, _places_for_neurons(now, field, count, rng), rng)
    return Restart(_resized(now, new), caution=_CAUTION)


def reshaped(now: Diagnostics) -> Restart:
    """Fit deeper networks to the fields. Smooth ones suit two layers of sines, and others three of tanh."""
    discretisation, new = now.discretisation, {}
    networks = networks_in(discretisation.approximation)
    for index, field in growing_fields(now).items():
        model, theta = networks[index]
        is_smooth = field._activation != "tanh" and now.review.defect < SMOOTH_DEFECT
        first_width, *others = _SMOOTH_SHAPE if is_smooth else _ROUGH_SHAPE
        # With fewer than two neurons to a coordinate, a field can't curve along each.
        hidden = max(first_width, 2 * model.dimension), *others
        activation = "sin" if is_smooth else model.activation
        deeper = network(hidden, activation, model.centre, model.half_width, model.offset, model.scale)
        start = deeper, deeper.draw(discretisation.random(Stream.RESHAPING, index))
        rng = discretisation.random(Stream.FITTING, index)
        new[index] = fitted_to(field, start, partial(model.values, theta), rng, now.assembler.backend)
    return Restart(_resized(now, new), rebalance=True)
