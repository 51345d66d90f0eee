"""Expressions: real, scalar, lazy and immutable.

Equal subexpressions are one object, so an expression is a graph without repeats, and
identity is the only equality that the library needs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, Self
from weakref import WeakValueDictionary

import numpy as np

from .._checks import real_array, real_vector
from .chain_rule import STEP_FUNCTIONS, partial_derivative

_NODES: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, Any], "Expression"]:
    if reflected:
        return lambda self, other: apply(ufunc, other, self)
    return lambda self, other: apply(ufunc, self, other)


class _OnClassOnly:
    """NumPy looks `__array_ufunc__` up on the class. A masked array asks the instance, and defers only to None."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type) -> Any:
        return self._method if instance is None else None


class Expression:
    """Coordinates, unknowns and numbers, joined by operators, NumPy ufuncs and `np.where`."""

    __pandas_priority__ = 5000  # so that `column - u` is ours to answer

    _args: tuple["Expression", ...] = ()
    _free: frozenset[str] = frozenset()
    """The coordinates on which it depends."""
    _varies = False
    """Whether it depends on an unknown."""
    _is_pointwise = True
    """Whether its arguments are evaluated at the same points as it is."""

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
        """The function that makes such a node from its arguments."""
        raise NotImplementedError

    def _slope(self, name: str, slopes: Mapping["Expression", "Expression"]) -> "Expression":
        """The derivative in a coordinate on which it depends, given those of its arguments."""
        raise NotImplementedError

    def _replaced(self, values: Mapping[str, "Expression"], done: Mapping["Expression", "Expression"]) -> "Expression":
        """With other values for some coordinates, given its arguments with those."""
        return self._maker()(*(done[arg] for arg in self._args))

    def _through(self, function: Any) -> "Expression":
        return apply(function, self)

    def diff(self, *coordinates: "Expression") -> "Expression":
        """The derivative in these coordinates: `u.diff(x, x, y)` is ∂³u/∂x²∂y."""
        if not coordinates:
            raise TypeError("diff needs at least one coordinate, as in u.diff(x)")
        result = self
        for step in coordinates:
            if not isinstance(step, Coordinate):
                raise TypeError(
                    f"diff takes coordinates, as in u.diff(x, x) with x from domain.coordinates, not {step!r:.60}"
                )
            result = differentiate(result, step.name)
        return result

    def at(self, /, **coordinates: Any) -> "Expression":
        """The expression with coordinates fixed, or replaced: `u.at(x=1)`, `u.at(x=1 - x)`."""
        if not coordinates:
            raise TypeError("at needs a coordinate, as in u.at(x=0)")
        values = {name: as_expression(value) for name, value in coordinates.items()}
        present = {node.name for node in walk([self]) if isinstance(node, Coordinate)}
        for name, value in values.items():
            if present and name not in present:
                raise ValueError(f"at: the expression has no coordinate {name!r}, only {', '.join(sorted(present))}")
            if value._varies:
                raise ValueError(f"at: {name} must not depend on an unknown; map the domain to a fixed one instead")
        return substitute(self, values)

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __and__, __or__ = _operator(np.logical_and), _operator(np.logical_or)

    def __neg__(self) -> "Expression":
        return apply(np.negative, self)

    def __pos__(self) -> "Expression":
        return self

    def __abs__(self) -> "Expression":
        return apply(np.absolute, self)

    def __invert__(self) -> "Expression":
        return apply(np.logical_not, self)

    @_OnClassOnly
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Expression":
        if ufunc in (np.equal, np.not_equal):
            _refuse_equality()
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            raise TypeError(
                f"{ufunc.__name__} can't be used like this: an expression is one number at each point. "
                "Write `a = a + u` for `a += u`, and engd.integral(e, domain) for a sum over points"
            )
        return apply(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "Expression":
        if function is np.where and len(args) == 3:
            return apply(np.where, *args)
        raise TypeError(
            f"np.{function.__name__} can't take an expression; only ufuncs and np.where can. Use "
            "engd.known(fn, x) for another function of the coordinates, or engd.integral(e, domain) for a sum"
        )

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("an expression has no values yet; get them from a solution: solution(u, x=xs)")

    def __float__(self) -> NoReturn:
        raise TypeError(
            "an expression is not a number; write np.sin(u) for math.sin(u), and solution(u, x=0.5) for a value"
        )

    __int__ = __complex__ = __float__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an expression is neither true nor false; write np.where(u > 0, a, b) for `if`, "
            "np.maximum for max, and (a < x) & (x < b) for a < x < b"
        )

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("an expression can't be called; write u.at(x=0) in a term, or solution(u, x=0) for a value")

    def __eq__(self, other: object) -> NoReturn:
        _refuse_equality()

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A flat list of nodes, as a long sum would exhaust pickle's recursion."""
        places = {node: place for place, node in enumerate(walk([self]))}
        return _rebuilt, ([(node._maker(), [places[arg] for arg in node._args]) for node in places],)


