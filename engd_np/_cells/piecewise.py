"""The phase on cells: solve, then refine."""

from itertools import zip_longest
from math import inf, sqrt
from typing import NamedTuple

from .._adaptivity.diagnostics import Diagnostics
from .._adaptivity.phase import Restart, Stop
from .._assembly.lagrangian import curved_integrals
from .._assembly.program import Program
from .._assembly.sampling import evaluate
from .._assembly.weights import stiffened
from .._core import Status
from .._methods import least_damping
from .._resumable import resumable
from .indicators import Resolution, resolution_of
from .ladder import Elsewhere, Ladder
from .price import price
from .refinement import ROUND_OFF, Refiner
from .transfer import meshes_of

PENALTY_RISE = 100.0
"""The penalty on equations beside a fit is kept so far above the inverse of their violation."""
MOST_PENALTY = 1e14
"""It makes rows of 1e7 times the size, which QR bears."""

_MOST_RISE_IF_NONLINEAR = 1e4
"""Newton's steps must be able to follow a rise of the penalty."""
_PENALTY_GAIN = 10
"""Such a fall of the violation shows that the penalty was its cause. A smaller rise of the penalty is not made."""
_MOST_ITERATIONS_OF_FIT = 60
"""On one objective. They are many, as a fit has no easier problem to turn to."""
_SETTLED = 0.01
"""A multiplier that changes by a smaller share is not what keeps Newton's steps from converging."""


@resumable
class Piecewise(NamedTuple):
    ladder: Ladder
    refiner: Refiner = Refiner()
    violation: float = inf
    """That of the equations beside a fit, when their penalty last rose."""
    interval: float = 1
    incumbent: None = None

    def review(self, now: Diagnostics) -> tuple["Piecewise", Restart | Stop | None]:
        statement = now.statement
        work = price(statement, meshes_of(statement, now.discretisation.approximation)).work
        phase = self._replace(refiner=self.refiner.charged(work))
        phase, action = phase._after_step_of_fit(now) if statement.is_fit else phase._after_step(now)
        if not isinstance(action, Stop) and phase.refiner.work.left < work:
            return phase, Stop(Status.stopped)
        return phase, action

    def _after_step_of_fit(self, now: Diagnostics) -> tuple["Piecewise", Restart | Stop | None]:
        if not now.ended and now.reviews < _MOST_ITERATIONS_OF_FIT:
            return self, None
        found = resolution_of(now, self.refiner.least_error)
        pulls = _pulls(now)
        found = found._replace(discretisation=found.discretisation._replace(pulls=pulls))
        if found.is_unconverged and _have_changed(pulls, now.discretisation.pulls):
            return self, Restart(found.discretisation)  # at a higher penalty, its steps would be slower still
        return self._refine(now, found)

    def _after_step(self, now: Diagnostics) -> tuple["Piecewise", Restart | Stop | None]:
        ladder, verdict = self.ladder.after_step(now, self.refiner)
        phase = self._replace(ladder=ladder)
        if isinstance(verdict, Elsewhere):
            return phase._replace(refiner=self.refiner.for_another_problem()), verdict.restart
        if isinstance(verdict, Resolution):
            return phase._refine(now, verdict)
        return phase, verdict

    def _refine(self, now: Diagnostics, found: Resolution) -> tuple["Piecewise", Restart | Stop]:
        """Go on to finer meshes, to a larger penalty, or to both."""
        phase, error, stiffer = self, found.indicators.error, None
        factor, violation = self._stiffening(now) if now.statement.is_fit else (1.0, 0.0)
        if factor > 1:
            phase = self._replace(violation=violation)
            found = found._replace(discretisation=stiffened(now.statement, found.discretisation, factor))
            stiffer = Restart(found.discretisation)
            if error < violation or error <= max(now.tol, ROUND_OFF):
                return phase, stiffer

        # A change far beyond the last indicator shows that it was too small, so it is no standard for the next ones.
        refiner = self.refiner.without_errors() if found.indicators.amplification > 1 else self.refiner
        phase = phase._replace(refiner=refiner.after(error))
        if stop := phase.refiner.stop(error, now.tol):
            return phase, stop
        # From the solution on the last meshes, a nonlinear problem takes two iterations, if it took so many there.
        iterations = 2 if now.statement.is_nonlinear and now.progress.steps > 1 else 1
        meshes = phase.refiner.next_meshes(now.assembler, found.indicators, now.tol, iterations)
        if isinstance(meshes, Stop):
            return phase, stiffer or meshes
        return phase, self.ladder.restart(found.on(meshes))

    def _stiffening(self, now: Diagnostics) -> tuple[float, float]:
        """Return the factor on the penalty of the equations beside a fit, and their violation.

        Too small a penalty leaves them loose by its inverse, and too large a one makes their own error pull at the fit.
        """
        statement, penalty, energies = now.statement, now.discretisation.penalty, now.point.energies
        soft_energy = sum(energies[term] for term in statement.soft)
        hard_energy = sum(energy for term, energy in enumerate(energies) if term not in statement.soft)
        violation = sqrt(2 * hard_energy / penalty / now.objective.cells.unit)
        if not violation or not (statement.energies or soft_energy > hard_energy):
            return 1.0, violation

        wanted = PENALTY_RISE / violation
        if violation < self.violation / _PENALTY_GAIN:
            wanted = max(wanted, penalty * PENALTY_RISE)
        if statement.is_nonlinear:
            wanted = min(wanted, penalty * _MOST_RISE_IF_NONLINEAR)
        factor = min(wanted, MOST_PENALTY) / penalty
        return (factor if factor > _PENALTY_GAIN else 1.0), violation


def _pulls(now: Diagnostics) -> tuple[float, ...]:
    """Return the multiplier of each curved integral, which is the derivative of its constraint's penalty in it.

    It is that of the linearised constraint after one more step, as a high penalty magnifies any step's error.
    """
    if not (curved := curved_integrals(now.statement)):
        return ()
    objective, theta, pulls = now.objective, now.discretisation.theta, []
    linear = objective.linearise(now.point)
    factor = linear.factor(least_damping(now.point, linear.reference) * linear.units)
    step = objective.backend.to_host(factor.solve(linear.residual, linear.remainder))
    for term, integral, _ in curved:
        program, rule, *_ = objective.pieces[term]
        slope = program.partials[[leaf is integral for leaf in program.leaves].index(True)]
        pull = Program(program.expression * slope, 0)
        here, ahead, behind = (evaluate(pull, rule, theta + side * step, objective.context) for side in (0, 1, -1))
        pulls.append(objective.weights[term] * float(rule.mean @ (here + (ahead - behind) / 2)))
    return tuple(pulls)


def _have_changed(pulls: tuple[float, ...], earlier: tuple[float, ...]) -> bool:
    """Return whether any multiplier has. On the first objective there are none, which counts as zero."""
    return any(abs(new - old) > _SETTLED * abs(new) for new, old in zip_longest(pulls, earlier, fillvalue=0.0))
