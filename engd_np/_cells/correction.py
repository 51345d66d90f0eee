"""The error of fields on cells.

We take one Newton step with polynomials two degrees higher, and next to no damping. Its size estimates the error,
with the problem's conditioning and in no unit or offset. It costs as much as the solve's last mesh, so it waits
until it is asked for wherever the cheap bound κ·ρ settles the verdict.
"""

from collections.abc import Collection
from math import hypot, inf, isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.points import FRESH_DENSITY
from .._assembly.statement import Statement
from .._assembly.terms import ProblemPoint
from .._assembly.weights import stiffened
from .._backend import AMPLIFIED_ROUNDING, EPS, ROOT_ROUNDING, SERIAL, Array, HostArray
from .._core import damped_direction, refined
from .._evidence.comparison import Comparison
from .._evidence.imbalance import residual_norms
from .._evidence.verdict import ACCURATE, Evidence, Finding
from .._linalg import Triangle
from .._methods import least_damping
from .._models import Approximation
from .._sparse.form import Sparse, SparseFactor
from .boxes import halved
from .conditioning import UNNOTICED, Conditioning, falls_along, raised_by
from .exponents import gain_at_singularity
from .indicators import CellIndicators, projections_of
from .piecewise import MOST_PENALTY, PENALTY_RISE
from .transfer import EXTRA_DEGREES, Meshes, enriched, meshes_of, on_meshes

STEP_TOLERANCE = 1e-3
"""An iterative solver may leave this share of a correction's residual."""

_LEAST_MU = 1e-12
"""With less damping, a free constant would drown the other modes in its rounding."""
_GMRES_STEPS = 20
"""The true curvature changes a step in only a few modes."""
_SURE = 0.1 * ACCURATE
"""κ·ρ may be off by a digit, so below this it needs no closer look."""
_ROUGH_FACTOR = 1 / 3
"""κ·ρ is over 6 times the error that rough modes make."""
_EXPLAINED = 0.1
"""Two more degrees remove a larger share of a residual, even at a singularity or from noise."""
_UNEXPLAINED = 1e-6
"""They remove less only if the residual is smooth, and so lies in the equations themselves."""
_MOST_GAIN = 4
"""The largest factor on a step that leaves most of its residual, as at a corner that no cell has closed in on."""
_PLAIN_GAIN = 1.05
"""A step with a larger gain leaves over a third as much of the residual as it removes, so its length is a guess."""
_LINEAR = 0.1
"""A step beyond this share of a field's variation says little of a nonlinear problem's error. Nor does one whose
bend leaves this share of the residual."""
_LENGTHS = (1, 1 / 4, 1 / 16, 1 / 64)
"""At one of these lengths of a step, the residual must fall."""


def gain_of_step(removed: float, left: float) -> float:
    """Return the factor on a correction that removes so much of the residual, and leaves so much.

    At a singularity it mends only about that share of the error which it removes of the residual.
    """
    return min(hypot(removed, left) / removed, _MOST_GAIN) if removed else 1.0


def _moved(statement: Statement, approximation: Approximation, meshes: Meshes) -> Approximation:
    """Return it on finer meshes, and with larger scales for any fields that have outgrown theirs."""
    rescaled = {}
    for index, (model, theta) in approximation.meshed_parts.items():
        largest_in_cells = np.maximum.reduceat(abs(theta), model.starts[:-1])
        rescaled[index] = model.rescaled(theta, max(1.0, float(np.median(largest_in_cells))))
    return on_meshes(statement, approximation.with_parts(rescaled), meshes)


class _NewtonStep(NamedTuple):
    factor: Any
    step: HostArray
    removed: float
    """The norm of what it removes from the residual."""
    left: float