def _rebuilt(nodes: list[tuple[Callable[..., Expression], list[int]]]) -> Expression:
    built: list[Expression] = []
    for maker, places in nodes:
        built.append(maker(*(built[place] for place in places)))
    return built[-1]


def _refuse_equality() -> NoReturn:
    raise TypeError(
        "expressions can't be compared with == or !=; write Residual(left - right, domain) for an "
        "equation, and box.face(y=1) for the place where y is 1"
    )


class Constant(Expression):
    _value: float

    def __repr__(self) -> str:
        return f"{self._value:g}"

    def _maker(self) -> Callable[..., Expression]:
        return partial(constant, self._value)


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
        for position, slope in enumerate(() if self._function in STEP_FUNCTIONS else slopes):
            if slope is not ZERO:
                total = total + self._partial(position) * slope
        return total

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        if self._function in STEP_FUNCTIONS or (self._function is np.where and name in self._args[0]._free):
            raise ValueError(
                f"can't differentiate in {name} through a jump (np.where, a comparison or a step that switches "
                f"on {name}); use one field on each side with interface conditions, or write an Energy"
            )
        return self._chain([slopes[arg] for arg in self._args])

    def __repr__(self) -> str:
        shown = ("…" if isinstance(arg, Call) else repr(arg) for arg in self._args)
        return f"{self._function.__name__}({', '.join(shown)})"


class Known(Expression):
    """A function that can be evaluated and nothing more."""

    _function: Callable[..., Any]

    def _maker(self) -> Callable[..., Expression]:
        return partial(known, self._function)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        raise ValueError(
            f"can't differentiate in {name} through known(...) or the normal of several faces; "
            "expand the product rule, and give the derivative as a second known(...)"
        )

    def __repr__(self) -> str:
        return f"known({', '.join(map(repr, self._args))})"


def constant(value: float) -> Constant:
    return Constant._node((), value, _value=value)


def coordinate(name: str) -> Coordinate:
    return Coordinate._node((), name, name=name, _free=frozenset([name]))


ZERO, ONE = constant(0.0), constant(1.0)


def as_expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if callable(value):
        raise TypeError("a function is not an expression; call it on the coordinates, or write engd.known(fn, x)")
    if np.ndim(value) == 0:
        return constant(float(real_array(value, "a number in an expression")))
    values = real_vector(value, "data in an expression")
    return Data._node((), values.tobytes(), _values=values)


def apply(function: Any, *operands: Any) -> Expression:
    """A call, with constants folded and zeros and ones dropped."""
    args = [as_expression(operand) for operand in operands]
    first, last = args[0], args[-1]
    numbers = [arg._value for arg in args if isinstance(arg, Constant)]
    if len(numbers) == len(args):
        with np.errstate(all="ignore"):  # a term that holds the result refuses it, by name
            return constant(float(function(*numbers)))
    if function is np.where and isinstance(first, Constant):
        return args[1] if first._value else last
    if (
        (function in (np.add, np.subtract) and last is ZERO)
        or (function in (np.multiply, np.divide, np.power) and last is ONE)
        or (function in (np.multiply, np.divide) and first is ZERO)
    ):
        return first
    if (
        (function is np.add and first is ZERO)
        or (function is np.multiply and (first is ONE or last is ZERO))
        or (function is np.where and args[1] is last)
    ):
        return last
    if function is np.power and last is ZERO:
        return ONE
    if function is np.power and last is constant(2.0):
        return apply(np.square, first)
    return Call._node(args, function, _function=function)


def known(fn: Callable[..., Any], /, *coordinates: Expression) -> Expression:
    """A given function of the coordinates that has no derivative to offer, such as a table.

    `fn` takes one NumPy vector for each coordinate and returns one.
    """
    if not callable(fn) or isinstance(fn, Expression):
        raise TypeError(f"known takes a function first, as in known(fn, x, y), not {fn!r:.60}")
    if not coordinates:
        raise TypeError("known needs the coordinates that its function takes, as in known(fn, x, y)")
    args = [as_expression(arg) for arg in coordinates]
    if any(arg._varies for arg in args):
        raise ValueError("known can't take an unknown, as it has no derivative; write that function with NumPy ufuncs")
    return Known._node(args, id(fn), _function=fn)


def walk(roots: Iterable[Expression], enter: Callable[[Expression], bool] = lambda _: True) -> Iterator[Expression]:
    """Every node once, from left to right, and arguments before their calls."""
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
    for node in walk([expression], lambda node: node._is_pointwise and not isinstance(node, Known)):
        if isinstance(node, Data):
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
