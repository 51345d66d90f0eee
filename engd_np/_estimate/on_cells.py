"""The error of fields on cells: ENGD's own step, one space up.

The step solves the linearised terms for the present residual, with higher degrees and next to no damping. So it
carries the problem's conditioning, and no unit or offset. It costs as much as the solve's last mesh, so it waits
until it is asked for wherever the cheap bound κ·ρ settles the verdict.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from math import hypot, inf, isfinite, sqrt
from typing import Any

import numpy as np

from .._adaptivity import with_models
from .._backend import EPS, SERIAL, Array, HostArray
from .._discretisation import Discretisation, Discretiser, ProblemPoint, stiffened
from .._linalg import Sparse
from .._methods import least_damping
from .._models import Cells, lifted, raised
from .._settings import Estimation, Implicit, Integration, Penalty, Verdict
from .assessment import Assessment, Finding
from .comparison import Approximation, Comparison
from .conditioning import Conditioning, constants, falls_along


def _enriched(chosen: Discretisation, theta: HostArray) -> tuple[Discretisation, HostArray]:
    """With higher degrees, and larger scales for any fields that have outgrown theirs."""
    new = {}
    for index, (model, span) in enumerate(zip(chosen.models, chosen.layout.spans, strict=True)):
        if isinstance(model, Cells):
            mesh = raised(model.mesh, Estimation.degrees)
            growth = max(1.0, float(np.median(np.maximum.reduceat(abs(theta[span]), model.partition[1][:-1]))))
            new[index] = (
                replace(model, mesh=mesh, scale=model.scale * growth),
                lifted(theta[span] / growth, model.mesh, mesh),
            )
    chosen, theta, *_ = with_models(chosen.without_additions(), theta, new)
    return chosen._replace(relaxations=()), theta


class Correction:
    """Each rank finds it alone, as it may be asked for on one."""

    def __init__(self, discretiser: Discretiser, comparison: Comparison, chosen: Discretisation, theta: HostArray):
        self._discretiser, self._comparison = discretiser._replace(communicator=SERIAL), comparison
        self._statement, self._backend = discretiser.statement, discretiser.backend
        if self._statement.is_constrained:  # so that the penalty's own bias shows
            chosen = stiffened(self._statement, chosen, min(Penalty.rise, Penalty.most / chosen.penalty))
        if self._statement.kernels:  # so that the error of their rules shows
            chosen = chosen._replace(density=Integration.denser * chosen.density)
        self._is_relaxed = max(chosen.relaxations, default=1) > 1
        self._chosen, self._theta = _enriched(chosen, theta)

    @cached_property
    def _point(self) -> ProblemPoint:
        objective = self._discretiser.objective(self._chosen, self._theta)
        return objective.evaluate(objective.theta0)

    def _step(self) -> tuple[Any, HostArray, float, float]:
        """The factor and the step, with the norms of what it removes from the residual and of what it leaves."""
        point, objective = self._point, self._point.objective
        linear = objective.by_qr(point)
        damping = (
            max(least_damping(point, linear.reference), Estimation.least_damping / sqrt(self._chosen.penalty))
            * linear.units
        )
        factor = linear.factor(damping)
        step = factor.solve(linear.residual, linear.remainder)
        for _ in range(Estimation.refinements):
            step = step + factor.solve(linear.residual + linear.jvp(step), linear.remainder)
        if self._statement.energies:
            step = self._with_true_curvature(factor, step)
        if objective.bounds and objective.norm(objective.clipped(point.theta + step) - point.theta - step) > 0:
            step = linear.factor_within(damping, {}).solve(linear.residual, linear.remainder)
        change = linear.jvp(step)
        weights = 1.0 if self._statement.is_fit else point.importance()
        removed, left = (self._backend.norm(weights * own) for own in (change, linear.residual + change))
        return factor, self._backend.to_host(step), removed, left

    def _with_true_curvature(self, factor: Any, step: Array) -> Array:
        """G lacks an energy's negative curvature N, which may nearly cancel it. Newton's s has s + G⁻¹N·s = step."""
        from scipy.sparse.linalg import LinearOperator, gmres

        backend, right = self._backend, self._backend.to_host(step)

        def product(vector: HostArray) -> HostArray:
            return vector + backend.to_host(factor.inverse_times(self._point.dropped(backend.asarray(vector))))

        if not np.linalg.norm(product(right) - right) > Estimation.share * np.linalg.norm(right):
            return step
        operator = LinearOperator((len(right), len(right)), product, dtype=float)
        return backend.asarray(gmres(operator, right, rtol=Estimation.share, restart=Implicit.restart, maxiter=1)[0])

    def assessed(self, solution: Approximation, ignored: Collection[int], stuck_above: float) -> Assessment:
        """Of any solution that this one is no worse than. Its run could not lower a residual above `stuck_above`."""
        statement, comparison, chosen, point = self._statement, self._comparison, self._chosen, self._point
        if not isfinite(point.energy):
            return Assessment(Finding.NO_MINIMUM if point.energy == -inf else Finding.UNRESOLVED)
        is_stuck = point.significant_norm > stuck_above
        (factor, step, removed, left), here = self._step(), Approximation(chosen.models, self._theta)
        conditioning = Conditioning(comparison, chosen, self._theta, factor)
        level, mode = conditioning.constants, conditioning.softest
        if statement.energies and any(falls_along(point.objective, self._theta, one) for one in (level, mode) if one):
            return Assessment(Finding.NO_MINIMUM, free=(own := level or mode).moved * own.is_free)
        is_harmless = min(mode.condition, 1 / Estimation.unnoticed) * left <= Estimation.sure * Verdict.accurate
        is_explained = statement.is_fit or is_harmless or removed > Estimation.explained * left
        if not is_explained and is_stuck and statement.is_smooth and removed < Estimation.unexplained * left:
            return Assessment(Finding.NO_SOLUTION)
        if mode.is_free and not statement.has_parameters:
            return Assessment(Finding.NOT_UNIQUE, free=mode.moved)
        if not is_explained:
            return Assessment(Finding.UNRESOLVED)
        # At a singularity the step mends only about that share of the error which it removes of the residual.
        gain = 1.0 if statement.is_fit or not removed else min(hypot(removed, left) / removed, Estimation.most_gain)
        reference = Approximation(chosen.models, self._theta + gain * step)
        if level:
            here, reference = (self._levelled(own, solution, level.moved) for own in (here, reference))
        ignored = {*ignored, *mode.moved * mode.is_free}
        found = comparison.assessed(solution, reference, ignored)
        if not (doubt := comparison.assessed(here, reference, ignored).error) <= Verdict.accurate:
            if statement.energies and comparison.has_run_away(here):
                return Assessment(Finding.NO_MINIMUM)
            if is_stuck and statement.may_fold and not self._descends(step):
                return Assessment(Finding.NO_SOLUTION)
            # On the way from an easier problem, a steep nonlinearity has short steps however far they must go.
            hazards = statement.is_nonlinear, self._is_relaxed
            if all(hazards) or (any(hazards) and not doubt <= Estimation.linear):
                return Assessment(Finding.UNRESOLVED)
        return _with_freedom(found._replace(doubt=doubt), conditioning)

    def _levelled(self, own: Approximation, other: Approximation, fields: Collection[int]) -> Approximation:
        """With the other's means of these fields, which no term fixes."""
        rules, values = self._comparison.rules, self._comparison.values
        gaps = {at: float(rules[at].mean @ (values(other)[at] - values(own)[at])) for at in fields}
        return own._replace(theta=own.theta + constants(own.models, gaps))

    def _descends(self, step: HostArray) -> bool:
        """Whether any part of the step lowers the true residual as it should. None does beyond a fold."""
        point = self._point
        trials = (
            point.objective.evaluate(self._backend.asarray(self._theta + own * step)) for own in Estimation.lengths
        )
        pairs = zip(trials, Estimation.lengths, strict=True)
        return any(trial.significant_norm <= (1 - own / 2) * point.significant_norm for trial, own in pairs)


