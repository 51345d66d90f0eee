"""The fit at one iterate, to first order: the next step, whether it is needed, and the standard errors."""

from functools import cached_property

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.points import plain_rule
from .._assembly.sampling import evaluate
from .._assembly.terms import TANGENT_CHANGE
from .._backend import HOST, Backend, HostArray
from .._evidence.statistics import Spread
from .._evidence.verdict import ACCURATE
from .._models import Approximation
from .inversion import Inversion
from .iterates import as_written, directions_of, raised
from .posterior import GaussianModel
from .sensitivities import point_of, sensitivities

_NEGLIGIBLE = 0.03
"""A step of this share of the standard errors changes no conclusion."""
_STATIONARY = 10
"""A step of so many times that is still a third of a standard error."""
_MODES_PER_DETERMINED = 4
"""With fewer modes for each that the data determine, the degrees would smooth a field in the prior's place."""
_MOST_BEYOND = 1e-3
"""The degrees may leave out this share of the prior's variance."""
_MOST_DEFECT = 1e-4
"""A condition that is met no better needs more degrees."""
_STEP_OF_LEVEL, _HARDLY_FIXED = 1.0, 5
"""A logarithm's level moves no further than this, unless it is still so many standard errors from its mode."""
_LEAST_BIAS = 0.5
"""The bias of a level's mode is worked out if it may be so many standard errors."""
_NUDGE = 1e-2
"""The sensitivities are differenced over this share of a standard error."""
_SUFFICIENT_GAIN = 0.5
"""A step must achieve this share of the gain that the linearisation foretells."""
_MOST_DEVIATION = 3.0
"""The misfits may miss their forecast by so many times the change that it foretold."""


