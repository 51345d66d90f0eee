"""Terms, and the problem that is their sum."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np

from .._checks import positive_number, whole_number
from .calculus import Integral, check_data
from .domains import Domain, Points, as_domain
from .expressions import ZERO, Call, Expression, walk
from .leaves import has_slope
from .operands import as_operand
from .tensors import tensor
from .unknowns import Compound, Field, FieldValue, Unknown, unknowns_in

_BESIDE = 1e-6
"""A term that misses a field's domain by less than this share of it may have been meant for its boundary."""


class Term:
    weight: float | None = None
    _siblings: tuple[Expression, ...] = ()
    """In a problem, all the real scalars of the term that the user wrote."""

    def __init__(self, e: Any, domain: Domain | None, points: int | Points | None) -> None:
        kind = type(self).__name__
        self.expression: Expression = as_operand(e)
        self.domain = None if domain is None else as_domain(domain, kind)
        self.points = points if points is None or isinstance(points, Points) else whole_number(points, "points", 1)
        if points is not None and (domain is None or isinstance(domain, Points)):
            raise ValueError(f"{kind}: points= needs a domain to put them in, other than Points")

    @property
    def _given(self) -> Points | None:
        """The points, where the user fixed them."""
        return next((place for place in (self.domain, self.points) if isinstance(place, Points)), None)

    def _mapped(self, function: Callable[[Expression], Expression]) -> Self:
        """Return it with a function applied to each real scalar of its expression."""
        term = copy(self)
        term.expression = self.expression._mapped(function)
        return term

    def _lowered(self, name: str) -> dict[str, "Term"]:
        """Return one term for each real scalar, but for those that are zero as written."""
        every = dict(zip(self.expression._shape.suffixes, self.expression._scalars, strict=True))
        scalars = {suffix: scalar for suffix, scalar in every.items() if scalar is not ZERO}
        terms = {}
        for suffix, scalar in scalars.items() or list(every.items())[:1]:  # a term that is all zero is refused
            term = terms[name + suffix] = copy(self)
            term.expression = scalar
            term._siblings = tuple(scalars.values())
            term._check(f"term {name + suffix!r}")
        return terms

    def _check(self, where: str) -> None:
        names = self.domain._names if self.domain is not None else ()
        if missing := sorted(self.expression._free - set(names)):
            lack = f"its domain {self.domain} lacks" if names else "needs a domain; or fix it with .at(...)"
            raise ValueError(f"{where} depends on the coordinate {missing[0]!r}, which {lack}")
        if isinstance(self.points, Points) and set(self.points._names) != set(names):
            raise ValueError(
                f"{where}: its points have the coordinates {self.points._names}, but its domain has {names}"
            )
        check_data(self.expression, self._given, where)
        if not self.expression._varies:
            is_complex = where.endswith((".real'", ".imag'"))
            hint = " (a complex one, with dtype=complex or a complex start)" if is_complex else ""
            raise ValueError(f"{where} has no unknown: it needs a Field or a Parameter{hint}")
        if not has_slope(self.expression):
            raise ValueError(
                f"{where} only jumps with its unknowns, so it has no slope to follow. For an inequality such as "
                "u >= 0, write Constraint(u >= 0, domain), or build it in, as in np.exp(Field(domain))"
            )


class Residual(Term):
    """The term ½·weight·mean(|e|²), with the Gauss-Newton metric.

    Args:
        e: An expression in the unknowns, which may be complex or a tensor.
        domain: On a domain the residual is an equation that must hold, and on `Points` it is a misfit.
            With none, `e` must not depend on a coordinate.
        points: About how many to put in the domain, or a `Points`. By default the library chooses them.
        weight: By default the library chooses it.

    Examples:
        >>> line = engd.Box(x=(0, 1))
        >>> (x,) = line.coordinates
        >>> u = engd.Field(line)
        >>> equation = engd.Residual(u.diff(x) - u, line)
        >>> condition = engd.Residual(u.at(x=0) - 1)
        >>> round(engd.solve(engd.Problem(equation, condition))(u, x=1), 10)
        2.7182818285
    """

    def __init__(
        self, e: Any, domain: Domain | None = None, *, points: int | Points | None = None, weight: float | None = None
    ) -> None:
        super().__init__(e, domain, points)
        self.weight = None if weight is None else positive_number(weight, "weight")


class Energy(Term):
    """The term ∫e. Its metric is the second derivative of `e`, less any negative curvature.

    Args:
        e: A real, scalar expression in the unknowns.
        domain: The one that it is integrated over.
        points: About how many to put in the domain, or a `Points`. By default the library chooses them.

    Examples:
        >>> line = engd.Box(x=(0, 1))
        >>> (x,) = line.coordinates
        >>> u = engd.Field(line)
        >>> string = engd.Problem(engd.Energy(u.diff(x) ** 2 / 2 - u, line), engd.Residual(u, line.boundary))
        >>> round(engd.solve(string)(u, x=0.5), 8)
        0.125
    """

    def __init__(self, e: Any, domain: Domain, *, points: int | Points | None = None) -> None:
        super().__init__(e, as_domain(domain, "Energy"), points)
        if axes := self.expression._shape.axes:
            raise ValueError(f"an Energy must be a scalar, of shape (), not {axes}; contract it with @ or .trace()")
        if self.expression.imag is not ZERO:
            raise ValueError("an Energy must be real, not complex; write abs(z)**2, or take .real")
        self.expression = self.expression.real
        if any(isinstance(node, Integral) for node in walk([self.expression])):
            raise ValueError(
                "an Energy can't hold an integral; state a constraint as Residual(integral(...) - value), "
                "or name the integral by a Parameter with such a constraint"
            )


