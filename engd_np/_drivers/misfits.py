"""The misfits of an evolution to its data, as a function of its parameters."""

from collections.abc import Mapping
from math import sqrt
from typing import NamedTuple

import numpy as np

from .._adaptivity import Sample, standard_errors
from .._backend import HOST, HostArray
from .._discretisation import Discretisation, Sampled, Site, batch_slices, context_of, function_objective
from .._geometry import Rule
from .._language import Field, Parameter, Points
from .._models import Model, Number
from .assembly import Piece, assembled
from .evolution import Evolution
from .front import Inputs
from .marching import Course, March


class Shot(NamedTuple):
    """One march. Rows are weighted, so that the energy is half their squared norm."""

    theta: HostArray
    """Of the parameters."""
    models: tuple[Model, ...]
    weights: HostArray
    """θ of all the unknowns."""
    rows: list[HostArray]
    """For each misfit: its values, and below them their derivatives in θ."""
    spread: float
    """The norm of the data about their means."""
    windows: int
    indicator: float
    """The sum of the windows' energies."""

    @property
    def residual(self) -> HostArray:
        return np.concatenate([own[0] for own in self.rows])

    @property
    def jacobian(self) -> HostArray:
        return np.concatenate([own[1:].T for own in self.rows])

    @property
    def energy(self) -> float:
        return float(self.residual @ self.residual) / 2


def laid_out(
    evolution: Evolution, pieces: Mapping[Field, Piece], theta: HostArray
) -> tuple[tuple[Model, ...], HostArray]:
    """All unknowns' models, with their θ, and below that its derivatives in the parameters'."""
    rows, found = len(next(iter(pieces.values()))[1]), dict[object, tuple[Model, HostArray]](pieces.items())
    slopes = np.where([one.positive for one in evolution.parameters], np.exp(theta), 1.0)
    for place, one in enumerate(evolution.parameters):
        found[one] = (
            Number(one.positive),
            np.append(theta[place], (np.arange(rows - 1) == place) / slopes[place])[:, None],
        )
    models, columns = zip(*(found[one] for one in evolution.statement.unknowns), strict=True)
    return models, np.concatenate(columns, axis=1) * np.append(1.0, slopes[: rows - 1])[:, None]


class Misfits:
    def __init__(self, evolution: Evolution, chosen: Discretisation, guesses: Mapping[Field, float]) -> None:
        self._evolution, self._weights, self._guesses, statement = (
            evolution,
            chosen.weights,
            guesses,
            evolution.statement,
        )
        self.is_logarithm = np.array([one.positive for one in evolution.parameters])
        self.bounds = tuple(np.transpose([Number(one.positive, one.bounds).bounds for one in evolution.parameters]))
        self._course, self._rules, self._shares = Course(evolution), {}, {}
        for term in statement.misfits:
            points = statement.terms[term].domain
            assert isinstance(points, Points)
            self._rules[term] = Rule.uniform(points._locations)
            times = points._locations.get(evolution.time, np.full(len(points), evolution.end))
            self._shares[term] = (times - evolution.start) / (evolution.end - evolution.start)

    def _march(self, theta: HostArray, tol: float) -> March:
        numbers = zip(self._evolution.parameters, np.where(self.is_logarithm, np.exp(theta), theta), strict=True)
        return March(self._course, Inputs(tol, {one: np.clip(own, *one.bounds) for one, own in numbers}, self._guesses))

    def shot(self, theta: HostArray, tol: float, share: float, most_windows: float) -> Shot | None:
        """For the earliest `share` of the data. None if the windows give out before that, or are too many."""
        evolution, statement = self._evolution, self._evolution.statement
        march, windows = self._march(theta, tol), []
        last = (
            float(np.quantile(np.concatenate(list(self._shares.values())), share, method="higher"))
            if share < 1
            else np.inf
        )
        front, whole = march.first(), evolution.end - evolution.start
        while front.time != evolution.end and (front.time - evolution.start) / whole <= last:
            if len(windows) >= most_windows or not (found := march.advance(front)):
                return None
            front = found[0]
            windows.append(found[1])
        models, weights = laid_out(evolution, assembled(evolution, windows, front), theta)
        context, rows, spread = context_of(statement.index, models, HOST, 1.0), [], 0.0
        level = np.concatenate(
            [
                weights[0, span] * isinstance(one, Parameter)
                for one, span in zip(statement.unknowns, context.layout.spans, strict=True)
            ]
        )
        for term, rule in self._rules.items():
            program, root, tables = statement.programs[term], sqrt(self._weights[term] / len(rule)), []
            for part in batch_slices(program, range(len(rule)), context):
                sampled = Sampled(program, Site.of(rule, part), context)
                found_values = sampled(weights[0])
                tangents = found_values.tangents(np.ones(sampled.count))
                changes = [
                    sum(own.jvp(row[context.layout.spans[index]]) for index, own in tangents) for row in weights[1:]
                ]
                tables.append(root * np.array([found_values.result, *changes, sampled(level).result]))
            table = np.concatenate(tables, axis=1)[:, self._shares[term] <= last]
            rows.append(table[:-1])
            spread += float(
                np.nan_to_num(((table[-1] - table[-1].sum() / max(table.shape[1], 1)) ** 2).sum(), posinf=0.0)
            )
        shot = Shot(
            theta, models, weights[0], rows, sqrt(spread), len(windows), sum(window.energy for window in windows)
        )
        return shot if all(np.isfinite(own).all() for own in rows) else None

    def unsolved(self, theta: HostArray) -> tuple[tuple[Model, ...], HostArray]:
        """Models with no window yet."""
        front = self._march(theta, 1.0).first()
        models, weights = laid_out(self._evolution, assembled(self._evolution, [], front), theta)
        return models, weights[0]

    def standard_errors(self, shot: Shot) -> HostArray:
        """Of the parameters' values."""
        statement, residual, jacobian = self._evolution.statement, shot.residual, shot.jacobian
        objective = function_objective(
            None, lambda step: residual + jacobian @ step, 0 * shot.theta, HOST, jac=lambda _: jacobian
        )
        samples = [
            Sample(own[1:].T, own.shape[1], float(own[0] @ own[0]), statement.terms[term].weight is not None)
            for term, own in zip(statement.misfits, shot.rows, strict=True)
        ]
        errors = standard_errors(objective.by_qr(objective.evaluate(objective.theta0)), samples, range(len(shot.theta)))
        return errors * np.where(self.is_logarithm, np.exp(shot.theta), 1.0)