class LinearisedInversion:
    def __init__(
        self, inversion: Inversion, iterate: Approximation, hyperparameters: HostArray | None, backend: Backend
    ) -> None:
        statement = inversion.statement
        self.inversion = inversion
        self.iterate = iterate
        self._backend = backend
        self._fitted = Approximation.of(iterate.parts[index] for index in inversion.fitted)
        self._levels = [span.start for span in self._fitted.layout.spans]
        """The place of each fitted unknown's first entry: a field's level, or a parameter itself."""
        self._directions, self._misfits, self._conditions, work = sensitivities(inversion, iterate, backend)
        weights = [statement.terms[term].weight for term in statement.misfits]
        known = [weight and weight**-0.5 for weight in weights]
        self.posterior = GaussianModel(self._fitted, self._misfits, self._conditions, known).posterior(hyperparameters)
        self.step = self._with_short_level_steps(self.posterior.step)
        self.work = work + self.posterior.work

    def _with_short_level_steps(self, step: HostArray) -> HostArray:
        """Return it with a short step for each logarithm's level that the data hardly fix, and the rest to match.

        Such a level may have its mode at infinity. If the whole step were shortened for its sake, nothing would move.
        """
        root = self.posterior.root
        for index, span in zip(self.inversion.fitted, self._fitted.layout.spans, strict=True):
            level, row = step[span.start], root[span.start]
            excess = level - np.clip(level, -_STEP_OF_LEVEL, _STEP_OF_LEVEL)
            if self.inversion.signs[index] and abs(excess) < _HARDLY_FIXED * np.linalg.norm(row):
                step = step - root @ row * excess / (row @ row)
        return step

    def _relative(self, change: HostArray) -> float:
        """Return the largest change of a fitted unknown, over its size. That of a logarithm is relative already."""
        found = []
        for index, span in zip(self.inversion.fitted, self._fitted.layout.spans, strict=True):
            model, theta = self.iterate.parts[index]
            is_logarithm = self.inversion.signs[index] or model.is_logarithm
            found.append(np.linalg.norm(change[span]) / (1.0 if is_logarithm else np.linalg.norm(theta) or 1.0))
        return float(np.max(found))

    def _loose_levels(self) -> HostArray:
        """Return the changes by one standard error of the levels, where the sensitivities may change much with them."""
        root = self.posterior.root
        if all(program.is_linear_throughout for program in self.inversion.programs):
            return root[:, :0]
        directions = root @ np.linalg.qr(root[self._levels].T)[0]
        biases = [sum(self.posterior.determined) * self._relative(direction) for direction in directions.T]
        return np.asarray(directions[:, np.greater(biases, _LEAST_BIAS)])

    def _bias_along(self, direction: HostArray) -> HostArray:
        """Return the way from the posterior's mode to the mode of a level's own marginal, along one of its directions.

        The mode favours levels at which the data are sensitive, as a small variation then explains them. The marginal
        charges for that, with the slope of ½·log det of the posterior's precision.
        """
        length = _NUDGE / max(self._relative(direction), 1.0)
        nudged = self.iterate.at(self.iterate.theta + length * self._directions @ direction)
        misfits, root, slope = sensitivities(self.inversion, nudged, self._backend).misfits, self.posterior.root, 0.0
        for old, new, noise in zip(self._misfits, misfits, self.posterior.noises, strict=True):
            slope += (np.sum((new.matrix @ root) ** 2) - np.sum((old.matrix @ root) ** 2)) / (2 * length * noise**2)
        return -slope * direction

    def _defects(self, values: list[HostArray]) -> list[float]:
        return [float(np.linalg.norm(one)) / its for one, its in zip(values, self.posterior.spreads, strict=True)]

    @property
    def defects(self) -> list[float]:
        """Each condition's residual, over the variation that the prior would give it."""
        return self._defects([rows.values for rows in self._conditions])

    def _squares_after(self, length: float) -> float:
        """Return the misfits' squares over their noise, as they are foretold after this share of the step."""
        step, pairs = length * self.step, zip(self._misfits, self.posterior.noises, strict=True)
        return sum(float(np.sum((rows.values + rows.matrix @ step) ** 2)) / noise**2 for rows, noise in pairs)

    @cached_property
    def _squared_change(self) -> float:
        """The squared change of the misfits with the whole step, over their noise."""
        pairs = zip(self._misfits, self.posterior.noises, strict=True)
        return sum(float(np.sum((rows.matrix @ self.step) ** 2)) / noise**2 for rows, noise in pairs)

    @cached_property
    def units(self) -> HostArray:
        """For each entry that is fitted, the root mean square of its unknown's standard error."""
        spans = self._fitted.layout.spans
        errors = [float(np.linalg.norm(self.posterior.root[span])) or np.inf for span in spans]
        return np.repeat(errors, [span.stop - span.start for span in spans])

    @property
    def distance(self) -> float:
        """The step's size, over that which is negligible."""
        in_data = (self._squared_change / (1 + sum(self.posterior.determined))) ** 0.5
        in_errors = max(float(np.linalg.norm(self.step / self.units)), in_data)
        in_conditions = max(self._defects([rows.matrix @ self.step for rows in self._conditions]), default=0.0)
        return max(in_errors / _NEGLIGIBLE, in_conditions / _MOST_DEFECT)

    @property
    def relative_step(self) -> float:
        return self._relative(self.step)

    @property
    def relative_misfit(self) -> float:
        """The least misfit, over the variation of the states that it sees. At the minimum it is about the noise."""
        return min((float(np.linalg.norm(rows.values)) / rows.size for rows in self._misfits if rows.size), default=1.0)

    @property
    def idle(self) -> tuple[int, ...]:
        """The fitted unknowns to which no misfit responds at all."""
        pairs = zip(self.inversion.fitted, self._fitted.layout.spans, strict=True)
        return tuple(index for index, span in pairs if not any(rows.matrix[:, span].any() for rows in self._misfits))

    def is_at_minimum(self, has_ended: bool) -> bool:
        """A run that `has_ended` by itself may stop at a small relative step, as exact data leave next to no errors."""
        return self.distance <= _STATIONARY or (has_ended and self.relative_step <= ACCURATE)

    def with_more_degrees(self) -> Approximation | None:
        """Return the iterate with more for each field that needs them, if any does and can have them."""
        posterior, parts = self.posterior, {}
        is_missed = any(left > _MOST_DEFECT for left in self.defects) and self.distance <= 1
        for place, (index, part) in enumerate(zip(self.inversion.fitted, self._fitted.parts, strict=True)):
            is_crowded = _MODES_PER_DETERMINED * posterior.determined[place] > part[0].size
            if (is_missed or is_crowded or posterior.beyond[place] > _MOST_BEYOND) and (larger := raised(part)):
                parts[index] = larger
        return self.iterate.with_parts(parts) if parts else None

    def moved(self, length: float) -> Approximation:
        """Return the iterate after this share of the step, with its states as they are."""
        theta = self.iterate.theta.copy()
        theta[self.inversion.columns(self.iterate)] += length * self.step
        return self.iterate.at(theta)

    def is_modest(self, trial: Approximation) -> bool:
        """Return whether no leading coefficient or positive parameter changes by more than e², or changes its sign."""
        statement, iterate = self.inversion.statement, self.iterate
        if any(abs(trial.theta - iterate.theta)[list(iterate.layout.logarithms)] > TANGENT_CHANGE):
            return False
        context = context_of(statement.index, iterate.models, HOST)
        for term, programs in self.inversion.leading_coefficients.items():
            if programs and (domain := statement.terms[term].domain):
                rule = plain_rule(domain)
                old, new = (
                    np.array([evaluate(program, rule, one.theta, context) for program in programs])
                    for one in (iterate, trial)
                )
                has_some = old.any(axis=0)
                ratios = (old * new).sum(axis=0)[has_some] / (old * old).sum(axis=0)[has_some]
                if not (abs(np.log(ratios)) <= TANGENT_CHANGE).all():
                    return False
        return True

    def accepts(self, trial: Approximation, length: float) -> bool:
        """Return whether a solved trial passes Armijo's test, and is near enough to its forecast.

        A far one may lower the misfits by chance, where they no longer respond to anything. An excess of one variance
        is no matter.
        """
        forecast = self.iterate.at(self.iterate.theta + length * self._directions @ self.step)
        found, foretold = self._whitened_misfits(trial), self._whitened_misfits(forecast)
        gain = length * (2 - length) * self._squared_change
        has_gained = found @ found - self._squares_after(length) <= (1 - _SUFFICIENT_GAIN) * gain + 1
        is_near = np.sum((found - foretold) ** 2) <= (_MOST_DEVIATION * length) ** 2 * self._squared_change + 1
        return bool(has_gained and is_near)

    def _whitened_misfits(self, iterate: Approximation) -> HostArray:
        """Return the misfits at all their points, each over its noise."""
        terms, found = self.inversion.statement.misfits, []
        for term, noise in zip(terms, self.posterior.noises, strict=True):
            values = point_of(self.inversion, iterate, term, self._backend).term_values(0)
            found.append(values / (noise * len(values) ** 0.5))
        return np.concatenate(found)

    @cached_property
    def _root(self) -> HostArray:
        """That of the expected squared error: the posterior's covariance, and the bias of its mode."""
        return np.column_stack([self.posterior.root, *map(self._bias_along, self._loose_levels().T)])

    def spread(self) -> Spread:
        """Return the posterior's, which holds what the data leave open as well as what their noise does."""
        columns = np.hstack([self._root, self.posterior.slack])
        directions = directions_of(self.inversion, self.iterate, (self._directions @ columns).T)
        return Spread(as_written(self.inversion, self.iterate), *np.split(directions, [self._root.shape[1]]))

    def errors_of_levels(self) -> dict[int, float]:
        """Return the standard error of each fitted unknown's first entry of θ, by the unknown's place."""
        errors, loose = (np.linalg.norm(part[self._levels], axis=1) for part in (self._root, self.posterior.slack))
        return dict(zip(self.inversion.fitted, np.where(loose > errors, np.inf, errors).tolist(), strict=True))
