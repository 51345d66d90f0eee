"""Expressions: real, scalar, lazy and immutable.

Equal subexpressions are one object, so an expression is a graph without repeats, and
identity is the only equality that the library needs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from .._checks import real_array, real_vector
from .chain_rule import STEP_FUNCTIONS, modulus, partial_derivative
from .operands import Operand

VARIATION = "a change of the constants"
"""The name of the coordinate along which they change. Data stand still along it."""

_NODES: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


class Symbolic(Operand):
    """Coordinates, unknowns and numbers, joined by operators, NumPy ufuncs and `np.where`."""

    def diff(self, *coordinates: "Expression") -> Any:
        """Return the derivative in these coordinates: `u.diff(x, x, y)` is ∂³u/∂x²∂y."""
        if not coordinates:
            raise TypeError("diff needs at least one coordinate, as in u.diff(x)")
        result = self
        for step in coordinates:
            if not isinstance(step, Coordinate):
                raise TypeError(
                    f"diff takes coordinates, as in u.diff(x, x) with x from domain.coordinates, not {step!r:.60}"
                )
            result = result._mapped(partial(differentiate, name=step.name))
        return result

    def at(self, /, **coordinates: Any) -> Any:
        """Return the expression with coordinates fixed, or replaced: `u.at(x=1)`, `u.at(x=1 - x)`."""
        if not coordinates:
            raise TypeError("at needs a coordinate, as in u.at(x=0)")
        values = {name: as_expression(value) for name, value in coordinates.items()}
        present = {node.name for node in walk(self._scalars) if isinstance(node, Coordinate)}
        for name, value in values.items():
            if present and name not in present:
                raise ValueError(f"at: the expression has no coordinate {name!r}, only {', '.join(sorted(present))}")
            if value._varies:
                raise ValueError(f"at: {name} must not depend on an unknown; map the domain to a fixed one instead")
        return self._mapped(partial(substitute, values=values))


class Expression(Symbolic, is_kind=True):
    """A real scalar."""

    _args: tuple["Expression", ...] = ()
    _free: frozenset[str] = frozenset()
    """The coordinates on which it depends."""
    _varies = False
    """Whether it depends on an unknown."""
    _is_pointwise = True
    """Whether its arguments are evaluated at the same points as it is."""
    _has_slope = True
    """Whether it can be differentiated through its arguments."""

    @classmethod
    def _node(cls, args: Sequence["Expression"], key: Any, **attributes: Any) -> Self:
        identity = (cls, key, *map(id, args))
        node: Self | None = _NODES.get(identity)
        if node is None:
            node = _NODES[identity] = object.__new__(cls)
            node._args = tuple(args)
            node._free = frozenset().union(*(arg._free for arg in args))
            node._varies = any(arg._varies for arg in args)
            vars(node).update(attributes)
        return node

    def _maker(self) -> Callable[..., "Expression"]:
        """Return the function that makes such a node from its arguments."""
        raise NotImplementedError

    def _slope(self, name: str, slopes: Mapping["Expression", "Expression"]) -> "Expression":
        """Return the derivative in a coordinate on which it depends, given those of its arguments."""
        raise NotImplementedError

    def _replaced(self, values: Mapping[str, "Expression"], done: Mapping["Expression", "Expression"]) -> "Expression":
        """With other values for some coordinates, given its arguments with those."""
        return self._maker()(*(done[arg] for arg in self._args))

    def _through(self, function: Any) -> "Expression":
        return apply(function, self)

    @staticmethod
    def _claims(function: Any, operands: Sequence[Any]) -> bool:
        return True

    @staticmethod
    def _combined(function: Any, operands: Sequence[Any]) -> "Expression":
        return as_expression(*operands) if function is np.conjugate else apply(function, *operands)

    @staticmethod
    def _of(value: Any) -> "Expression":
        return as_expression(value)

    @property
    def _scalars(self) -> list["Expression"]:
        return [self]

    def _mapped(self, linear: Callable[[Any], Any]) -> Any:
        return linear(self)

    @property
    def real(self) -> "Expression":
        return self

    @property
    def imag(self) -> "Expression":
        return ZERO

    def __reduce__(self) -> tuple[Any, ...]:
        """Return a flat list of nodes, as a long sum would exhaust pickle's recursion."""
        places = {node: place for place, node in enumerate(walk([self]))}
        return _rebuilt, ([(node._maker(), [places[arg] for arg in node._args]) for node in places],)


