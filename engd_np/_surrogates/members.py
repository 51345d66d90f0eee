"""The solution at one place in the knobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from .._adaptivity.request import Request
from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.points import plain_rule, stacked
from .._assembly.program import ignores_level
from .._assembly.scaling import Probe
from .._assembly.start import FieldFunction, FieldStart, Start
from .._assembly.stated_models import number_at
from .._assembly.statement import Statement
from .._backend import HostArray
from .._cells.indicators import Indicators, projections_of
from .._cells.price import price
from .._cells.refinement import ROUND_OFF
from .._cells.transfer import enriched, meshes_of, on_meshes
from .._core import Loop, Status
from .._evidence.imbalance import residual_norms
from .._io.record import Record
from .._language import Field, Parameter, Unknown
from .._methods import CorrectionState
from .._methods.corrections import corrected_steps
from .._models import Approximation, Part
from .._resumable import resumable
from .._work import work_of
from .family import Family

_MOST_ITERATIONS = 5000
"""They are the default of any solve."""
_MOST_STEPS = 6
"""From a neighbour, Newton's method needs fewer. Otherwise a whole solve takes over."""
_PASSES_TO_SET_UP, _PASSES_TO_JUDGE = 10, 20
"""The work of stating and surveying a small problem, and that of its verdict."""


class Engine(Protocol):
    def run(self) -> Status: ...

    def draft(self) -> Record: ...

    def judged(self, status: Status) -> Record: ...


@resumable
class Anchor(NamedTuple):
    """A member that has had a verdict. Those near it start from it."""

    place: HostArray
    discretisation: Discretisation
    is_plain: bool
    """Whether its equations were solved on cells as they stand, so that its neighbours can take over its rows."""


class Member(NamedTuple):
    parts: list[Part]
    """One for each field of the family."""
    energy: float
    work: float
    failure: str = ""
    samples: list[HostArray] | None = None
    """Its values at the skeletons' points, if the rank that solved it has taken them."""


class Neighbourhood:
    """An anchor's rows, on which its neighbours need only Newton's steps. Its cells get more degrees to spare."""

    def __init__(self, family: Family, assembler: Assembler, anchor: Anchor) -> None:
        self._family = family
        self._statement = statement = assembler.statement
        solution = anchor.discretisation.approximation
        meshes = enriched(meshes_of(statement, solution))
        self._richer = on_meshes(statement, solution, meshes)
        self._objective = assembler.objective(anchor.discretisation.of(self._richer))
        self._projections = projections_of(statement, self._richer)
        self._work = price(statement, meshes).work

    def solved(self, place: HostArray, tol: float) -> tuple[Approximation | None, float]:
        """Return the solution, unless the steps or the cells fall short of `tol`; and the work."""
        knobs, pieces = self._family.values_at(place), list(self._objective.pieces)
        for term, program in enumerate(self._family.programs):
            rule = pieces[term].rule
            points = rule.points | {name: np.full(len(rule), value) for name, value in knobs.items()}
            pieces[term] = pieces[term]._replace(program=program, rule=replace(rule, points=points))
        objective = self._objective.with_pieces(pieces)
        steps = corrected_steps(objective, objective.evaluate(objective.theta0), CorrectionState())
        work = 0.0
        for step in islice(steps, _MOST_STEPS):
            work += self._work
            if step.state.is_settled or step.remaining <= tol:
                theta = objective.backend.to_host(step.point.theta)
                residuals = residual_norms(step.point, self._statement.must_hold)  # type: ignore[arg-type]
                found = Indicators(self._statement, self._projections, objective, [theta], residuals)
                is_resolved = found.error <= max(tol, ROUND_OFF) and not found.is_imbalanced
                return self._richer.at(theta) if is_resolved else None, work
        return None, work


