"""One evaluation of a function, recorded call by call.

A derivative in a coordinate is recorded on the same tape, by autograd's forward rules. So derivatives of
all orders share their common calls, as in Taylor mode, and are differentiated in θ like any other value.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import VJPNode, vspace
from autograd.tracer import Node, getval, isbox, new_box, notrace_primitives, trace_stack

from .._backend import Array, Backend
from .._deadline import check_deadline
from . import rules

_SERIAL_NUMBERS = count()


class RecordedCall(Node):  # type: ignore[misc]
    """value = function(*args, **options), where `parents` made some of the arguments."""

    def __init__(
        self, value: Any, function: Any, args: rules.Args, options: Any, positions: Sequence[int], parents: Any
    ) -> None:
        self.value = value
        self.function = function
        self.args = args
        self.options = options
        self.parents: dict[int, RecordedCall] = dict(zip(positions, parents, strict=True))
        self.shape = rules.shape_of(value)
        self.serial = next(_SERIAL_NUMBERS)
        self.varies: bool = any(parent.varies for parent in parents)
        """Whether it depends on θ."""
        self.is_elementwise = bool(function and not options) and rules.is_elementwise(function, value, args)
        self.partials: dict[int, Any] = {}
        self._derived: rules.Maps = {}

    @classmethod
    def given(cls, value: Array, varies: bool) -> "RecordedCall":
        call = cls(value, None, (), {}, (), ())
        call.varies = varies
        return call

    def _times_partial(self, position: int, factor: Any, operands: tuple[Any, rules.Args], is_recorded: bool) -> Any:
        if self.function.fun is np.where:  # a product would keep a NaN of the branch that is not taken
            branches = (factor if position == at else 0.0 for at in (1, 2))
            return anp.where(self.args[0], *branches)
        if position not in self.partials:
            self.partials[position] = rules.partial_derivative(self.function, position, *operands)
        partial = self.partials[position] if is_recorded else getval(self.partials[position])
        return factor if isinstance(partial, float) and partial == 1 else factor * partial

    def jvp(self, moves: dict[int, Any], level: int | None = None) -> Any:
        """Given the level of its trace, the work is recorded too."""
        value, args = self.value, self.args
        if level is not None:
            boxes = {at: new_box(args[at], level, parent) for at, parent in self.parents.items()}
            value = new_box(value, level, self)
            args = tuple(boxes.get(at, arg) for at, arg in enumerate(args))
        if not self.is_elementwise:
            return rules.jvp(self.function, moves, value, args, self.options, self._derived if level is None else {})
        first, *others = (self._times_partial(at, move, (value, args), level is not None) for at, move in moves.items())
        return rules.spread(sum(others, first), self.value)

    def unsummed_vjp(self, position: int, weights: Any) -> Any:
        """Return that of an elementwise call, in the result's shape."""
        return self._times_partial(position, weights, (self.value, self.args), False)

    def vjp(self, position: int, weights: Any) -> Any:
        if not self.is_elementwise:
            return rules.vjp(self.function, position, weights, self.value, self.args, self.options)
        pulled, shape = self.unsummed_vjp(position, weights), self.parents[position].shape
        if shape == self.shape:
            return pulled
        padded = (1,) * (len(self.shape) - len(shape)) + shape
        return pulled.sum(axis=tuple(axis for axis, size in enumerate(padded) if size == 1)).reshape(shape)

    def varying_parents(self) -> list[tuple[int, "RecordedCall"]]:
        return [(position, parent) for position, parent in self.parents.items() if parent.varies]


notrace_primitives[RecordedCall] = notrace_primitives[VJPNode]


def units(count: int, backend: Backend) -> Iterator[Array]:
    """Yield the directions of so many passes."""
    for index in range(count):
        check_deadline()
        unit = backend.xp.zeros(count)
        unit[index] = 1.0
        yield unit


def ancestry(ends: Iterable[RecordedCall], known: Container[RecordedCall] = ()) -> list[RecordedCall]:
    """Return these calls and all that lead to them, in the order in which they were made."""
    found, waiting = set(), list(ends)
    while waiting:
        if (call := waiting.pop()) not in found and call not in known:
            found.add(call)
            waiting.extend(call.parents.values())
    return sorted(found, key=lambda call: call.serial)


def forward(
    calls: Iterable[RecordedCall], tangents: dict[RecordedCall, Any], level: int | None = None
) -> dict[RecordedCall, Any]:
    """Add the tangents of these calls to those that are known. None is zero."""
    for call in calls:
        if call not in tangents:
            moves = {at: tangents[parent] for at, parent in call.parents.items() if tangents[parent] is not None}
            tangents[call] = call.jvp(moves, level) if moves else None
    return tangents


def backward(calls: Sequence[RecordedCall], seeds: Iterable[tuple[RecordedCall, Any]], theta: RecordedCall) -> Array:
    """Return the gradient of Σ weights·value over the seeds."""
    adjoints: dict[RecordedCall, Any] = {}

    def add(call: RecordedCall, weights: Any) -> None:
        adjoints[call] = vspace(weights).add(adjoints[call], weights) if call in adjoints else weights

    for seed in seeds:
        add(*seed)
    for call in reversed(calls):
        if call in adjoints and call is not theta:
            weights = adjoints.pop(call)
            for position, parent in call.varying_parents():
                add(parent, call.vjp(position, weights))
    gradient: Array = adjoints[theta] if theta in adjoints else vspace(theta.value).zeros()
    return gradient


def _derivative(value: Any, orders: tuple[int, ...], slopes: dict[int, dict[RecordedCall, Any]], level: int) -> Any:
    """Record a derivative in the coordinates. `slopes` keeps each call's derivative along each axis."""
    for axis in np.repeat(range(len(orders)), orders):
        if not isbox(value):
            return 0.0
        value = forward(ancestry([value._node], slopes[axis]), slopes[axis], level)[value._node]
    return 0.0 if value is None else value


class Tape:
    """function(θ, *coordinates), or its derivatives of these orders in the coordinates."""

    def __init__(
        self,
        function: Callable[..., Any],
        theta: Array,
        backend: Backend,
        coordinates: Sequence[Array] = (),
        orders: Sequence[tuple[int, ...]] = ((),),
    ) -> None:
        self.theta = RecordedCall.given(theta, True)
        self.backend = backend
        needed = [axis for axis in range(len(coordinates)) if any(alpha[axis] for alpha in orders)]
        inputs = {axis: RecordedCall.given(coordinates[axis], False) for axis in needed}
        slopes = {axis: {call: backend.xp.ones(call.shape)} for axis, call in inputs.items()}
        with backend.guard(), trace_stack.new_trace() as level:
            boxes = (new_box(at, level, inputs[axis]) if axis in inputs else at for axis, at in enumerate(coordinates))
            value = function(new_box(theta, level, self.theta), *boxes)
            ends = [_derivative(value, alpha, slopes, level) for alpha in orders]
            if coordinates:
                ends = [rules.spread(end, coordinates[0]) for end in ends]
        self.values: list[Array] = [backend.asarray(getval(end)) for end in ends]
        self.outputs: list[RecordedCall | None] = [
            end._node if isbox(end) and end._node.varies else None for end in ends
        ]
        # Recorded partials refer back to their calls, and such circles would keep large arrays alive.
        for call in (call for known in slopes.values() for call in known):
            call.partials = {position: getval(partial) for position, partial in call.partials.items()}

    def floats(self) -> int:
        """Count the numbers that it holds."""
        return sum(int(np.prod(call.shape)) for call in ancestry(filter(None, self.outputs)))
