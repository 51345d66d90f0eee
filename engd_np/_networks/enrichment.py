"""Which monomials a composite network gains, and which it loses.

A candidate joins with a weight of zero, so the field stays as it is. Its column of A, on fresh points, then shows what
it could gain. Thousands are screened one by one, and the best few hundred go through a regression.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from .._backend import TINY, HostArray, Indices
from .composite import CompositePart, Weights
from .monomials import first_terms, pairs_of
from .neurons import MOST_FEATURES, with_spare_feature
from .selection import Moments, Regression

MOST_CANDIDATES = 6000
"""Of each polynomial. They are enough for all pairs of a hundred coordinates."""
_MOST_DEGREE = 60
"""Scattered points can't hold higher degrees."""
_FIRST_DEGREES = 4
"""Each coordinate alone is always offered up to this degree."""
_LEAST_SCREENED = 300
"""So many weights pass the screen, or as many as the network has."""
_MOST_RAISED = 100
"""So many higher degrees of single coordinates pass it too, as they may gain only together."""
_TO_ENTER, _TO_STAY = 10.0, 3.0
"""A monomial enters if it explains the energy of so many rows, which chance rarely does, and stays with fewer."""
_BESIDE_NEURONS = 0.5
"""Beside neurons, new weights must together explain this share of what is left. Less is the neurons' own job."""
_FULL_FORM, _LEFT_BY_FEW = 0.7, 0.2
"""All pairs enter if they promise the first share of the energy, and those that stand out leave over the second."""
_NEGLIGIBLE = 1e-3
"""A feature's monomial is dropped if its own rows have under this share of the energy."""


class ColumnMoments(Protocol):
    """What some fresh rows show of a network's columns."""

    def moments(self, part: CompositePart, leading: int) -> Moments:
        """Return those of all columns, with so many `leading` ones."""

    def gram(self, part: CompositePart) -> tuple[HostArray, int]:
        """Return the Gram matrix of the columns and then the residual, and the number of rows."""


