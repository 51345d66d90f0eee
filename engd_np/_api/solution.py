"""The result of a solve."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import isnan, nan
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .._adaptivity import Spread
from .._backend import EPS, HOST, Backend, HostArray, get_backend, mixes_arrays
from .._core import Status
from .._discretisation import Statement, formula_of
from .._estimate import Estimate
from .._io import PathLike, Record, difference, expect, read, write
from .._language import Box, Expression, Field, Parameter, Points, Problem, Shape, Unknown
from .._models import Formula, Number
from .._settings import Verdict
from .evaluation import Fields
from .uncertainty import spread_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Solution:
    """What `solve`, `minimize`, `least_squares` and `load` return.

    `solution(expression, x=xs, y=0.5)` broadcasts the coordinates and gives NumPy values.
    It also takes a `Points`, and the name of an unknown in the place of an expression. A tensor's axes come last.
    """

    def __init__(
        self,
        record: Record,
        unknowns: Sequence[Unknown] = (),
        backend: Backend = HOST,
        errors: Callable[[], HostArray] | None = None,
        saves: bool = True,
        spread: Callable[[], Spread | None] | None = None,
    ) -> None:
        self._find_spread = spread
        self._record, self._errors, self._saves, chosen = record, errors, saves, record.chosen
        models, density = (chosen.models, chosen.density) if chosen else ((), 1.0)
        self._fields = Fields(unknowns, record.signature.labels, models, density, backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without a residual's function, and without a device unless a field's own function is tied to it."""
        fields, errors, spread = self._fields, None, None
        with suppress(Exception):  # the solution must get through, and `std` says what it lacks
            errors, spread = self._entry_errors, self._spread
        backend = fields.backend if any(isinstance(model, Formula) for model in fields.models) else HOST
        return _unpickled, (self._settled, fields.unknowns, backend.name, errors, spread)

    def __call__(self, expression: Any, points: Points | None = None, /, **coordinates: Any) -> Any:
        return self._fields.evaluate(self._record.theta, expression, points, coordinates)

    @property
    def theta(self) -> HostArray:
        """The unknowns, in order of first appearance in the terms."""
        return self._record.theta.copy()

    @property
    def x(self) -> Any:
        """`theta`, nested as `theta0` was."""
        return self._record.nesting.nested(self.theta) if self._record.nesting else self.theta

    @property
    def energy(self) -> float:
        return self._record.energy

    @property
    def weights(self) -> Mapping[str, float]:
        """The weight of each term in `energy`."""
        chosen, signature = self._record.chosen, self._record.signature
        groups = signature.groups or {name: [place] for place, name in enumerate(signature.terms)}
        return {name: chosen.weights[places[0]] for name, places in groups.items()} if chosen else {}

    @property
    def iterations(self) -> int:
        return len(self._record.history) - 1

    @property
    def history(self) -> Mapping[str, np.ndarray]:
        """`iteration`, `energy` and `seconds`: at the start, and after each iteration."""
        energy, seconds = self._record.history.T.copy()
        return {"iteration": np.arange(len(energy)), "energy": energy, "seconds": seconds}

    @property
    def status(self) -> Status:
        """Why the run stopped."""
        return Status(self._record.status)

    @property
    def success(self) -> bool:
        """Whether the estimated error is at most 1e-3 of each unknown's variation.

        Where there is no estimate: whether the equations hold on fresh points, and any fit is stationary.
        """
        return self._record.success

    @property
    def message(self) -> str:
        return self._record.message

    @property
    def route(self) -> str | None:
        """How steps were assembled: "sparse", "dense", "chunked" or "row-space". None for a first-order method."""
        return self._record.route

    @cached_property
    def _entry_errors(self) -> HostArray | None:
        return None if self._errors is None else self._errors()

    @cached_property
    def _settled(self) -> Record:
        return self._record.settled()

    @cached_property
    def _spread(self) -> Spread | None:
        return self._find_spread() if self._find_spread else None

    def error(self, expression: Any = None, points: Points | None = None, /, **coordinates: Any) -> Any:
        """The estimated absolute error of an expression, broadcast as its values are; NaN where there is none.

        With no arguments, the largest estimated relative L2 error of an unknown. It is the distance from the
        problem's exact solution, so it holds no noise of data: see `std`.
        """
        estimate = self._settled.estimate
        if expression is None:
            if points is not None or coordinates:
                raise TypeError("error needs an expression to go with coordinates, as in solution.error(u, x=0.5)")
            return float(estimate.relative) if isinstance(estimate, Estimate) else nan
        values = self._fields.evaluate(self._record.theta, expression, points, coordinates)
        if not isinstance(estimate, Estimate):
            return abs(values) * nan
        richer = replace(self._fields, models=estimate.models, density=Verdict.density * self._fields.density)
        better = richer.evaluate(estimate.theta, expression, points, coordinates, warns=False)
        errors = np.hypot(abs(values - better), EPS * abs(values))
        return errors if np.ndim(errors) else float(errors)

    def std(self, parameter: Any = None, points: Points | None = None, /, **coordinates: Any) -> Any:
        """The linearised standard error of any expression, broadcast as its values are; inf if the data don't fix it.

        After `least_squares`, give an index into `theta`.
        """
        parameter = coordinates.pop("parameter", None) if parameter is None else parameter  # its released keyword
        if isinstance(parameter, Integral) and self._entry_errors is not None:
            return float(self._entry_errors[int(parameter)])
        operand = self._fields.expression(parameter)
        return operand._shape.joined([self._std(own, points, coordinates) for own in operand._scalars], are_errors=True)

    def _std(self, expression: Expression, points: Points | None, coordinates: dict[str, Any]) -> Any:
        label = self._fields.labels[self._fields.index(expression)] if isinstance(expression, Parameter) else ""
        if label in self._record.errors and points is None and not coordinates:
            return float(self._record.errors[label])
        if not (spread := self._spread):
            raise ValueError(
                "std needs a finished fit to data: a Residual on Points and no Energy. "
                "A saved fit keeps those of its parameters; for others, write load(path, problem)"
            )
        fields, directions = replace(self._fields, models=spread.models), np.vstack([spread.directions, spread.slack])
        errors = spread.standard_errors(fields.evaluate(spread.theta, expression, points, coordinates, directions))
        return errors if errors.ndim else float(errors)

    def save(self, path: PathLike) -> None:
        """Write one .npz file, at exactly this path. A failure leaves any earlier file whole.

        After a solve with `comm`, only rank 0 writes, and on the others `load` waits for it.
        """
        write(self._settled, path) if self._saves else expect(self._record, path)

    def plot(self, expression: Any, /, *, ax: "Axes | None" = None, cells: bool = False, **fixed: float) -> "Axes":
        """Plot an expression over one or two coordinates; fix any others for a slice. `cells` outlines its cells."""
        from .plots import plot_expression

        if not isinstance(cells, bool | np.bool_):  # the value of a coordinate of that name
            cells, fixed = False, fixed | {"cells": cells}
        return plot_expression(self._fields, self._record.theta, expression, ax, fixed, cells)

    def plot_history(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the energy against the iterations."""
        from .plots import plot_history

        return plot_history(self.history, ax)

    def __repr__(self) -> str:
        record = self._record
        route = f", {record.route}" if record.route else ""
        head = (
            f"Solution: {record.status} after {self.iterations} iterations and {record.history[-1, 1]:.3g} s "
            f"({len(record.theta):,} parameters{route}), energy {record.energy:.6g}, success={record.success}"
        )
        lines = list(record.report)
        if not isnan(self.error()):
            lines.append(f"estimated relative L2 error {self.error():.1e}")
        return "\n".join([head, *(f"  {line}" for line in lines), record.message])


def _unpickled(
    record: Record, unknowns: Sequence[Unknown], backend: str, errors: HostArray | None, spread: Spread | None
) -> Solution:
    return Solution(
        record, unknowns, get_backend(backend), None if errors is None else errors.copy, spread=lambda: spread
    )


def load(path: PathLike, problem: Problem | None = None) -> Solution:
    """A saved solution. Without its problem, it evaluates fields and parameters by name."""
    record = read(path)
    if problem is None:
        return Solution(record, _stand_ins(record))
    with np.errstate(all="ignore"):
        statement = Statement(problem)
        backend = _backend_for(statement)
        reason = difference(record.signature, statement, backend)
    if reason:
        raise ValueError(
            f"{path} does not match this problem: {reason}. To start from it all the same, "
            "write solve(problem, start=load(path))"
        )
    return Solution(record, problem._unknowns, backend, spread=spread_for(statement, record, backend))


def _backend_for(statement: Statement) -> Backend:
    """Return the host, unless a field's own function refuses NumPy's arrays because it closes over CuPy's."""
    try:
        for field in statement.unknowns:
            if isinstance(field, Field) and field._formula:
                formula_of(field, HOST)
    except (TypeError, ValueError) as error:
        if not mixes_arrays(error):
            raise
        return get_backend("cupy")
    return HOST


def _stand_ins(record: Record) -> list[Unknown]:
    signature, found = record.signature, dict[str | None, Unknown]()
    shapes = {stem: Shape(tuple(axes), is_complex) for stem, (axes, is_complex) in signature.compounds.items()}
    stems = {stem + suffix: stem for stem, shape in shapes.items() for suffix in shape.suffixes}
    models = record.chosen.models if record.chosen else ()
    for label, bounds, model in zip(signature.labels, signature.bounds, models, strict=False):
        if label in found:
            continue
        name = stems.get(label, label)
        axes, is_complex = shapes.get(name, Shape())
        if isinstance(model, Number):
            whole: Any = Parameter(1j if is_complex else 1.0, positive=model.positive, name=name)
        else:
            box = Box(**{axis: (low, high if low < high else low + 1) for axis, (low, high) in bounds.items()})
            whole = Field(box, name=name, shape=axes, dtype=complex if is_complex else float)
        found |= {scalar.name: scalar for scalar in whole._scalars}
    return [found[label] for label in signature.labels]
