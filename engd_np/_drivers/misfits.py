"""The misfits of an evolution to its data, as a function of its parameters."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity import Sample, Spread, directions_of, standard_errors
from .._backend import HOST, HostArray
from .._discretisation import Context, changes, context_of, evaluate, function_objective
from .._geometry import Rule
from .._language import Field, Points
from .._models import Number
from .assembly import Models, assembled, laid_out
from .evolution import Evolution
from .front import Inputs, Window
from .marching import March, Schedule
from .pointwise import Values


class Shot(NamedTuple):
    """One march. Rows are weighted, so that the energy is half their squared norm."""

    theta: HostArray
    """Of the parameters."""
    models: Models
    weights: HostArray
    """θ of all the unknowns, and below that its derivatives in the parameters' θ."""
    rows: list[HostArray]
    """For each misfit: its values, and below them their derivatives in θ."""
    spread: float
    """The norm of the data about their means."""
    windows: int

    @property
    def residual(self) -> HostArray:
        return np.concatenate([own[0] for own in self.rows])

    @property
    def jacobian(self) -> HostArray:
        return np.concatenate([own[1:].T for own in self.rows])

    @property
    def energy(self) -> float:
        return float(self.residual @ self.residual) / 2


class Misfits:
    """`weights` are those of all terms."""

    def __init__(self, evolution: Evolution, weights: Sequence[float], guesses: Mapping[Field, float]) -> None:
        self.evolution, self._statement, self._schedule = evolution, evolution.statement, Schedule(evolution)
        self._weights, self._guesses = weights, guesses
        self.is_logarithm = np.array([one.positive for one in evolution.parameters])
        self.bounds = tuple(np.transpose([Number(one.positive, one.bounds).bounds for one in evolution.parameters]))
        self._rules, self._shares = {}, {}
        for term in self._statement.misfits:
            points = self._statement.terms[term].domain
            assert isinstance(points, Points)
            self._rules[term] = Rule.uniform(points._locations)
            self._shares[term] = evolution.share(
                points._locations.get(evolution.time, np.full(len(points), evolution.end))
            )

    def values(self, theta: HostArray) -> HostArray:
        """Of the parameters. The exponential of a bound's logarithm may miss the bound."""
        low, high = np.transpose([one.bounds for one in self.evolution.parameters])
        return np.clip(np.where(self.is_logarithm, np.exp(theta), theta), low, high)

    def inputs(self, theta: HostArray, tol: float) -> Inputs:
        values: Values = dict(zip(self.evolution.parameters, self.values(theta), strict=True))
        return Inputs(tol, values, self._guesses)

    def _march(self, theta: HostArray, tol: float) -> March:
        return March(self._schedule, self.inputs(theta, tol))

    def with_fields(self, shot: Shot, models: Models, theta: HostArray) -> Shot:
        """The misfits of other fields, with the same derivatives."""
        context = context_of(self._statement.index, models, HOST, 1.0)
        pairs = zip(self._rules, shot.rows, strict=True)
        return shot._replace(
            rows=[np.vstack([self._table(term, context, theta[None])[0], own[1:]]) for term, own in pairs]
        )

    def _table(self, term: int, context: Context, weights: Any) -> HostArray:
        """A misfit's values, their derivatives in θ, and last the data themselves: its values with no field."""
        program, rule, level = self._statement.programs[term], self._rules[term], weights[0].copy()
        for field in self.evolution.fields:
            level[context.layout.spans[self._statement.index[field]]] = 0.0
        values, data = (evaluate(program, rule, own, context) for own in (weights[0], level))
        table = np.vstack([values, changes(program, rule, weights[0], weights[1:], context), data])
        return np.asarray(sqrt(self._weights[term] / len(rule)) * table)

    def shot(self, theta: HostArray, tol: float, share: float, most_windows: float) -> Shot | None:
        """For the earliest `share` of the data. None if the windows give out before that, or are too many."""
        evolution, march, windows = self.evolution, self._march(theta, tol), list[Window]()
        front, times = march.first(), np.concatenate(list(self._shares.values()))
        horizon = np.quantile(times, share, method="higher") if share < 1 else np.inf
        while front.time != evolution.end and evolution.share(front.time) <= max(horizon, 0):
            if len(windows) >= most_windows or not (found := march.advance(front)):
                return None
            front = found[0]
            windows.append(found[1])
        models, weights = laid_out(evolution, assembled(evolution, windows, front), theta)
        context = context_of(self._statement.index, models, HOST, 1.0)
        tables = [self._table(term, context, weights)[:, own <= horizon] for term, own in self._shares.items()]
        if not all(np.isfinite(own[:-1]).all() for own in tables):
            return None
        spread = sqrt(sum(np.nan_to_num(own[-1].var() * own.shape[1], posinf=0.0) for own in tables if own.size))
        return Shot(theta, models, weights, [own[:-1] for own in tables], spread, len(windows))

    def unsolved(self, theta: HostArray) -> tuple[Models, HostArray]:
        """Models with no window yet."""
        pieces = assembled(self.evolution, [], self._march(theta, 1.0).first())
        models, weights = laid_out(self.evolution, pieces, theta)
        return models, weights[0]

    def _linearised(self, shot: Shot) -> tuple[Any, list[Sample]]:
        residual, jacobian, samples = shot.residual, shot.jacobian, []
        for term, own in zip(self._rules, shot.rows, strict=True):
            is_known = self._statement.terms[term].weight is not None
            samples.append(Sample(HOST.asarray(own[1:].T), own.shape[1], float(own[0] @ own[0]), is_known))
        room = np.where(self.bounds[0] == self.bounds[1], 0.0, np.inf)
        tangent = function_objective(
            None, lambda step: residual + jacobian @ step, 0 * shot.theta, HOST, (-room, room), lambda _: jacobian
        )
        return tangent.by_qr(tangent.evaluate(tangent.theta0)), samples

    def standard_errors(self, shot: Shot) -> HostArray:
        """Of the parameters' values."""
        errors = standard_errors(*self._linearised(shot), range(len(shot.theta)))
        return errors * np.where(self.is_logarithm, np.exp(shot.theta), 1.0)

    def spread(self, shot: Shot) -> Spread:
        linear, samples = self._linearised(shot)
        roots = [own._replace(gram_root=HOST.triangle(own.gram_root.T)) for own in samples]
        return Spread(shot.models, shot.weights[0], *(own @ shot.weights[1:] for own in directions_of(linear, roots)))
