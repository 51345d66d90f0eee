"""Terms, and the problem that is their sum."""

from collections import Counter
from typing import Any

from .._checks import positive_number, whole_number
from .calculus import Integral, check_data
from .domains import Domain, Points, as_domain
from .expressions import Expression, as_expression, walk
from .leaves import has_slope
from .unknowns import Field, FieldValue, Unknown, unknowns_in


class Term:
    weight: float | None = None

    def __init__(self, e: Any, domain: Domain | None, points: int | Points | None) -> None:
        kind = type(self).__name__
        self.expression: Expression = as_expression(e)
        self.domain = None if domain is None else as_domain(domain, kind)
        self.points = points if points is None or isinstance(points, Points) else whole_number(points, "points", 1)
        if points is not None and (domain is None or isinstance(domain, Points)):
            raise ValueError(f"{kind}: points= needs a domain to put them in, other than Points")

    @property
    def _given(self) -> Points | None:
        """The points, where the user fixed them."""
        return next((place for place in (self.domain, self.points) if isinstance(place, Points)), None)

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
            raise ValueError(f"{where} has no unknown: it needs a Field or a Parameter")
        if not has_slope(self.expression):
            raise ValueError(
                f"{where} only jumps with its unknowns, so it has no slope to follow. For an inequality such as "
                "u >= 0, write Residual(np.minimum(u, 0), domain), or build it in, as in np.exp(Field(domain))"
            )


class Residual(Term):
    """The term ½·weight·mean(e²), with the Gauss-Newton metric.

    With no `weight`, a residual on a domain is an equation that must hold, and one on
    `Points` is a misfit. With no domain, `e` is one number. `points` is an approximate
    total, or a `Points`.
    """

    def __init__(
        self, e: Any, domain: Domain | None = None, *, points: int | Points | None = None, weight: float | None = None
    ) -> None:
        super().__init__(e, domain, points)
        self.weight = None if weight is None else positive_number(weight, "weight")


class Energy(Term):
    """The term ∫e. Its metric is the second derivative of `e`, less any negative curvature."""

    def __init__(self, e: Any, domain: Domain, *, points: int | Points | None = None) -> None:
        super().__init__(e, as_domain(domain, "Energy"), points)
        if any(isinstance(node, Integral) for node in walk([self.expression])):
            raise ValueError(
                "an Energy can't hold an integral; state a constraint as Residual(integral(...) - value), "
                "or name the integral by a Parameter with such a constraint"
            )


class Problem:
    """The sum of its terms. Unnamed terms are called term0, term1, … by position."""

    def __init__(self, /, *terms: Term, **named_terms: Term) -> None:
        self._terms = {f"term{index}": term for index, term in enumerate(terms)} | named_terms
        if len(self._terms) < len(terms) + len(named_terms):
            raise ValueError("term0, term1, … are the names of the unnamed terms; choose another")
        if not self._terms:
            raise ValueError("a Problem needs at least one Residual or Energy")
        for name, term in self._terms.items():
            if not isinstance(term, Term):
                raise TypeError(
                    f"term {name!r} must be a Residual or an Energy, not {term!r:.60}. Wrap an expression "
                    "as Residual(e, domain); options belong to solve"
                )
            term._check(f"term {name!r}")
        self._unknowns = unknowns_in(term.expression for term in self._terms.values())
        self._labels = _labels(self._unknowns)
        for name, term in self._terms.items():
            _check_overlap(name, term)

    def __repr__(self) -> str:
        return f"Problem(terms: {', '.join(self._terms)}; unknowns: {', '.join(self._labels)})"


def _labels(unknowns: list[Unknown]) -> list[str]:
    """A name for each unknown; an unnamed one is called after its kind and its place in θ."""
    labels = [
        unknown.name or f"{'field' if isinstance(unknown, Field) else 'parameter'}{index}"
        for index, unknown in enumerate(unknowns)
    ]
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"two unknowns have the name {repeated[0]!r}")
    return labels


def _check_overlap(name: str, term: Term) -> None:
    """Refuse a term that lies wholly beside a field's domain, as data in another unit would."""
    if term.domain is None:
        return
    for node in walk([term.expression], lambda node: not isinstance(node, Integral)):
        if isinstance(node, FieldValue) and not isinstance(node._field.domain, Points):
            field = node._field
            for axis, arg, own in zip(field._names, node._args, field._args, strict=True):
                if arg is own:
                    (low, high), (start, stop) = field.domain._bounds[axis], term.domain._bounds[axis]
                    if max(start - high, low - stop) > 1e-6 * (high - low):
                        raise ValueError(f"term {name!r} lies outside its field's domain, {field.domain}, in {axis}")
