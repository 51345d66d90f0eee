"""Unknown functions and unknown numbers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .._checks import real_bounds, real_number, whole_number
from .._models import Orders, Traits
from .._nesting import Flat, flattened
from .complexes import Complex
from .domains import Domain, as_domain
from .expressions import ZERO, Expression, as_expression, coordinate, walk
from .operands import Operand, Shape
from .pickling import Portable
from .tensors import Tensor, assembled

_ACTIVATIONS = ("tanh", "sin")


class FieldValue(Expression):
    """∂^α of a field, at the place that its arguments give."""

    _field: "Field"
    _orders: Orders
    _varies = True

    @property
    def _is_in_place(self) -> bool:
        """Whether its arguments are its field's own coordinates, as they are unless `.at` has changed them."""
        return all(given is own for given, own in zip_longest(self._args, self._field._args))

    def _maker(self) -> Callable[..., Expression]:
        return partial(self._field._value, self._orders)

    def _slope(self, name: str, slopes: Mapping[Expression, Expression]) -> Expression:
        total: Expression = ZERO
        for axis, arg in enumerate(self._args):
            if slopes[arg] is not ZERO:
                raised = tuple(order + (index == axis) for index, order in enumerate(self._orders))
                total = total + self._field._value(raised, *self._args) * slopes[arg]
        return total

    def _replaced(self, values: Mapping[str, Expression], done: Mapping[Expression, Expression]) -> Expression:
        args = [done[arg] for arg in self._args]
        self._field.domain._check_within(dict(zip(self._field._names, args, strict=True)))
        return self._field._value(self._orders, *args)

    def __repr__(self) -> str:
        steps = [name for name, order in zip(self._field._names, self._orders, strict=True) for _ in range(order)]
        return (self._field.name or "field") + (f".diff({', '.join(steps)})" if steps else "")


class Compound(Portable):
    """An unknown tensor or complex number, whose scalars are unknowns of their own."""

    name: str | None
    _shape: Shape
    _scalars: list[Any]

    def __repr__(self) -> str:
        return self.name or ("field" if isinstance(self._scalars[0], Field) else "parameter")


class _UnknownTensor(Compound, Tensor):
    pass


class _UnknownComplex(Compound, Complex):
    pass


def _compound(shape: Shape, name: str | None, make: Callable[[int, str | None], "Unknown"]) -> Any:
    """`make` gives the scalar at a place, with its name."""
    scalars = [make(place, name and name + suffix) for place, suffix in enumerate(shape.suffixes)]
    value = assembled(shape, scalars)
    whole = _UnknownTensor(value._entries) if shape.axes else _UnknownComplex(*scalars)
    whole.name = name
    for place, (scalar, suffix) in enumerate(zip(scalars, shape.suffixes, strict=True)):
        scalar._whole = whole
        scalar._suffix = suffix
        scalar._made_by(_scalar_of, whole, place)
    return whole


def _scalar_of(whole: Compound, place: int) -> Any:
    return whole._scalars[place]