def _rebuilt(nodes: list[tuple[Callable[..., Expression], list[int]]]) -> Expression:
    built: list[Expression] = []
    for maker, places in nodes:
        built.append(maker(*(built[place] for place in places)))
    return built[-1]


class Numeral(Expression):
    _value: float

    def __repr__(self) -> str:
        return f"{self._value:g}"

    def _maker(self) -> Callable[..., Expression]:
        return partial(numeral, self._value)


class Data(Expression):
    """One given number for each point of a `Points`."""

    _values: np.ndarray

    def __repr__(self) -> str:
        return f"<{len(self._values)} data>"

    def _maker(self) -> Callable[..., Expression]:
        return partial(as_expression, self._values)


class Coordinate(Expression):
    name: str

    def __repr__(self) -> str:
        return self.name

    def _maker(self) -> Callable[..., Expression]:
        return partial(coordinate, self.name)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        return ONE

    def _replaced(self, values: Mapping[str, Expression], done: Mapping[Expression, Expression]) -> Expression:
        return values[self.name]


class Call(Expression):
    """A ufunc or `np.where`."""

    _function: Any

    def _maker(self) -> Callable[..., Expression]:
        return partial(apply, self._function)

    def _partial(self, position: int) -> Expression:
        return as_expression(partial_derivative(self._function, self, self._args, position, ONE))

    def _chain(self, slopes: Sequence[Expression]) -> Expression:
        """The chain rule, given the derivatives of its arguments."""
        if self._function is np.where:
            return apply(np.where, self._args[0], *slopes[1:])
        total: Expression = ZERO
        for position, slope in enumerate(slopes):
            if slope is not ZERO and self._function not in STEP_FUNCTIONS:
                total = total + self._partial(position) * slope
        return total

    @property
    def _is_discontinuous(self) -> bool:
        return self._function in STEP_FUNCTIONS or self._function is np.remainder

    def _jumps_with(self, name: str) -> bool:
        return self._function in STEP_FUNCTIONS or (self._function is np.where and name in self._args[0]._free)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        if self._jumps_with(name):
            raise ValueError(
                f"can't differentiate in {name} through a jump (np.where, a comparison, or a step in {name} of a "
                "function or a spline); use one field on each side with interface conditions, or write an Energy"
            )
        return self._chain([slopes[arg] for arg in self._args])

    def __repr__(self) -> str:
        shown = ("…" if isinstance(arg, Call) else repr(arg) for arg in self._args)
        return f"{self._function.__name__}({', '.join(shown)})"


class Known(Expression):
    """A function that can be evaluated and nothing more."""

    _function: Callable[..., Any]
    _is_users_own: bool
    _has_slope = False

    def _maker(self) -> Callable[..., Expression]:
        return partial(opaque, self._function, is_users_own=self._is_users_own)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        raise ValueError(
            f"can't differentiate in {name} through known(...) or the normal of several faces; "
            "give a table as a SciPy spline, or expand the product rule with the derivative as a second known(...)"
        )

    def __repr__(self) -> str:
        return f"known({', '.join(map(repr, self._args))})"


def numeral(value: float) -> Numeral:
    return Numeral._node((), value, _value=value)


def coordinate(name: str) -> Coordinate:
    return Coordinate._node((), name, name=name, _free=frozenset([name]))


ZERO, ONE = numeral(0.0), numeral(1.0)


def as_expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, Operand):
        kind = f"a tensor of shape {value._shape.axes}" if value._shape.axes else "complex"
        raise TypeError(
            f"one real value is needed here, but {value!r:.60} is {kind}; take an entry, .real, .imag or abs"
        )
    if callable(value):
        raise TypeError("a function is not an expression; call it on the coordinates, or write engd.known(fn, x)")
    if np.ndim(value) == 0:
        return numeral(float(real_array(value, "a number in an expression")))
    if np.ndim(value) > 1:
        raise ValueError(
            f"data in an expression must be a vector, not of shape {np.shape(value)}; flatten it with np.ravel, "
            "or write a constant matrix as engd.tensor(a)"
        )
    values = real_vector(value, "data in an expression")
    return Data._node((), values.tobytes(), _values=values)


