"""The error of a surrogate, and its verdict in words.

The error has two parts. That of the interpolation has the shape of the newest terms, and the size that is measured at
the checks. That of the members is taken to be the first one's.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._adaptivity.request import Request
from .._assembly.discretisation import Stream
from .._assembly.points import scattered_rule
from .._core import Status
from .._evidence.messages import advice_after, on_stop
from .._evidence.report import lines_on_models
from .._evidence.verdict import ACCURATE, FINAL, Evidence, Finding, with_verdict
from .._io.record import Record
from .._models import Approximation, Part
from .family import Family
from .members import MemberSolver
from .state import GridState, points_for, sampled, surrogate


class Failure(NamedTuple):
    """A member that is no success."""

    knobs: Mapping[str, float]
    message: str


def _errors_on_fresh_points(family: Family, solver: MemberSolver, state: GridState, seed: int) -> list[float]:
    """Return each field's relative error at the checks, on points that have had no say in the skeleton."""
    checks = [solver.parts_of(anchor.discretisation.approximation) for anchor in state.anchors[1:]]
    places, errors = np.transpose([anchor.place for anchor in state.anchors[1:]]), []
    for index, (unknown, skeleton) in enumerate(zip(family.members.values(), state.skeletons, strict=True)):
        right = [parts[index] for parts in checks]
        points = points_for(unknown, right, Stream.FRESH_POINTS.random(seed, index + 1))
        members = np.array([sampled(member, points) for member in skeleton.members.parts])
        misses = state.grid.values(skeleton.surpluses, places) @ members - [sampled(one, points) for one in right]
        errors.append(float(np.sqrt(np.mean(misses**2))) / skeleton.size)
    return errors


def _reference(family: Family, solver: MemberSolver, state: GridState, errors: list[float]) -> Approximation:
    """Return a surrogate that differs from the solution by its estimated error."""
    first, parts = solver.parts_of(state.anchors[0].discretisation.approximation), list[Part]()
    better = state.better.parts if state.better else first
    every = zip(family.statement.all_fields, state.skeletons, errors, state.newest_terms(), strict=True)
    for index, (field, skeleton, error, newest) in enumerate(every):
        surpluses = np.pad(skeleton.surpluses, ((0, 0), (0, 2)))
        surpluses[state.newest] *= 1 + (max(error / newest, 1.0) if newest else 0.0)
        surpluses[0, -2:] = 1, -1
        members = Approximation.of([*skeleton.members.parts, better[index], first[index]])
        parts.append(surrogate(family, field, state.grid, members, surpluses))
    return Approximation.of(parts)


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
        errors = _errors_on_fresh_points(family, solver, state, request.seed)
        found = request.comparison(solution.models).evidence(solution, _reference(family, solver, state, errors))
        return found._replace(error=max(found.error, *errors)) if found.finding is Finding.ESTIMATED else found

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
    else:
        sentences = [f"{stop}, but it has no error estimate. {advice_after(status)}"]
    if reason:
        sentences.append(f"It went no further, as {reason}.")
    return with_verdict(draft._replace(report=_report(request, solution)), status, evidence, " ".join(sentences))
