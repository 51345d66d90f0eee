"""An initial-value problem, with its time set apart from its space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._assembly.program import Program
from .._assembly.stated_models import frame
from .._assembly.statement import Statement
from .._backend import HostArray
from .._geometry import Mesh
from .._language import Box, Domain, Expression, Field, FieldValue, Parameter, walk

T = TypeVar("T")

WINDOWS_ROUTE = "windows"
"""What `solution.route` says after a march."""

NOWHERE = Box(**{"no space": (-1, 1)})
"""The space of a field of time alone, which is a constant on it."""
POINT = Mesh(np.array([[[-1.0, 1.0]]]), np.zeros((1, 1), dtype=np.intp))
"""Its mesh."""


def at_time(expression: Expression, time: str, moment: float) -> Expression:
    return expression.at(**{time: moment}) if time in expression._free else expression


class TimeTerm(NamedTuple):
    """A term at one time."""

    term: int
    """−1 for a gauge of the library's own."""
    program: Program
    space: Domain | None


@dataclass(frozen=True, eq=False)
class Evolution:
    statement: Statement
    time: str
    start: float
    end: float
    """Before the start, if the conditions are at the last time."""
    spaces: dict[Field, Domain]
    """Fields on one domain have one object."""
    orders: dict[Field, int]
    """The highest derivative in time."""
    equations: list[TimeTerm]
    """They hold at all times. Boundary conditions are among them."""
    initial: list[TimeTerm]
    targets: list[int]
    """The terms that fix its parameters: the misfits, or else as many further conditions as there are parameters."""

    @cached_property
    def fields(self) -> list[Field]:
        return list(self.spaces)

    @cached_property
    def groups(self) -> dict[Domain, list[Field]]:
        """The fields of each space."""
        groups: dict[Domain, list[Field]] = {}
        for field, space in self.spaces.items():
            groups.setdefault(space, []).append(field)
        return groups

    @property
    def parameters(self) -> list[Parameter]:
        return self.statement.parameters

    def places_in(self, space: Domain) -> list[int]:
        """Return the places among the `fields` of those in one space."""
        return [place for place, other in enumerate(self.spaces.values()) if other is space]

    def meshes_of_fields(self, meshes: Sequence[Mesh]) -> list[Mesh]:
        """Return a mesh for each field, from one for each space."""
        by_space = dict(zip(self.groups, meshes, strict=True))
        return [by_space[space] for space in self.spaces.values()]

    def middle_of_start(self, field: Field) -> HostArray:
        """Return the one point at which a guess is read."""
        place = np.array(frame(field)[0])
        place[self.axis(field)] = self.start
        return place[:, None]

    @cached_property
    def order(self) -> int:
        return max(self.orders.values())

    @cached_property
    def dimension(self) -> int:
        """That of space."""
        return max(len(field._names) for field in self.fields) - 1

    @property
    def programs(self) -> list[Program]:
        """Those of the equations and their integrands."""
        return [program for part in self.equations for program in (part.program, *part.program.integrands.values())]

    @cached_property
    def is_linear(self) -> bool:
        """In its fields, for given parameters."""
        pairs = (pair for program in self.programs for pair in program.leaves_with_partials())
        nodes = walk(first for leaf, first in pairs if not isinstance(leaf, Parameter))
        return not any(isinstance(node, FieldValue) for node in nodes)

    @cached_property
    def is_implicit(self) -> bool:
        """Whether an equation is nonlinear in the highest derivatives in time."""

        def is_highest(node: Expression) -> bool:
            return isinstance(node, FieldValue) and not self.depth(node) and self.time_order(node) > 0

        pairs = (pair for program in self.programs for pair in program.field_partials.items())
        return any(map(is_highest, walk(first for leaf, first in pairs if is_highest(leaf))))

    @cached_property
    def may_hide_constraints(self) -> bool:
        """Whether an equation mixes several fields' highest derivatives, so that a sum of equations may have none."""
        for term in self.equations:
            highest = [leaf for leaf in term.program.field_partials if self.time_order(leaf) and not self.depth(leaf)]
            if len(highest) > 1:
                return True
        return False

    @cached_property
    def has_constraints(self) -> bool:
        """Whether an equation in space binds only what is carried on, as incompressibility binds a velocity."""
        inner = filter(self.is_inner, self.equations)
        return any(all(map(self.depth, term.program.field_partials)) for term in inner)

    @cached_property
    def _needs_guess(self) -> bool:
        """Whether an equation is nonlinear in what no state holds: highest derivatives in time, or fields with none."""

        def holds_unknown(expression: Expression) -> bool:
            return any(isinstance(node, FieldValue) and not self.depth(node) for node in walk([expression]))

        pairs = (pair for program in self.programs for pair in program.leaves_with_partials())
        return any(holds_unknown(leaf) and holds_unknown(partial) for leaf, partial in pairs)

    def is_guessed(self, time: float) -> bool:
        """Return whether Newton's method starts from a guess that no shorter window would improve."""
        return time == self.start and self._needs_guess

    def share(self, times: Any) -> Any:
        """That of the way from the start to the end."""
        return (times - self.start) / (self.end - self.start)

    def axis(self, field: Field) -> int:
        return field._names.index(self.time)

    def in_space(self, field: Field, items: tuple[T, ...]) -> tuple[T, ...]:
        """Without the item for time."""
        return items[: self.axis(field)] + items[self.axis(field) + 1 :]

    def time_order(self, leaf: FieldValue) -> int:
        return leaf._orders[self.axis(leaf._field)]

    def depth(self, leaf: FieldValue) -> int:
        """How often its field's highest derivative in time is integrated to give it."""
        return self.orders[leaf._field] - self.time_order(leaf)

    def is_inner(self, part: TimeTerm) -> bool:
        """Whether it holds throughout the space of a field."""
        fields = self.statement.fields[part.term] if part.term >= 0 else []
        return part.space is not None and any(0 < len(field._names) - 1 <= part.space._dimension for field in fields)