def apply(function: Any, *operands: Any) -> Expression:
    """Return a call, with constants folded and zeros and ones dropped."""
    args = [as_expression(operand) for operand in operands]
    numbers = [arg._value for arg in args if isinstance(arg, Numeral)]
    if len(numbers) == len(args):
        with np.errstate(all="ignore"):  # a term that holds the result refuses it, by name
            return numeral(float(function(*numbers)))
    simpler = _simplified(function, args)
    return Call._node(args, function, _function=function) if simpler is None else simpler


def _tame_inverse(divisor: Expression) -> Expression | None:
    """Return 1/cosh(s), 1/(c + eˢ) or a power of those, in a form whose derivatives don't overflow far from s = 0."""
    if not isinstance(divisor, Call):
        return None
    function, first, last = divisor._function, divisor._args[0], divisor._args[-1]
    if function is np.cosh:
        return apply(np.multiply, 2, apply(np.exp, -apply(np.logaddexp, first, -first)))
    for number, other in ((first, last), (last, first)):
        is_positive = isinstance(number, Numeral) and number._value > 0
        if function is np.add and is_positive and isinstance(other, Call) and other._function is np.exp:
            return apply(np.exp, -apply(np.logaddexp, apply(np.log, number), other._args[0]))
        if function is np.multiply and is_positive and (inverse := _tame_inverse(other)) is not None:
            return apply(np.divide, inverse, number)
    is_power = function is np.square or (function is np.power and isinstance(last, Numeral) and last._value >= 1)
    inverse = _tame_inverse(first) if is_power else None
    return None if inverse is None else apply(function, inverse, *divisor._args[1:])


def _simplified(function: Any, args: Sequence[Expression]) -> Expression | None:
    first, last = args[0], args[-1]
    if function is np.where and isinstance(first, Numeral):
        return args[1] if first._value else last
    if function is np.where and args[1] is last:
        return last
    if function in (np.add, np.subtract) and last is ZERO:
        return first
    if function in (np.multiply, np.divide, np.power) and last is ONE:
        return first
    if function in (np.multiply, np.divide) and first is ZERO:
        return ZERO
    if (function is np.add and first is ZERO) or (function is np.multiply and (first is ONE or last is ZERO)):
        return last
    if function is np.power and last is ZERO:
        return ONE
    if function is np.power and last is numeral(2.0):
        return apply(np.square, first)
    if function is np.divide and (inverse := _tame_inverse(last)) is not None:
        return apply(np.multiply, first, inverse)
    is_inverse_power = function is np.power and isinstance(last, Numeral) and last._value < 0
    if is_inverse_power and (inverse := _tame_inverse(first)) is not None:
        return apply(np.power, inverse, -last)
    if not (isinstance(first, Call) and first._function is modulus):
        return None

    # An even power of a modulus is written without it, so that it is smooth at zero.
    if function is np.square or (function is np.multiply and first is last):
        return apply(np.add, *(apply(np.square, arg) for arg in first._args))
    if function is np.power and isinstance(last, Numeral) and last._value % 2 == 0:
        return apply(np.power, apply(np.square, first), last._value / 2)
    return None


def opaque(fn: Callable[..., Any], *args: Expression, is_users_own: bool = False) -> Expression:
    if any(arg._varies for arg in args):
        raise ValueError(
            "known can't take an unknown, as it has no derivative, unless its function is a SciPy PPoly or BSpline; "
            "make one with CubicSpline or make_interp_spline, or write that function with NumPy ufuncs"
        )
    return Known._node(args, id(fn), _function=fn, _is_users_own=is_users_own)


def walk(roots: Iterable[Expression], enter: Callable[[Expression], bool] = lambda _: True) -> Iterator[Expression]:
    """Yield every node once, from left to right, and arguments before their calls."""
    seen: set[Expression] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node._args and enter(node):
                stack.extend((arg, False) for arg in reversed(node._args))


def is_pointwise(node: Expression) -> bool:
    return node._is_pointwise


def differentiate(expression: Expression, name: str) -> Expression:
    slopes: dict[Expression, Expression] = {}
    for node in walk([expression], lambda node: node._is_pointwise and node._has_slope):
        if isinstance(node, Data) and name != VARIATION:
            raise ValueError(
                "can't differentiate through a data array; differentiate first, and bring in the data after"
            )
        slopes[node] = node._slope(name, slopes) if name in node._free else ZERO
    return slopes[expression]


def substitute(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    done: dict[Expression, Expression] = {}
    for node in walk([expression], is_pointwise):
        done[node] = node if node._free.isdisjoint(values) else node._replaced(values, done)
    return done[expression]