class MemberSolver:
    """Each rank solves its members alone."""

    def __init__(self, family: Family, whole: Request, engine_for: Callable[[Request, Loop], Engine]) -> None:
        self._family = family
        self._whole = whole
        self._engine_for = engine_for
        self._neighbourhoods: dict[bytes, Neighbourhood] = {}

    def _assembler(self, place: HostArray) -> Assembler:
        return Assembler(self._family.at(place), self._whole.assembler.backend)

    @cached_property
    def statement(self) -> Statement:
        """That of a member at no special place."""
        return self._family.at(np.full(len(self._family.knobs), 0.5**0.5))

    def _guessed(self, place: HostArray) -> Start:
        """Return the user's start, at one place in the knobs."""
        start, knobs = self._whole.start, self._family.values_at(place)
        functions = {field: FieldStart.of(part).values for field, part in start.parts.items()} | dict(start.guesses)
        parts: dict[Unknown, Part] = {}
        guesses: dict[Field, FieldFunction] = {}
        for field, member in self._family.members.items():
            if function := functions.get(field):
                guess = partial(_at_knobs, function, field, knobs)
                if isinstance(member, Parameter):
                    parts[member] = number_at(member, float(guess(np.empty((0, 1)))[0]))
                else:
                    guesses[member] = guess
        return Start(parts, guesses)

    def solve(self, place: HostArray, near: Anchor | None, tol: float, is_judged: bool) -> Record:
        """Run the engine that suits a member. A run that doesn't converge is always judged."""
        assembler = self._assembler(place)
        statement = assembler.statement
        if near:
            start = Start(dict(zip(statement.unknowns, near.discretisation.approximation.parts, strict=True)), {}, True)
        else:
            start = self._guessed(place)
        probe = Probe(statement, assembler.backend)
        request = replace(self._whole, assembler=assembler, probe=probe, start=start, saved=None)
        engine = self._engine_for(request, Loop.unobserved(tol, _MOST_ITERATIONS))
        status = engine.run()
        if is_judged or status is not Status.converged:
            record = engine.judged(status)
            return record._replace(work=record.work + work_of(passes=_PASSES_TO_SET_UP + _PASSES_TO_JUDGE))
        record = engine.draft()
        return record._replace(success=True, work=record.work + work_of(passes=_PASSES_TO_SET_UP))

    def member(self, place: HostArray, anchors: Sequence[Anchor], tol: float) -> Member:
        near = min(anchors, key=lambda anchor: float(np.linalg.norm(anchor.place - place)))
        work = 0.0
        if near.is_plain and not self._family.moves_features:
            if (key := near.place.tobytes()) not in self._neighbourhoods:
                self._neighbourhoods[key] = Neighbourhood(self._family, self._assembler(near.place), near)
            solution, work = self._neighbourhoods[key].solved(place, tol)
            if solution:
                return Member(self.parts_of(solution), 0.0, work)
        record = self.solve(place, near, tol, is_judged=False)
        failure = "" if record.success else record.message
        return Member(self.parts_of(record.approximation), record.energy, work + record.work, failure)

    def parts_of(self, solution: Approximation) -> list[Part]:
        """Return one for each field of the family. A level that nothing fixes would differ from node to node."""
        parts = dict(zip(self.statement.unknowns, solution.parts, strict=True))
        for field in self._floating:
            model, theta = parts[field]
            if model.meshed:
                rule = plain_rule(field.domain)
                mean = model.values(theta, stacked(rule.points, field._names)) @ rule.measure / rule.measure.sum()
                parts[field] = replace(model.meshed, offset=model.level() - float(mean)), theta
        return [parts[member] for member in self._family.members.values()]

    @cached_property
    def _floating(self) -> list[Field]:
        return [field for field in self.statement.all_fields if ignores_level(self.statement.programs, field)]


def _at_knobs(function: FieldFunction, field: Field, knobs: dict[str, float], points: HostArray) -> HostArray:
    others = iter(points)
    rows = [np.full(points.shape[1], knobs[name]) if name in knobs else next(others) for name in field._names]
    return function(np.array(rows))