def _margins(condition: Expression) -> Iterator[Expression]:
    """Yield the expressions that are not negative where a condition holds."""
    function = condition._function if isinstance(condition, Call) else None
    if function is np.logical_and:
        for part in condition._args:
            yield from _margins(part)
    elif function in (np.greater_equal, np.greater):
        yield condition._args[0] - condition._args[1]
    elif function in (np.less_equal, np.less):
        yield condition._args[1] - condition._args[0]
    else:
        raise TypeError(
            f"a Constraint needs an inequality in the unknowns, as in Constraint(u >= 0, domain), not {condition!r:.60}"
        )


class Constraint(Term):
    """An inequality that holds beside an `Energy` or a fit. It needs no weight: Lagrange's multipliers enforce it.

    Args:
        condition: `a >= b` or `a <= b`, or several joined by `&`. Tensors are compared entry by entry.
        domain: Where it holds: a solid, a part of a boundary, or `Points`. With none, the condition must not depend
            on a coordinate.

    Examples:
        >>> line = engd.Box(x=(-1, 1))
        >>> (x,) = line.coordinates
        >>> u = engd.Field(line)
        >>> string = engd.Energy(u.diff(x) ** 2 / 2 + 8 * u, line), engd.Residual(u, line.boundary)
        >>> solution = engd.solve(engd.Problem(*string, engd.Constraint(u >= -1, line)))
        >>> round(solution(u, x=0), 8), round(solution(u, x=0.75), 8)
        (-1.0, -0.75)
    """

    def __init__(self, condition: Any, domain: Domain | None = None) -> None:
        margins = [margin for scalar in as_operand(condition)._scalars for margin in _margins(scalar)]
        super().__init__(np.minimum(tensor(margins) if len(margins) > 1 else margins[0], 0), domain, None)

    @property
    def _margin(self) -> Expression:
        """In a problem, what must not be negative. The term's own expression is the violation, which must vanish."""
        return self.expression._args[0]


class Problem:
    """The sum of some terms, which `solve` minimises.

    Args:
        terms: Each is a `Residual`, an `Energy` or a `Constraint`. They are called term0, term1, and so on.
        named_terms: More of them, under the names that messages then use.

    Examples:
        >>> a, b = engd.Parameter(0.0, name="a"), engd.Parameter(0.0, name="b")
        >>> engd.Problem(engd.Residual(a + b - 3), gap=engd.Residual(a - b - 1))
        Problem(terms: term0, gap; unknowns: a, b)
    """

    def __init__(self, /, *terms: Term, **named_terms: Term) -> None:
        written = self._written = {f"term{index}": term for index, term in enumerate(terms)} | named_terms
        if len(written) < len(terms) + len(named_terms):
            raise ValueError("term0, term1, … are the names of the unnamed terms; choose another")
        if not written:
            raise ValueError("a Problem needs at least one Residual or Energy")
        self._terms: dict[str, Term] = {}
        """They are real and scalar."""
        self._groups: dict[str, list[int]] = {}
        """The places of those, for each term as it was written."""
        for name, term in written.items():
            if not isinstance(term, Term):
                raise TypeError(
                    f"term {name!r} must be a Residual, an Energy or a Constraint, not {term!r:.60}. Wrap an "
                    "expression as Residual(e, domain); options belong to solve"
                )
            lowered = term._lowered(name)
            if shared := lowered.keys() & self._terms.keys():
                raise ValueError(f"two terms have the name {min(shared)!r}")
            self._groups[name] = list(range(len(self._terms), len(self._terms) + len(lowered)))
            self._terms |= lowered
        self._unknowns = unknowns_in(term.expression for term in self._terms.values())
        self._labels, self._compounds = _labels(self._unknowns)
        for name, term in self._terms.items():
            _check_overlap(name, term)

    def _mapped(self, function: Callable[[Expression], Expression]) -> "Problem":
        return Problem(**{name: term._mapped(function) for name, term in self._written.items()})

    def __repr__(self) -> str:
        return f"Problem(terms: {', '.join(self._groups)}; unknowns: {', '.join(self._labels)})"


def _labels(unknowns: list[Unknown]) -> tuple[list[str], dict[str, Compound]]:
    """Return a name for each unknown, and for each tensor or complex one.

    An unnamed one goes by its kind and place in θ.
    """
    labels, stems = [], dict[Compound, str]()
    for index, unknown in enumerate(unknowns):
        label = f"{'field' if isinstance(unknown, Field) else 'parameter'}{index}"
        if (whole := unknown._whole) is not None:
            label = stems.setdefault(whole, whole.name or label) + unknown._suffix
        labels.append(unknown.name or label)
    if repeated := [label for label, count in Counter([*stems.values(), *labels]).items() if count > 1]:
        raise ValueError(f"two unknowns have the name {repeated[0]!r}")
    return labels, {stem: whole for whole, stem in stems.items()}


def _check_overlap(name: str, term: Term) -> None:
    """Refuse a term that lies wholly beside a field's domain, as data in another unit would."""
    if term.domain is None:
        return
    for node in walk([term.expression], lambda node: not isinstance(node, Integral)):
        if isinstance(node, FieldValue) and not isinstance(node._field.domain, Points):
            field = node._field
            for axis, arg, plain_arg in zip(field._names, node._args, field._args, strict=True):
                if arg is plain_arg and axis not in field.domain._unbounded:
                    low, high = field.domain._bounds[axis]
                    start, stop = term.domain._bounds[axis]
                    if max(start - high, low - stop) > _BESIDE * (high - low):
                        raise ValueError(f"term {name!r} lies outside its field's domain, {field.domain}, in {axis}")
