"""The misfits of an evolution to its data, as an objective in its parameters. Each evaluation is one march."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.discretisation import Discretisation
from .._assembly.evaluator import Values
from .._assembly.points import scattered_rule
from .._assembly.sampling import changes, evaluate
from .._assembly.terms import TANGENT_CHANGE
from .._backend import EPS, HOST, SERIAL, SOLVE_ROUNDING, Array, Backend, HostArray
from .._core import Point, damped_direction
from .._evidence.statistics import LEAST_MU, DataRows, LinearisedFit, Spread
from .._geometry import Rule
from .._language import Field, moving_jumps
from .._linalg import Block, Form, FormedObjective, RowPoint
from .._models import Approximation, Layout, Matrix, Number
from .evolution import Evolution
from .joining import field_parts, with_derivatives
from .jumps import with_difference, with_numbers
from .marching import March, Schedule
from .window import Inputs, Window, WindowStart

ROUGH_MARCH_TOL = 1e-6
"""It is enough for derivatives, and for the iterations that only lead the way."""
_USUAL_ROUNDING = EPS / 4
"""A number is rounded by about this share of itself, and at most by twice that."""


class _Trajectory(NamedTuple):
    windows: list[Window]
    reached: WindowStart


class Shot(NamedTuple):
    """One march. Its rows are weighted, so that the energy is half their squared norm."""

    unknowns: Approximation
    """All of them. Below their θ are its derivatives in the parameters' θ."""
    rows: list[HostArray]
    """For each misfit: its values, and below them their derivatives in the parameters' θ."""
    data_spread: float
    """The norm of the data about their means."""
    windows: int

    @property
    def solution(self) -> Approximation:
        return self.unknowns.at(self.unknowns.theta[0])