class Field(Portable, FieldValue):
    """An unknown function on a domain.

    The library chooses its model: polynomials on adaptive cells where they suit, or else a network.

    Args:
        domain: Where it is defined.
        hidden: The widths of a network's hidden layers. Giving it asks for a network.
        activation: "tanh" or "sin". Giving it asks for a network too.
        name: It finds the field in a saved solution, and stands for it in messages.
        shape: That of its values, if it is a vector or a tensor.
        dtype: `float` or `complex`.

    Examples:
        >>> square = engd.Box(x=(0, 1), y=(0, 1))
        >>> x, y = square.coordinates
        >>> engd.Field(square, name="u").diff(x, y)
        u.diff(x, y)
        >>> engd.Field(square, shape=2, hidden=(32,)).shape
        (2,)
    """

    _whole: Compound | None = None
    """The tensor or complex field of which it is a scalar."""
    _suffix = ""
    _traits: dict[str, Traits]
    """Those of a user's own function, as each backend has found them."""

    def __new__(cls, *args: Any, shape: Any = (), dtype: Any = float, **options: Any) -> Any:
        form = Shape(_checked_axes(shape), _is_complex(dtype))
        if form == Shape():
            return super().__new__(cls)
        name = checked_name(options.pop("name", None))
        whole = _compound(form, name, lambda _, label: cls(*args, name=label, **options))
        whole.domain = whole._scalars[0].domain
        return whole._made_by(Field, *args, shape=form.axes, dtype=dtype, name=name, **options)

    def __init__(
        self,
        domain: Domain,
        *,
        hidden: Sequence[int] | int | None = None,
        activation: str | None = None,
        name: str | None = None,
        shape: Sequence[int] | int = (),
        dtype: Any = float,
    ) -> None:
        self.domain = as_domain(domain, "Field")
        self.name = checked_name(name)
        self._names = tuple(name for name, (low, high) in domain._bounds.items() if low < high)
        if not self._names:
            raise ValueError("a Field needs more than a single point; use a Parameter for one unknown number")
        self._hidden = None if hidden is None else _checked_widths(hidden)
        self._activation = _checked_activation(activation)
        self._formula: tuple[Flat, np.ndarray] | None = None
        self._bind()
        self._made_by(Field, domain, hidden=self._hidden, activation=self._activation, name=name)

    def _bind(self) -> None:
        self._field = self
        self._orders = (0,) * len(self._names)
        self._args = tuple(map(coordinate, self._names))
        self._free = frozenset(self._names)

    @classmethod
    def from_function(cls, domain: Domain, fn: Callable[..., Any], theta0: Any, *, name: str | None = None) -> "Field":
        """Return an unknown function as your own model `fn(theta, *coordinates)`, in `autograd.numpy`.

        Args:
            domain, name: As for `Field`.
            fn: It gets one vector for each coordinate, and must treat each point on its own.
            theta0: The start: an array, or nested lists, tuples and dicts of arrays. `fn` gets its parameters
                nested likewise.

        Examples:
            >>> line = engd.Box(x=(0, 1))
            >>> (x,) = line.coordinates
            >>> u = engd.Field.from_function(line, lambda theta, at: np.exp(theta[0] * at), [0.0])
            >>> engd.solve(engd.Problem(engd.Residual(u.diff(x) - 2 * u, line))).x.round(8)
            array([2.])
        """
        if not callable(fn) or isinstance(fn, Operand):
            raise TypeError(f"fn must be a function fn(theta, *coordinates), not {fn!r:.60}")
        field = object.__new__(cls)
        field.domain = as_domain(domain, "Field")
        field.name = checked_name(name)
        field._names = domain._names
        field._hidden = field._activation = None
        theta, nesting = flattened(theta0)
        field._formula = Flat(fn, nesting), theta
        field._traits = {}
        field._bind()
        return field._made_by(Field.from_function, domain, fn, nesting.nested(theta), name=name)

    def _value(self, orders: Orders, *args: Expression) -> FieldValue:
        if not any(orders) and list(map(id, args)) == list(map(id, self._args)):
            return self
        return FieldValue._node(args, (id(self), orders), _field=self, _orders=orders, _varies=True)


class Parameter(Portable, Expression):
    """An unknown number.

    Args:
        start: The first guess. If it is complex, so is the parameter.
        positive: Whether to keep it above zero, by seeking its logarithm.
        bounds: (low, high), with None for no bound.
        name: It finds the parameter in a saved solution, and stands for it in messages.

    Examples:
        >>> root = engd.Parameter(1.0, positive=True)
        >>> solution = engd.solve(engd.Problem(engd.Residual(root**2 - 2)))
        >>> round(solution(root), 10)
        1.4142135624
    """

    _varies = True
    _whole: Compound | None = None
    _suffix = ""

    def __new__(cls, start: Any = 0.0, *args: Any, **options: Any) -> Any:
        if isinstance(start, Operand) or not np.iscomplexobj(start):
            return super().__new__(cls)
        name = checked_name(options.pop("name", None))
        parts = np.real(start), np.imag(start)
        if options.get("positive") or options.get("bounds") is not None:
            raise ValueError("a complex Parameter has no sign or bounds; build it from two real ones, as a + 1j * b")
        whole = _compound(Shape((), True), name, lambda place, label: cls(parts[place], *args, name=label, **options))
        whole.start = complex(start)
        return whole._made_by(Parameter, whole.start, name=name)

    def __init__(self, start: complex, *, positive: bool = False, bounds: Any = None, name: str | None = None) -> None:
        self.start = real_number(start, "a Parameter's start")
        self.positive = bool(positive)
        self.name = checked_name(name)
        if self.positive and self.start <= 0:
            raise ValueError(f"a positive Parameter must start above zero, not at {self.start:g}")
        self.bounds = _checked_bounds(bounds, self.start)
        self._made_by(Parameter, self.start, positive=self.positive, bounds=self.bounds, name=name)

    def _maker(self) -> Callable[..., Expression]:
        return partial(as_expression, self)

    def __repr__(self) -> str:
        return self.name or f"Parameter({self.start:g})"