class _InRicherSpace:
    """A solution in the space in which the step is taken. It `is_relaxed` if it is that of an easier problem."""

    def __init__(
        self, assembler: Assembler, comparison: Comparison, discretisation: Discretisation, is_relaxed: bool
    ) -> None:
        self._statement = assembler.statement
        self._backend = assembler.backend
        self._comparison = comparison
        self._discretisation = discretisation
        self._point = assembler.first_point(discretisation)
        self._is_relaxed = is_relaxed

    def by_collocation(self, solution: Approximation, ignored: Collection[int], stuck_above: float) -> Evidence | None:
        """Return None if A is singular."""
        step = self._exact_step()
        if step is None:
            return None
        here, is_stuck = self._discretisation.approximation, self._point.significant_norm > stuck_above
        reference = here.at(here.theta + step)
        evidence = self._judged(solution, here, reference, step, ignored, is_stuck)
        is_blind = evidence.finding is Finding.ESTIMATED and not self._is_resolved(reference, ignored)
        return Evidence(Finding.UNRESOLVED) if is_blind else evidence

    def _exact_step(self) -> HostArray | None:
        """Return Newton's step, if A is regular."""
        point = self._point
        linear = point.objective.by_qr(point)
        factor = linear.exact_factor() if isfinite(point.energy) else None
        if not factor:
            return None
        step = factor.solve(linear.residual, None)
        step = step + factor.solve(linear.residual + linear.jvp(step), None)
        if self._backend.norm(step) < ROOT_ROUNDING:
            # Its own rounding may be as large as the error, and happen to cancel it. That seldom happens twice.
            left = linear.residual + point.change(point.objective.evaluate(point.theta + step))
            step = max(step, step + factor.solve(left, None), key=self._backend.norm)
        return self._backend.to_host(step)

    def _is_straight(self, step: HostArray, doubt: float) -> bool:
        """Return whether the equations are nearly linear over a step. Only then is it the way to their solution."""
        point = self._point
        linear, move = point.objective.by_qr(point), self._backend.asarray(step)
        bend = point.change(point.objective.evaluate(point.theta + move)) - linear.jvp(move)
        share = 1.0 if doubt <= ACCURATE else _LINEAR  # under an exponential, a short step may be the first of many
        return self._backend.norm(bend) <= max(share * point.residual_norm, AMPLIFIED_ROUNDING)

    def _is_resolved(self, reference: Approximation, ignored: Collection[int]) -> bool:
        """Collocation that misses a layer leaves large last degrees in every cell, and is then no standard."""
        meshes = meshes_of(self._statement, reference)
        lower = {domain: mesh.raised(-EXTRA_DEGREES) for domain, mesh in meshes.items()}
        return self._comparison.evidence(on_meshes(self._statement, reference, lower), reference, ignored).is_accurate

    def by_least_squares(self, solution: Approximation, ignored: Collection[int], stuck_above: float) -> Evidence:
        """It also tells what is wrong with a problem whose A is singular."""
        statement, comparison, point = self._statement, self._comparison, self._point
        if not isfinite(point.energy):
            return Evidence(Finding.NO_MINIMUM if point.energy == -inf else Finding.UNRESOLVED)
        here, is_stuck = self._discretisation.approximation, point.significant_norm > stuck_above
        newton = self._newton_step()
        conditioning = Conditioning(comparison, self._discretisation, newton.factor)
        if failure := self._failure(newton, conditioning, is_stuck):
            return failure
        if statement.energies:
            gain = gain_at_singularity(statement, here, newton.step)
        else:
            gain = 1.0 if statement.misfits else gain_of_step(newton.removed, newton.left)
        reference = here.at(here.theta + gain * newton.step)
        if constants := conditioning.constants:
            here = self._levelled(here, solution, constants.moved)
            reference = self._levelled(reference, solution, constants.moved)
        if conditioning.softest.is_free:
            ignored = {*ignored, *conditioning.softest.moved}
        evidence = self._judged(solution, here, reference, newton.step, ignored, is_stuck)
        is_extrapolated = gain > _PLAIN_GAIN and not statement.energies  # an energy's gain rests on its exponent
        return _with_freedom(evidence._replace(is_extrapolated=is_extrapolated), conditioning)

    def _newton_step(self) -> _NewtonStep:
        point, objective = self._point, self._point.objective
        linear = objective.by_qr(point)
        mu = max(least_damping(point, linear.reference), _LEAST_MU / sqrt(self._discretisation.penalty))
        damping = mu * linear.units
        factor = linear.triangular_factor(damping)
        step = factor.solve(linear.residual, linear.remainder)
        for _ in range(2):  # these undo the damping, and the rounding of the semi-normal equations
            step = refined(step, linear, factor.inverse_times, linear.residual, linear.remainder)
        if self._statement.energies:
            step = self._with_true_curvature(factor, step)
        if objective.bounds and objective.norm(objective.clipped(point.theta + step) - point.theta - step) > 0:
            step = damped_direction(linear, damping)

        change = linear.jvp(step)
        weights = 1.0 if self._statement.is_fit else point.importance()
        removed = self._backend.norm(weights * change)
        left = self._backend.norm(weights * (linear.residual + change))
        return _NewtonStep(factor, self._backend.to_host(step), removed, left)

    def _with_true_curvature(self, factor: Triangle, step: Array) -> Array:
        """G lacks an energy's negative curvature N, which may nearly cancel it. Newton's s has s + G⁻¹N·s = step."""
        from scipy.sparse.linalg import LinearOperator, gmres

        backend, right = self._backend, self._backend.to_host(step)

        def product(vector: HostArray) -> HostArray:
            return vector + backend.to_host(factor.inverse_times(self._point.dropped(backend.asarray(vector))))

        if not np.linalg.norm(product(right) - right) > STEP_TOLERANCE * np.linalg.norm(right):
            return step
        operator = LinearOperator((len(right), len(right)), product, dtype=float)
        return backend.asarray(gmres(operator, right, rtol=STEP_TOLERANCE, restart=_GMRES_STEPS, maxiter=1)[0])

    def _judged(
        self,
        solution: Approximation,
        here: Approximation,
        reference: Approximation,
        step: HostArray,
        ignored: Collection[int],
        is_stuck: bool,
    ) -> Evidence:
        """Judge a solution by the `reference` that the step leads to from `here`, unless that step says little."""
        statement, comparison = self._statement, self._comparison
        doubt = comparison.evidence(here, reference, ignored).error
        if not doubt <= ACCURATE:
            if statement.energies and comparison.has_run_away(here):
                return Evidence(Finding.NO_MINIMUM)
            if is_stuck and statement.may_fold and not self._descends(step):
                return Evidence(Finding.NO_SOLUTION)
            # On the way from an easier problem, a steep nonlinearity has short steps however far they must go.
            hazards = statement.is_nonlinear, self._is_relaxed
            may_miss_layer = bool(statement.pairings) and not self._discretisation.is_collocated  # as A was singular
            if (any(hazards) or may_miss_layer) and not doubt <= _LINEAR:  # the step shows only that the error is large
                return Evidence(Finding.UNRESOLVED, estimate=comparison.evidence(solution, reference, ignored).estimate)
            if all(hazards):
                return Evidence(Finding.UNRESOLVED)
        must_be_straight = bool(statement.pairings) or (doubt <= ACCURATE and not statement.is_fit)
        if must_be_straight and statement.is_nonlinear and not self._is_straight(step, doubt):
            return Evidence(Finding.UNRESOLVED)
        return comparison.evidence(solution, reference, ignored)._replace(doubt=doubt)

    def _failure(self, newton: _NewtonStep, conditioning: Conditioning, is_stuck: bool) -> Evidence | None:
        """Return what is wrong with the problem or the meshes, if the step can't serve as an estimate."""
        statement, softest = self._statement, conditioning.softest
        if statement.energies:
            modes = [mode for mode in (conditioning.constants, softest) if mode]
            if any(falls_along(self._point, mode) for mode in modes):
                return Evidence(Finding.NO_MINIMUM, free=modes[0].moved if modes[0].is_free else ())

        is_harmless = min(softest.condition, 1 / UNNOTICED) * newton.left <= _SURE
        is_explained = statement.is_fit or is_harmless or newton.removed > _EXPLAINED * newton.left
        if not is_explained and is_stuck and statement.is_smooth and newton.removed < _UNEXPLAINED * newton.left:
            return Evidence(Finding.NO_SOLUTION)
        if softest.is_free and not statement.parameters:
            return Evidence(Finding.NOT_UNIQUE, free=softest.moved)
        return None if is_explained else Evidence(Finding.UNRESOLVED)

    def _levelled(self, approximation: Approximation, other: Approximation, fields: Collection[int]) -> Approximation:
        """Return it with the other's means of these fields, which no term fixes."""
        rules, values = self._comparison.rules, self._comparison.values
        gaps = {at: float(rules[at].mean @ (values(other)[at] - values(approximation)[at])) for at in fields}
        return approximation.at(approximation.theta + raised_by(approximation.layout, gaps))

    def _descends(self, step: HostArray) -> bool:
        """Return whether any part of the step lowers the true residual as it should. None does beyond a fold."""
        point = self._point
        for length in _LENGTHS:
            trial = point.objective.evaluate(point.theta + length * self._backend.asarray(step))
            if trial.significant_norm <= (1 - length / 2) * point.significant_norm:
                return True
        return False


