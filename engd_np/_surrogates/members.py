"""The solution at one place in the knobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from .._adaptivity.request import Request
from .._assembly.assembler import Assembler
from .._assembly.discretisation import Discretisation
from .._assembly.points import plain_rule, stacked
from .._assembly.program import ignores_level
from .._assembly.start import FieldFunction, FieldStart, Start
from .._assembly.stated_models import number_at
from .._assembly.statement import Statement
from .._backend import HOST, HostArray, Indices
from .._cells.transfer import meshes_of, on_meshes
from .._core import Loop, Status
from .._geometry import GENERIC_SHARE
from .._io.record import Record
from .._language import Field, Parameter, Unknown
from .._models import Approximation, Part
from .._resumable import resumable
from .._work import work_of
from .family import Family
from .neighbours import Neighbourhood

_MOST_ITERATIONS = 5000
"""They are the default of any solve."""
_SPARE_DEGREES = (2, 10, 30)
"""An anchor's cells get so many more for its neighbours, each for those that the last didn't resolve."""
_MOST_STACKED = 400
"""With more coefficients, a dense step costs as much as a whole solve."""
_PASSES_TO_SET_UP, _PASSES_TO_JUDGE = 5, 20
"""The work of stating and surveying a small problem, and that of its verdict."""


class MemberEngine(Protocol):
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


class Members(NamedTuple):
    """Solutions that have the same models."""

    indices: Indices
    """Their places in their batch."""
    parts: list[Part]
    """One for each field of the family, with a θ for each member."""
    energy: float = 0.0
    """That of each. Only members without an `Energy` come several at once."""
    failure: str = ""


class MemberSolver:
    """Each rank solves its members alone."""

    def __init__(self, family: Family, whole: Request, engine_for: Callable[[Request, Loop], MemberEngine]) -> None:
        self._family = family
        self._whole = whole
        self._engine_for = engine_for
        self._neighbourhoods: dict[tuple[bytes, int], Neighbourhood | None] = {}

    @cached_property
    def statement(self) -> Statement:
        """That of a member at no special place."""
        return self._family.at(np.full(len(self._family.knobs), GENERIC_SHARE))

    def _guessed(self, place: HostArray) -> Start:
        """Return the user's start, at one place in the knobs."""
        start, knobs = self._whole.start, self._family.values_at(place)
        functions = {field: FieldStart.of(part).values for field, part in start.parts.items() if part[0].size}
        functions.update(start.guesses.items())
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
        statement = self._family.at(place)
        if near:
            start = Start(dict(zip(statement.unknowns, near.discretisation.approximation.parts, strict=True)), {}, True)
        else:
            start = self._guessed(place)
        request = self._whole.for_part(statement, start)
        engine = self._engine_for(request, Loop.unobserved(tol, _MOST_ITERATIONS))
        status = engine.run()
        if is_judged or status is not Status.converged:
            record = engine.judged(status)
            return record._replace(work=record.work + work_of(passes=_PASSES_TO_SET_UP + _PASSES_TO_JUDGE))
        record = engine.draft()
        return record._replace(success=True, work=record.work + work_of(passes=_PASSES_TO_SET_UP))

    def members_of(self, record: Record, index: int) -> Members:
        parts = [(model, theta[None]) for model, theta in self.parts_of(record.approximation)]
        return Members(np.array([index]), parts, record.energy, "" if record.success else record.message)

    def members(self, places: HostArray, anchors: Sequence[Anchor], tol: float) -> tuple[list[Members], float]:
        """Return the solutions at these places, each from its nearest anchor, and their work. A failure ends them."""
        distances = [np.linalg.norm(places - anchor.place, axis=1) for anchor in anchors]
        nearest, found, work = np.argmin(distances, axis=0), list[Members](), 0.0
        for number, anchor in enumerate(anchors):
            left = np.flatnonzero(nearest == number)
            for degrees in _SPARE_DEGREES:
                if len(left) and (neighbourhood := self._neighbourhood(anchor, degrees)):
                    solutions, are_solved, its_work = neighbourhood.solved(self._family.values_at(places[left]), tol)
                    found.append(Members(left[are_solved], self.parts_of(solutions.at(solutions.theta[are_solved]))))
                    left, work = left[~are_solved], work + its_work
            for index in left.tolist():
                record = self.solve(places[index], anchor, tol, is_judged=False)
                found.append(self.members_of(record, index))
                work += record.work
                if not record.success:
                    return found, work
        return [members for members in found if len(members.indices)], work

    def _neighbourhood(self, anchor: Anchor, degrees: int) -> Neighbourhood | None:
        """Return one with so many more degrees than the anchor has, if its members can share their rows."""
        has_rows = anchor.is_plain or not self.statement.all_fields
        if not (has_rows and self._family.can_share_rows) or self._floating:
            return None
        key = anchor.place.tobytes(), degrees
        if key not in self._neighbourhoods:
            self._neighbourhoods[key] = self._new_neighbourhood(anchor, degrees)
        return self._neighbourhoods[key]

    def _new_neighbourhood(self, anchor: Anchor, degrees: int) -> Neighbourhood | None:
        """Return None if it would be too large to stack."""
        solution, family = anchor.discretisation.approximation, self._family
        sizes = (model.on(model.mesh.raised(degrees)).size for model in solution.layout.meshed.values())
        if sum(sizes) > _MOST_STACKED:
            return None
        meshes = {domain: mesh.raised(degrees) for domain, mesh in meshes_of(self.statement, solution).items()}
        richer = anchor.discretisation.of(on_meshes(self.statement, solution, meshes))
        assembler = Assembler(family.at(anchor.place), HOST)
        return Neighbourhood(assembler, richer, family.programs, family.values_at(anchor.place))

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
