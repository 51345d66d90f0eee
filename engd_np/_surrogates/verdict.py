"""The error of a surrogate, and its verdict in words.

The error has two parts. That of the interpolation has the shape of the newest terms, and the size that is measured at
the checks. That of the members is taken to be the first one's.
"""

from collections.abc import Mapping
from math import hypot
from typing import NamedTuple

import numpy as np

from .._adaptivity.request import Request
from .._assembly.discretisation import Stream
from .._assembly.points import scattered_rule
from .._backend import EPS, HostArray
from .._core import Status
from .._evidence.diagnosis import on_hidden_feature
from .._evidence.hidden import Followed, with_hidden_features
from .._evidence.messages import advice_after, on_stop
from .._evidence.report import lines_on_models
from .._evidence.verdict import ACCURATE, FINAL, Evidence, Finding, with_verdict
from .._features import gauges_of
from .._io.record import Estimate, Record
from .._models import Approximation, Part
from .family import Family
from .members import MemberSolver
from .skeleton import sampled
from .state import GridState, points_for, surrogate


class Failure(NamedTuple):
    """A member that is no success."""

    knobs: Mapping[str, float]
    message: str


class _Error(NamedTuple):
    """That of one field."""

    of_variation: float
    of_norm: float
    reference: Part
    """It differs from the solution by the estimated error."""


def _error_of(family: Family, solver: MemberSolver, state: GridState, index: int, solution: Part, seed: int) -> _Error:
    """It is measured on points that have had no say in the skeleton."""
    field, skeleton = family.statement.all_fields[index], state.skeletons[index]
    first, *checks = (solver.parts_of(anchor.discretisation.approximation)[index] for anchor in state.anchors)
    better = state.better.parts[index] if state.better else first
    points = points_for(family.members[field], checks, Stream.FRESH_POINTS.random(seed, index + 1))
    members, right = (np.array([sampled(one, points) for one in some]) for some in (skeleton.members.parts, checks))
    surpluses = solution[1].reshape(state.grid.count, -1)

    def relative(values: HostArray) -> float:
        return float(np.sqrt(np.mean((values / skeleton.size) ** 2)))

    newest = float(state.newest_terms()[index])
    of_grid = max(relative(state.grid.values(surpluses, state.places_of_checks) @ members - right), newest)
    error = hypot(of_grid, relative(sampled(better, points) - sampled(first, points)), EPS)
    changed = np.pad(surpluses, ((0, 0), (0, 2)))
    changed[state.newest] *= 1 + (newest and of_grid / newest)
    changed[0, -2:] = 1, -1
    more_members = Approximation.of([*skeleton.members.parts, better, first])
    return _Error(error, error / max(relative(right), 1.0), surrogate(family, field, state.grid, more_members, changed))


def _left_to_members(family: Family) -> Followed:
    """Return the features that the members' own verdicts have looked for: all but those of what is given in a knob."""
    gauges = gauges_of(term.expression for term in family.statement.terms)
    return Followed([gauge for gauge in gauges if gauge._varies or gauge._free.isdisjoint(family.knobs)])


def _report(request: Request, solution: Approximation) -> tuple[str, ...]:
    statement, comparison, lines = request.statement, request.comparison(solution.models), []
    width = max(map(len, statement.names))
    for term in statement.must_hold:
        if domain := statement.terms[term].domain:
            rule = scattered_rule(domain)
            values = comparison.sampled(statement.programs[term], rule, solution)
            lines.append(f"{statement.names[term]:<{width}}  rms residual {np.sqrt(values**2 @ rule.mean):.2e}")
    return (*lines, *lines_on_models(statement, solution.models))


def on_failure(draft: Record, request: Request, status: Status, failure: Failure) -> Record:
    place = ", ".join(f"{name} = {value:.6g}" for name, value in failure.knobs.items())
    message = f"The run stopped, as the problem at {place} has not been solved. There: {failure.message}"
    report = tuple(lines_on_models(request.statement, draft.approximation.models))
    return draft._replace(status=status, message=message, report=report)


def judged(
    draft: Record, request: Request, family: Family, solver: MemberSolver, status: Status, reason: str
) -> Record:
    state, solution, statement = draft.state, draft.approximation, request.statement
    if len(state.degrees) < 2:
        message = f"{on_stop(status)} before it had a grid in the knobs, so there is no verdict. {advice_after(status)}"
        return draft._replace(status=status, message=message, report=tuple(lines_on_models(statement, solution.models)))

    def gather() -> Evidence:
        errors = [_error_of(family, solver, state, *field, request.seed) for field in enumerate(solution.parts)]
        of_variations, of_norms, references = zip(*errors, strict=True)
        estimate, worst = Estimate(Approximation.of(references), max(of_norms)), int(np.argmax(of_variations))
        found = Evidence(Finding.ESTIMATED, of_variations[worst], lambda: estimate, worst=worst)
        return with_hidden_features(found, request.comparison(solution.models), solution, _left_to_members(family))

    evidence = request.gathered(gather)
    stop = "The run stopped refining" if reason else on_stop(status)
    if evidence.is_accurate:
        sentences = [f"{stop}; its error is about {evidence.error:.0e} of each unknown's variation."]
    elif evidence.finding is Finding.ESTIMATED:
        share = f"about {evidence.error:.0e} of its variation, where a success has {ACCURATE:g}"
        sentences = [f"{stop}, but the error of {statement.labels[evidence.worst]!r} is {share}."]
        sentences.append(
            "Narrow the knobs' ranges, or cut them at any kink." if status in FINAL else advice_after(status)
        )
    elif evidence.finding is Finding.HIDDEN:
        sentences = [f"{stop}, but {on_hidden_feature(evidence.place)} Cut the knobs' ranges on either side of it."]
    else:
        sentences = [f"{stop}, but it has no error estimate. {advice_after(status)}"]
    if reason:
        sentences.append(f"It went no further, as {reason}.")
    return with_verdict(draft._replace(report=_report(request, solution)), status, evidence, " ".join(sentences))