Unknown: TypeAlias = Field | Parameter


def unknowns_in(expressions: Iterable[Expression]) -> list[Unknown]:
    """Return them in order of their first appearance."""
    found = (node._field if isinstance(node, FieldValue) else node for node in walk(expressions))
    return list(dict.fromkeys(node for node in found if isinstance(node, Field | Parameter)))


def whole_of(unknown: Unknown) -> Any:
    """Return the tensor or the complex unknown that it is a scalar of, or else itself."""
    return unknown if unknown._whole is None else unknown._whole


def unknowns_like(
    unknowns: Sequence[Unknown], domain_for: Callable[[Domain], Domain | None] = lambda domain: domain
) -> dict[Unknown, Unknown]:
    """Return a new unknown for each, of the same name and shape, whose model the library chooses.

    A field gets the `domain_for` its own. Where that is None, it becomes a parameter.
    """
    found: dict[Any, Unknown] = {}
    for whole in dict.fromkeys(map(whole_of, unknowns)):
        axes, is_complex = whole._shape
        domain = domain_for(whole.domain) if isinstance(whole._scalars[0], Field) else None
        if domain is None:
            new: Any = Parameter(0j if is_complex else 0.0, name=whole.name)
        else:
            new = Field(domain, name=whole.name, shape=axes, dtype=complex if is_complex else float)
        found |= zip(whole._scalars, new._scalars, strict=True)
    return {unknown: found[unknown] for unknown in unknowns}


def free_in(expressions: Iterable[Expression]) -> frozenset[str]:
    """Return the coordinates on which any of them depends."""
    return frozenset().union(*(expression._free for expression in expressions))


def checked_name(name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and name):
        raise TypeError(f"name must be a non-empty string, not {name!r:.60}")
    return name


def _checked_axes(shape: Any) -> tuple[int, ...]:
    return tuple(whole_number(size, "each size in shape", 1) for size in (shape if np.iterable(shape) else [shape]))


def _is_complex(dtype: Any) -> bool:
    if np.dtype(dtype) not in (np.dtype(float), np.dtype(complex)):
        raise ValueError(f"dtype must be float or complex, both in double precision, not {dtype!r}")
    return bool(np.dtype(dtype).kind == "c")


def _checked_bounds(bounds: Any, start: float) -> tuple[float, float]:
    if bounds is None:
        return -np.inf, np.inf
    pair: Any = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not (np.iterable(pair) and [np.size(one) for one in pair] == [1, 1]):
        raise ValueError(f"a Parameter's bounds must be (low, high), with None for no bound, not {bounds!r:.60}")
    low, high = (real_bounds(one, "a bound", far).item() for one, far in zip(pair, (-np.inf, np.inf), strict=True))
    if low > high:
        raise ValueError(f"a Parameter's lower bound {low:g} exceeds its upper bound {high:g}")
    if not low <= start <= high:
        raise ValueError(f"a Parameter's start {start:g} is outside its bounds [{low:g}, {high:g}]")
    return low, high


def _checked_widths(hidden: Any) -> tuple[int, ...]:
    widths = (hidden,) if isinstance(hidden, Integral) else hidden
    if not isinstance(widths, Iterable) or not (widths := tuple(widths)):
        raise ValueError(f"hidden must give the width of at least one layer, as in hidden=(64,), not {hidden!r}")
    return tuple(whole_number(width, "each width in hidden", 1) for width in widths)


def _checked_activation(activation: Any) -> str | None:
    name = "sin" if activation == "sine" else getattr(activation, "__name__", activation)
    if name is not None and name not in _ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(map(repr, _ACTIVATIONS))}, not {activation!r}")
    return None if name is None else str(name)