def _extended(parents: np.ndarray) -> Indices:
    """Return products of monomials, which come strongest first, with a coordinate or its square.

    A coordinate that many of them hold, as time may be, is offered to weaker ones too.
    """
    units = np.eye(parents.shape[1], dtype=np.int8)
    promise = (np.count_nonzero(parents, axis=0) + 1) / np.arange(1, len(parents) + 1)[:, None]
    best = np.argsort(-promise, axis=None, kind="stable")[: MOST_CANDIDATES // 2]
    rows, axes = np.unravel_index(best, promise.shape)
    return np.stack([parents[rows] + step * units[axes] for step in (1, 2)], axis=1).reshape(-1, len(units))


def _candidates(terms: Indices, effects: HostArray, first: Indices) -> Indices:
    """Return some `first` monomials, and those near to the terms.

    Degrees rise by two as well as by one, as symmetry may cancel every other.
    """
    dimension = terms.shape[1]
    units = np.eye(dimension, dtype=np.int8)
    parents = terms[np.argsort(-effects)].astype(np.int8)
    rows, axes = np.nonzero(parents)
    raised = [parents[rows] + step * units[axes] for step in (1, 2)]
    extended = _extended(parents)
    alone, pairs = first_terms(dimension, _FIRST_DEGREES), pairs_of(dimension, MOST_CANDIDATES)
    listed = np.vstack([terms, first, alone, *raised, pairs, extended]).astype(np.int8)

    _, firsts = np.unique(listed.view(f"V{dimension}"), return_index=True)
    new = listed[np.sort(firsts[firsts >= len(terms)])]
    return np.asarray(new[(new.max(axis=1) <= _MOST_DEGREE) & new.any(axis=1)][:MOST_CANDIDATES], dtype=int)


def with_terms(part: CompositePart, terms: Indices, inner_terms: Indices) -> CompositePart:
    """Return the same function, with more monomials."""
    model, theta = part
    polynomial, features, neurons = model.unpack(theta)
    larger = replace(
        model, terms=np.vstack([model.terms, terms]), inner_terms=np.vstack([model.inner_terms, inner_terms])
    )
    polynomial, features = np.pad(polynomial, (0, len(terms))), np.pad(features, ((0, len(inner_terms)), (0, 0)))
    return larger, Weights(polynomial, features, neurons).packed()


def _only(part: CompositePart, terms: np.ndarray, inner_terms: np.ndarray) -> CompositePart:
    model, theta = part
    weights = model.unpack(theta)
    smaller = replace(model, terms=model.terms[terms], inner_terms=model.inner_terms[inner_terms])
    return smaller, Weights(weights.polynomial[terms], weights.features[inner_terms], weights.neurons).packed()


def _pruned(part: CompositePart, rows: ColumnMoments) -> tuple[CompositePart, Weights]:
    """Return it without the monomials that do nothing, and the share of the energy in each weight's own rows."""
    model, theta = part
    gram, count = rows.gram(part)
    polynomial, features, neurons = model.unpack(theta)
    linear = np.append(np.arange(len(polynomial)), len(theta))
    fit = Regression(gram[np.ix_(linear, linear)], count)
    polynomial = fit.units * fit.eliminated(polynomial / fit.units, linear[:-1], _TO_STAY / count).weights
    theta = Weights(polynomial, features, neurons).packed()

    effects = model.unpack(theta**2 * gram.diagonal()[:-1] / (gram[-1, -1] + TINY))
    inner_effects = effects.features.sum(axis=1)
    terms = (polynomial != 0) | ~model.terms.any(axis=1)
    inner_terms = ~(inner_effects < min(_NEGLIGIBLE, inner_effects.max(initial=0)))
    kept = Weights(effects.polynomial[terms], inner_effects[inner_terms], effects.neurons)
    return _only((model, theta), terms, inner_terms), kept


def _higher_degrees(terms: Indices) -> Indices:
    """Return each coordinate alone up to twice its degree so far. All rise in step, the highest first."""
    degrees, units = terms.max(axis=0), np.eye(terms.shape[1], dtype=int)
    raised = [
        (degrees[axis] + step) * units[axis]
        for step in range(1, degrees.max() + 1)
        for axis in np.argsort(-degrees)
        if step <= degrees[axis] <= _MOST_DEGREE - step
    ]
    return np.array(raised[:_MOST_RAISED], dtype=int).reshape(-1, len(units))


def _screened(part: CompositePart, effects: Weights, rows: ColumnMoments, most: int) -> tuple[CompositePart, Indices]:
    """Return it with the candidates that promise most, each by itself; and all pairs, if they promise most together.

    In a full quadratic form, no single pair stands out from chance.
    """
    model, _ = part
    raised = _higher_degrees(model.terms)
    terms = _candidates(model.terms, effects.polynomial, raised)
    inner_terms = _candidates(model.inner_terms, effects.features, terms[:0]) if model.outer else terms[:0]
    offered = with_terms(part, terms, inner_terms)
    refitted = 0 if model.outer else model.size  # beside neurons there are too many candidates for that
    moments = rows.moments(offered, refitted)
    gains = offered[0].unpack(np.where(moments.are_held, moments.gains(), -np.inf))
    new = slice(len(model.terms), len(model.terms) + len(terms))
    best = np.union1d(np.argsort(-gains.polynomial[new])[:most], np.arange(len(raised)))
    inner_best = np.argsort(-gains.features[len(model.inner_terms) :].max(axis=1, initial=0))
    passed = terms[best[moments.are_held[new][best]]]

    is_pair = (terms.sum(axis=1) == 2) & (terms.max(axis=1) == 1)
    are_full = is_pair.sum() > most and moments.gains_alone()[new][is_pair].sum() > _FULL_FORM
    screened = with_terms(part, passed, inner_terms[inner_best[: most // max(model.features, 1)]])
    return screened, terms[is_pair & are_full]


def with_best_candidates(part: CompositePart, rows: ColumnMoments) -> CompositePart:
    """Return the same function, with all the monomials in p that would pass a screen."""
    model, theta = part
    weights = model.unpack(theta)
    sizes = weights._replace(polynomial=abs(weights.polynomial), features=abs(weights.features).sum(axis=1))
    (larger, _), _ = _screened(part, sizes, rows, _LEAST_SCREENED)
    return with_terms(part, larger.terms[len(model.terms) :], model.terms[:0])


def enriched(part: CompositePart, rows: ColumnMoments, room: int, rng: np.random.Generator) -> CompositePart:
    """Return it without the monomials that do nothing, and with those that help, up to about `room` weights.

    Neurons are offered one more feature too.
    """
    part, effects = _pruned(part, rows)
    old, _ = part
    screened, pairs = _screened(part, effects, rows, min(max(_LEAST_SCREENED, old.size), room))
    offered = with_spare_feature(screened, rng) if old.outer and old.features < MOST_FEATURES else screened
    places = offered[0].unpack(np.arange(offered[0].size))
    new, inner_new = places.polynomial[len(old.terms) :], places.features[len(old.inner_terms) :, : old.features]
    groups = new, inner_new.ravel(), places.features[:, old.features :].ravel()

    fit = Regression(*rows.gram(offered))
    step, kept = fit.eliminated(fit.step, np.concatenate(groups), _TO_ENTER * fit.left / fit.spare_rows)
    chosen = [np.intersect1d(group, kept) for group in groups]
    if old.outer:
        chosen = [one if len(one) and fit.loss(step, one) > _BESIDE_NEURONS * fit.left else one[:0] for one in chosen]
    if 0 < len(pairs) <= room and not old.outer and fit.left > _LEFT_BY_FEW:
        return with_terms(part, pairs, pairs[:0])
    terms = np.append(np.ones(len(old.terms), dtype=bool), np.isin(new, chosen[0]))
    is_needed = np.isin(places.features[len(old.inner_terms) :], np.concatenate(chosen)).any(axis=1)
    inner_terms = np.append(np.ones(len(old.inner_terms), dtype=bool), is_needed)
    return _only(offered if len(chosen[2]) else screened, terms, inner_terms)
