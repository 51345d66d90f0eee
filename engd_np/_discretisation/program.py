"""An expression, compiled to a pointwise function of its leaves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from .._backend import Backend
from .._geometry import Rule
from .._language import (
    ZERO,
    Call,
    Data,
    Expression,
    FieldValue,
    Integral,
    Parameter,
    Sensitivities,
    Unknown,
    is_pointwise,
    leaves_of,
    walk,
)
from .._linalg import Layout
from .._models import Orders


class Context(NamedTuple):
    """What gives meaning to the unknowns and the integrals in an expression."""

    unknowns: Mapping[Unknown, int]
    layout: Layout
    backend: Backend
    quadrature: Callable[[Integral], Rule]
    nodes: Callable[[Integral], Rule]
    """For an integral of unknowns, which follows their cells."""


class Program:
    """An expression as a pointwise function of its leaves, with its derivatives in them."""

    def __init__(self, expression: Expression, order: int) -> None:
        self.expression = expression
        self.leaves = leaves_of(expression)
        derivatives = Sensitivities()

        def gradient(of: Expression) -> list[Expression]:
            slopes = derivatives.of(of)
            return [slopes.get(leaf, ZERO) for leaf in self.leaves]

        self.slopes = gradient(expression) if order > 0 else []
        self.curvatures = [gradient(slope) for slope in self.slopes if order > 1]
        self.bends = {
            leaf: (slope, derivatives.single(slope, leaf))
            for leaf, slope in zip(self.leaves, self.slopes, strict=False)
            if isinstance(leaf, Parameter) and order == 1
        }
        """The first and the second derivative in each parameter."""
        second = [*(entry for row in self.curvatures for entry in row), *(bend for _, bend in self.bends.values())]
        self.roots = [expression, *self.slopes, *second]
        self.integrands = {
            leaf: Program(leaf._args[0], min(order, 1)) for leaf in self.leaves if isinstance(leaf, Integral)
        }
        self.has_integrals = any(isinstance(node, Integral) for node in walk([expression], is_pointwise))
        self.has_data = any(isinstance(node, Data) for node in walk([expression], is_pointwise))
        self.calls = _varying_calls([expression])
        done = set(self.calls)
        self.derivative_calls = [node for node in _varying_calls(self.roots) if node not in done]
        # Leaves of one unknown at one place come from one pass through its model.
        self.sources: dict[tuple[Unknown, tuple[Expression, ...]], dict[Orders, Expression]] = {}
        for leaf in self.leaves:
            if isinstance(leaf, FieldValue):
                self.sources.setdefault((leaf._field, leaf._args), {})[leaf._orders] = leaf
            elif isinstance(leaf, Parameter):
                self.sources[leaf, ()] = {(): leaf}

    def floats_per_point(self, context: Context) -> int:
        models = context.layout.models
        own = sum(
            models[context.unknowns[unknown]].floats_per_point(list(leaves))
            for (unknown, _), leaves in self.sources.items()
        )
        return (
            4
            + own
            + sum(
                len(context.nodes(leaf)) * program.floats_per_point(context)
                for leaf, program in self.integrands.items()
                if leaf._free
            )
        )


def ignores_level(programs: Iterable[Program], field: Unknown) -> bool:
    """Whether none of them notices a constant that is added to a field."""
    for program in programs:
        pairs = zip(program.leaves, program.slopes, strict=True)
        slopes = [
            own
            for leaf, own in pairs
            if isinstance(leaf, FieldValue) and leaf._field is field and not any(leaf._orders)
        ]
        if sum(slopes, ZERO) is not ZERO or not ignores_level(program.integrands.values(), field):
            return False
    return True


def _varying_calls(roots: Sequence[Expression]) -> list[Call]:
    return [node for node in walk(roots, is_pointwise) if node._varies and isinstance(node, Call)]