class Misfits:
    """`weights` are those of all terms."""

    def __init__(
        self, evolution: Evolution, weights: Sequence[float], guesses: Mapping[Field, float], backend: Backend
    ) -> None:
        self.evolution = evolution
        self.layout = Layout(Number(parameter.positive, parameter.bounds) for parameter in evolution.parameters)
        self._statement = evolution.statement
        self._schedule = Schedule(evolution)
        terms = [*evolution.equations, *evolution.initial]
        self._has_moving_jumps = bool(moving_jumps(part.program.expression for part in terms))
        self._weights = weights
        self._guesses = guesses
        self._backend = backend
        self._rules: dict[int, Rule] = {}
        self._times: dict[int, HostArray] = {}
        """Those of each misfit's data, as shares of the whole time."""
        for term in evolution.targets:
            domain = self._statement.terms[term].domain
            rule = self._rules[term] = Rule.uniform({}) if domain is None else scattered_rule(domain, 1, "gauss")
            times = rule.points.get(evolution.time, np.full(len(rule), evolution.end))
            self._times[term] = evolution.share(times)

    def inputs(self, theta: HostArray, tol: float) -> Inputs:
        values: Values = {}
        for parameter, entry in zip(self.evolution.parameters, theta, strict=True):
            # The exponential of a bound's logarithm may miss the bound.
            values[parameter] = np.clip(np.exp(entry) if parameter.positive else entry, *parameter.bounds)
        return Inputs(tol, values, self._guesses, self._backend)

    def objective(self, theta0: HostArray, tol: float, share: float = 1, **options: Any) -> "ShootingObjective":
        """Return the objective for the earliest `share` of the data."""
        times = np.concatenate(list(self._times.values()))
        horizon = float(np.quantile(times, share, method="higher")) if share < 1 else inf
        return ShootingObjective(
            backend=HOST,
            theta0=HOST.asarray(theta0),
            rows=int((times <= horizon).sum()),
            squares_only=True,
            precision=max(tol, SOLVE_ROUNDING),
            layout=self.layout,
            floats_per_row=self.layout.size,
            misfits=self,
            tol=tol,
            horizon=horizon,
            **self.layout.properties(HOST),
            **options,
        )

    def _values(self, term: int, solution: Approximation) -> HostArray:
        context = context_of(self._statement.index, solution.models, HOST)
        values = evaluate(self._statement.programs[term], self._rules[term], solution.theta, context)
        return np.asarray(sqrt(self._weights[term] / len(values)) * values)

    def _rows(self, term: int, unknowns: Approximation) -> HostArray:
        theta, derivatives = unknowns.theta[0], unknowns.theta[1:]
        context, rule = context_of(self._statement.index, unknowns.models, HOST), self._rules[term]
        slopes = changes(self._statement.programs[term], rule, theta, derivatives, context)
        return np.vstack([self._values(term, unknowns.at(theta)), sqrt(self._weights[term] / len(rule)) * slopes])

    def _marched(self, march: March, horizon: float, most_windows: float) -> _Trajectory | None:
        evolution, reached, windows = self.evolution, march.first(), list[Window]()
        while reached.time != evolution.end and evolution.share(reached.time) <= max(horizon, 0):
            found = march.advance(reached) if len(windows) < most_windows else None
            if not found:
                return None
            reached, window = found
            windows.append(window)
        return _Trajectory(windows, reached)

    def _by_differences(self, inputs: Inputs, horizon: float, most_windows: float) -> _Trajectory | None:
        """Return a march whose derivatives are difference quotients. Their steps keep within the bounds."""

        def marched(values: Values) -> _Trajectory | None:
            schedule = Schedule(with_numbers(self.evolution, values))
            return self._marched(March(schedule, inputs._replace(parameters={})), horizon, most_windows)

        found = marched(inputs.parameters)
        for parameter in self.evolution.parameters:
            value = inputs.parameters[parameter]
            step = sqrt(inputs.attainable_tol) * (max(abs(value), abs(parameter.start) * (not parameter.positive)) or 1)
            step = step if value + step <= parameter.bounds[1] else -step
            moved = found and marched(inputs.parameters | {parameter: value + step})
            if not (found and moved):
                return None
            found = found._replace(windows=with_difference(self.evolution, found.windows, moved.windows, step))
        return found

    def shot(self, theta: HostArray, tol: float, horizon: float, most_windows: float) -> Shot | None:
        """March over the data up to a share of the time. Return None if the windows give out, or are too many."""
        evolution, inputs = self.evolution, self.inputs(theta, tol)
        if self._has_moving_jumps:
            marched = self._by_differences(inputs, horizon, most_windows)
        else:
            marched = self._marched(March(self._schedule, inputs), horizon, most_windows)
        if not marched:
            return None
        windows, reached = marched
        unknowns = with_derivatives(evolution, field_parts(evolution, windows, reached), theta)
        rows = [self._rows(term, unknowns)[:, times <= horizon] for term, times in self._times.items()]
        if not all(np.isfinite(of_term).all() for of_term in rows):
            return None
        return Shot(unknowns, rows, self._data_spread(unknowns.at(unknowns.theta[0]), horizon), len(windows))

    def _data(self, term: int, solution: Approximation) -> HostArray:
        """The data are a misfit's values with no field."""
        no_fields = {at: (model, 0 * theta) for at, (model, theta) in solution.meshed_parts.items()}
        return self._values(term, solution.with_parts(no_fields))

    def _data_spread(self, solution: Approximation, horizon: float) -> float:
        data = (self._data(term, solution)[times <= horizon] for term, times in self._times.items())
        return sqrt(sum(np.nan_to_num(values.var() * len(values), posinf=0.0) for values in data if values.size))

    def unsolved(self, theta: HostArray) -> Approximation:
        """Return models with no window yet."""
        start = March(self._schedule, self.inputs(theta, 1.0)).first()
        unknowns = with_derivatives(self.evolution, field_parts(self.evolution, [], start), theta)
        return unknowns.at(unknowns.theta[0])

    def with_fields(self, shot: Shot, solution: Approximation) -> Shot:
        """Return the misfits of other fields, with the same derivatives.

        Each counts as at least its datum's rounding, which a condition may amplify in the parameters.
        """
        all_rows = []
        for term, rows in zip(self._rules, shot.rows, strict=True):
            values = self._values(term, solution)
            rounding = _USUAL_ROUNDING * np.nan_to_num(self._data(term, solution), posinf=0.0, neginf=0.0)
            all_rows.append(np.vstack([np.where(abs(values) < abs(rounding), rounding, values), rows[1:]]))
        return shot._replace(rows=all_rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShootingObjective(FormedObjective):
    misfits: Misfits
    tol: float
    horizon: float
    most_windows: float = inf
    """A march that takes more has gone astray, and its energy counts as infinite."""
    agree: Callable[[Any], Any] = SERIAL.agree

    first_size = inf  # it would take a march, so the start's own size is taken at its word

    def evaluate(self, theta: Array) -> "ShootingPoint":
        theta = self.clipped(theta)
        shot = self.agree(self.misfits.shot(HOST.to_host(theta), self.tol, self.horizon, self.most_windows))
        return ShootingPoint(self, theta, shot)


class ShootingPoint(RowPoint):
    def __init__(self, objective: ShootingObjective, theta: Array, shot: Shot | None) -> None:
        self.objective = objective
        self.theta = theta
        self.shot = shot
        table = np.hstack(shot.rows) if shot else np.full((1 + len(theta), objective.rows), inf)
        self._residual = HOST.asarray(table[0])
        self._tangents = HOST.asarray(table[1:])
        self.residual_norm = HOST.norm(self._residual)
        self.energy = self.residual_norm**2 / 2
        self.step_limits = dict.fromkeys(objective.layout.logarithms, TANGENT_CHANGE)

    def gradient(self) -> Array:
        return self._tangents @ self._residual

    def tangent_matrix(self) -> Array:
        return self._tangents

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, ShootingPoint)
        return trial._residual - self._residual

    def blocks(self) -> Iterator[Block]:
        parts = [(index, Matrix(row[None], HOST)) for index, row in enumerate(self._tangents)]
        yield Block(len(self._residual), parts, self._residual)

    l2_blocks = blocks

    def gauss_newton_step(self) -> tuple[Array, Form]:
        """Return it within the bounds. Parameters that the data don't fix stay where they are."""
        linear = self.objective.by_qr(self)
        return damped_direction(linear, LEAST_MU * linear.units), linear

    def statistics(self) -> LinearisedFit:
        assert self.shot
        statement, data = self.objective.misfits.evolution.statement, []
        for term, rows in zip(statement.misfits, self.shot.rows, strict=True):
            is_known = statement.terms[term].weight is not None
            data.append(
                DataRows(HOST.triangle(HOST.asarray(rows[1:])), rows.shape[1], float(rows[0] @ rows[0]), is_known)
            )
        return LinearisedFit(self.objective.by_qr(self), data)


def spread_in_time(evolution: Evolution, discretisation: Discretisation, backend: Backend) -> Spread | None:
    parts = discretisation.approximation.parts
    theta = np.concatenate([parts[evolution.statement.index[parameter]][1] for parameter in evolution.parameters])
    objective = Misfits(evolution, discretisation.weights, {}, backend).objective(theta, ROUGH_MARCH_TOL)
    point = objective.evaluate(objective.theta0)
    if not point.shot:
        return None
    directions, slack = point.statistics().directions()
    derivatives = point.shot.unknowns.theta[1:]
    return Spread(point.shot.solution, directions @ derivatives, slack @ derivatives)