class Correction:
    """Each rank finds it alone, as it may be asked for on one."""

    def __init__(self, assembler: Assembler, comparison: Comparison, discretisation: Discretisation) -> None:
        statement = self._statement = assembler.statement
        self._assembler = assembler._replace(communicator=SERIAL)
        self._comparison = comparison
        self._is_relaxed = discretisation.is_relaxed
        if statement.is_constrained:  # so that the penalty's own bias shows
            factor = min(PENALTY_RISE, MOST_PENALTY / discretisation.penalty)
            discretisation = stiffened(statement, discretisation, factor)
        if statement.kernels:  # so that the error of their rules shows
            discretisation = discretisation._replace(density=FRESH_DENSITY * discretisation.density)
        self._posed = discretisation.as_posed()

    def _closer_to_corners(self) -> Meshes:
        """Return the meshes, with more levels at singular corners. What least squares leaks there, no degree mends."""
        statement, posed = self._statement, self._posed
        meshes = meshes_of(statement, posed.approximation)
        if statement.is_fit or not any(mesh.dimension == 2 for mesh in meshes.values()):
            return meshes
        point, projections = self._assembler.first_point(posed), projections_of(statement, posed.approximation)
        residuals = residual_norms(point, statement.must_hold)
        return CellIndicators(statement, projections, point.objective, [posed.theta], residuals).closer_to_corners()

    def _richer(self, is_collocated: bool) -> _InRicherSpace:
        """Collocation leaves no residual by which to tell how much of a singularity's error a step has missed.

        It is cheap, so there each cell is halved too, which misses less.
        """
        approximation = self._posed.approximation
        meshes = enriched(self._closer_to_corners())
        if is_collocated:
            meshes = {domain: halved(domain, mesh) for domain, mesh in meshes.items()}
        richer = self._posed.of(_moved(self._statement, approximation, meshes))._replace(is_collocated=is_collocated)
        return _InRicherSpace(self._assembler, self._comparison, richer, self._is_relaxed)

    def evidence(self, solution: Approximation, ignored: Collection[int], stuck_above: float) -> Evidence:
        """Judge any solution that this one is no worse than.

        Args:
            ignored: The unknowns whose errors mean nothing.
            stuck_above: A larger residual is one that the run could not lower.
        """
        if self._statement.pairings and (
            evidence := self._richer(is_collocated=True).by_collocation(solution, ignored, stuck_above)
        ):
            return evidence
        return self._richer(is_collocated=False).by_least_squares(solution, ignored, stuck_above)