def _with_freedom(found: Assessment, conditioning: Conditioning) -> Assessment:
    if conditioning.softest.is_free:
        return found._replace(free=conditioning.softest.moved)
    return found._replace(free=level.moved, is_level=True) if (level := conditioning.constants) else found


def _is_least(factor: Any) -> bool:
    """Whether no step on these cells would remove much of the residual, so that only rough modes can have made it."""
    form = factor.form
    parts = form.jvp(factor.solve(form.residual, form.remainder)), form.residual
    removed, whole = form.communicator.sum(form.backend.xp.stack([(own * own).sum() for own in parts]), form.backend)
    return bool(removed < Estimation.explained**2 * whole)


def bounded(comparison: Comparison, chosen: Discretisation, point: ProblemPoint) -> Assessment | None:
    """For equations alone, if κ·ρ on the solve's last factorisation is small beyond doubt."""
    theta = point.objective.backend.to_host(point.theta)
    statement = comparison.statement
    if statement.is_fit or statement.kernels or not (factor := Sparse(point.objective, point).last_factor()):
        return None
    conditioning = Conditioning(comparison, chosen, theta, factor)
    mode, form = conditioning.softest, factor.form
    # A residual at a singular corner counts for little, unless the softest mode leans on that corner.
    leak = float(form.communicator.sum(abs(mode.rows * form.residual).sum()[None], form.backend)[0]) * mode.condition
    rough, most = point.significant_norm, Estimation.sure * Verdict.accurate
    if mode.condition * max(rough, Estimation.leak * leak) > most and _is_least(factor):
        rough, most = Estimation.rough * rough, Verdict.accurate
    bound = max(mode.condition * max(rough, Estimation.leak * leak), EPS)
    if mode.is_free or not bound <= most:
        return None
    return _with_freedom(Assessment(Finding.ESTIMATED, bound, is_deferred=True), conditioning)
