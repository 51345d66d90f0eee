"""The first phases: ever more Fourier features, which find a smooth solution to round-off in a few iterations.

The networks with which the solve began are kept as a fallback, and take over where these fall short.
"""

from collections.abc import Iterable
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from .._core import Status
from .._discretisation import Discretisation, Stream, default_counts, model_of
from .._models import FourierFeatures, fourier_features
from .._resumable import resumable
from .._settings import Features, Refining, Reviews, Verdict
from .diagnostics import Candidate, Diagnostics, own_networks
from .effort import Effort
from .growth import refitted, resized
from .phase import Decision, Refinement
from .refinement import is_refinable, rescaled
from .training import Training


@resumable
class Opening(NamedTuple):
    """Before any step, exchange the starting networks for Fourier features, or a warm start's features for networks."""

    training: Training
    tries_features: bool
    given: tuple[int, ...]
    """The unknowns whose start is a guess or an earlier solution. Their features are fitted to it."""
    interval: float = 0
    incumbent: None = None

    def review(self, now: Diagnostics) -> Decision:
        fourier, new = Fourier(self.training, Candidate(now.chosen, now.theta, inf)), {}
        if not self.tries_features:
            return fourier.fall_back(now)
        for index, (_, model) in now.networks.items():
            if not isinstance(model, FourierFeatures):
                rng = now.chosen.random(Stream.FREQUENCIES, index)
                first = fourier_features(model, Features.first[model.dimension], rng)
                new[index] = first, Features.ripple * rng.normal(size=first.size) / np.arange(1, first.size + 1)
        given = {index: new.pop(index) for index in self.given if index in new}
        chosen, theta, *_ = refitted(now.discretiser, now.chosen, now.theta, given)
        refinement = resized(now.discretiser, chosen, theta, new)._replace(rebalance=True)
        return (fourier, refinement) if _is_viable(now, refinement) else fourier.fall_back(now)


@resumable
class Fourier(NamedTuple):
    """More points or more features, whenever a run has made the most of those that it has."""

    training: Training
    fallback: Candidate
    """The phase and the start to fall back on."""
    incumbent: Candidate | None = None
    rescales: int = 0
    defect_at_growth: float = inf
    interval: float = Reviews.interval

    def review(self, now: Diagnostics) -> Decision:
        self, defect = self._replace(incumbent=now.better(self.incumbent)), now.review.defect
        if self.rescales < Reviews.most_rescales and (refinement := rescaled(now)):
            return self._replace(rescales=self.rescales + 1), refinement
        remaining = now.fresh_norm / now.reference if now.reference and not now.is_lost else inf
        tol = Refining.above_tol * now.tol if now.ended is Status.converged else 0
        if not defect or remaining <= max(Features.round_off, tol):
            return self, Status.converged
        if not now.gained_less(*Features.slow):
            return self, None
        more_points = _more_points(now)
        refinement = more_points or _more_features(now, self.defect_at_growth / defect)
        if refinement and _is_viable(now, refinement):
            return self if more_points else self._replace(defect_at_growth=defect), refinement
        if min(defect, Features.digit * remaining) < Verdict.round_off:
            return self, Status.converged
        return (self, Status.stalled) if now.tol and defect < Features.beyond_training else self.fall_back(now)

    def fall_back(self, now: Diagnostics) -> Decision:
        """If a warm start made the fallback of features too, ordinary networks are fitted to them."""
        chosen, new = self.fallback.chosen, {}
        for index, (field, model) in own_networks(now.statement, chosen).items():
            if isinstance(model, FourierFeatures):
                trainable = model_of(field, model.offset, model.scale)
                new[index] = trainable, trainable.draw(chosen.random(Stream.WEIGHTS, index, 0))
        refinement = refitted(now.discretiser, chosen, self.fallback.theta, new)
        return self.training._replace(effort=Effort(self.incumbent)).on(now.discretiser, refinement), refinement


def _is_viable(now: Diagnostics, refinement: Refinement) -> bool:
    """Features are only an attempt, so they must never end a solve with an error."""
    objective = now.discretiser.objective(refinement.chosen, refinement.theta)
    return objective.fits() and isfinite(objective.evaluate(objective.theta0).energy)


def _cost(now: Diagnostics, chosen: Discretisation) -> float:
    """Points that the user asked for would cost any network as much, so they count as the usual number."""
    size, terms = chosen.layout.size, zip(now.statement.terms, chosen.counts, strict=True)
    return size**2 * sum(count if term.points is None else min(count, 2 * size) for term, count in terms)


def _more_points(now: Diagnostics) -> Refinement | None:
    """Finer rules for the terms that look worse on fresh points."""
    short = [
        term
        for term, defect in now.review.defects.items()
        if now.fresh_energy(term) > Features.digit * now.point.energy and Features.digit * defect > Verdict.round_off
        if is_refinable(now, term)
    ]
    finer = _finer(now, short)
    return Refinement(finer, now.theta, caution=1.0) if short and _cost(now, finer) <= Features.dear else None


def _finer(now: Diagnostics, terms: Iterable[int]) -> Discretisation:
    """With as many points for these terms as twice the features would need."""
    counts, density = list(now.chosen.counts), now.chosen.density
    for term in terms:
        stated = now.statement.terms[term]
        if stated.points is None and stated.domain is not None:
            dimension = max(stated.domain._dimension, *(len(field._names) for field in now.statement.fields[term]))
            counts[term] = round(counts[term] * 2 ** (stated.domain._dimension / dimension))
        if now.statement.programs[term].integrands:
            density = min(2 * now.chosen.density, Refining.most_density)
    return now.chosen._replace(counts=tuple(counts), density=density)


def _more_features(now: Diagnostics, gain: float) -> Refinement | None:
    """Twice as many. `gain` is the factor by which the last doubling cut the defect."""
    defect, chosen, new = now.review.defect, now.chosen, {}
    # A linear problem costs little to try, and may gain nothing until its highest frequency is reached.
    if gain < Features.least_gain and (now.statement.is_nonlinear or defect < Features.resolved):
        return None
    for index, (_, model) in now.networks.items():
        assert isinstance(model, FourierFeatures)
        more = fourier_features(model, 2 * model.hidden[0], chosen.random(Stream.FREQUENCIES, index))
        more.frequencies[: len(model.frequencies)] = model.frequencies  # a warm start's come from another seed
        new[index] = more, np.append(now.theta[chosen.layout.spans[index]], np.zeros(model.hidden[0]))
    needed = default_counts(now.statement, chosen.models)
    crowded = [term for term, count in enumerate(chosen.counts) if count > Features.crowded * needed[term]]
    refinement = resized(now.discretiser, _finer(now, crowded), now.theta, new)._replace(caution=1.0)
    is_promising, chosen = gain > Features.digit and Verdict.round_off < defect < Features.promising, refinement.chosen
    is_affordable = _cost(now, chosen) <= (Features.dear if is_promising else Features.cheap)
    return refinement if is_affordable and chosen.layout.size <= sum(chosen.counts) else None