def _with_freedom(evidence: Evidence, conditioning: Conditioning) -> Evidence:
    if evidence.finding is not Finding.ESTIMATED:
        return evidence
    if conditioning.softest.is_free:
        return evidence._replace(free=conditioning.softest.moved)
    if conditioning.constants:
        return evidence._replace(free=conditioning.constants.moved, is_level=True)
    return evidence


def _is_least(factor: SparseFactor) -> bool:
    """Return whether no step on these cells would remove much of the residual, so that only rough modes made it."""
    form = factor.form
    change = form.jvp(factor.solve(form.residual, form.remainder))
    return form.sum_over_rows(change * change) < _EXPLAINED**2 * form.sum_over_rows(form.residual * form.residual)


def error_bound(comparison: Comparison, discretisation: Discretisation, point: ProblemPoint) -> Evidence | None:
    """Return κ·ρ from the solve's last factorisation, if it is small beyond doubt. It serves equations alone."""
    statement = comparison.statement
    if statement.is_fit or statement.kernels or statement.pairings:
        return None
    factor = Sparse(point.objective, point).last_factor()
    if not factor:
        return None
    conditioning = Conditioning(comparison, discretisation, factor)
    softest, form = conditioning.softest, factor.form
    # A residual at a singular corner counts for little, unless the softest mode leans on that corner.
    leak = 2 * form.sum_over_rows(abs(softest.rows * form.residual)) * softest.condition
    residual, most = point.significant_norm, _SURE
    if softest.condition * max(residual, leak) > most and _is_least(factor):
        residual, most = _ROUGH_FACTOR * residual, ACCURATE
    bound = max(softest.condition * max(residual, leak), EPS)
    if softest.is_free or not bound <= most:
        return None
    return _with_freedom(Evidence(Finding.ESTIMATED, bound, is_deferred=True), conditioning)
