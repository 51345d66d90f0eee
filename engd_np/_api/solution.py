"""The result of a solve."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import HOST, Backend, HostArray, get_backend
from .._core import Status
from .._discretisation import Statement
from .._io import PathLike, Record, difference, expect, read, write
from .._language import Box, Field, Parameter, Points, Problem, Unknown
from .._models import Formula, Model, Number
from .evaluation import Fields

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Solution:
    """What `solve`, `minimize`, `least_squares` and `load` return.

    `solution(expression, x=xs, y=0.5)` broadcasts the coordinates and gives NumPy values.
    It also takes a `Points`, and the name of an unknown in the place of an expression.
    """

    def __init__(
        self,
        record: Record,
        unknowns: Sequence[Unknown] = (),
        backend: Backend = HOST,
        errors: Callable[[], HostArray] | None = None,
        saves: bool = True,
    ) -> None:
        self._record, self._errors, self._saves, chosen = record, errors, saves, record.chosen
        models, density = (chosen.models, chosen.density) if chosen else ((), 1.0)
        self._fields = Fields(unknowns, record.signature.labels, models, density, backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without a residual's function, and without a device unless a field's own function is tied to it."""
        fields, errors = self._fields, None
        with suppress(MemoryError):
            errors = self._entry_errors
        backend = fields.backend if any(isinstance(model, Formula) for model in fields.models) else HOST
        return _unpickled, (self._record, fields.unknowns, backend.name, errors)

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
        chosen = self._record.chosen
        return dict(zip(self._record.signature.terms, chosen.weights, strict=True)) if chosen else {}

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
        """Whether the equations hold on fresh points, and any misfit or energy is stationary."""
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

    def std(self, parameter: Parameter | str | int) -> float:
        """The linearised standard error of a parameter; inf if the data don't determine it.

        After `least_squares`, give an index into `theta`.
        """
        if isinstance(parameter, Integral) and self._entry_errors is not None:
            return float(self._entry_errors[int(parameter)])
        index = self._fields.index(parameter)
        label = self._record.signature.labels[index]
        if not isinstance(self._fields.models[index], Number):
            raise TypeError(f"std is for a Parameter, and {label!r} is a field")
        if label not in self._record.errors:
            raise ValueError("std needs a finished fit to data: a Residual on Points, no Energy, and room for P × P")
        return float(self._record.errors[label])

    def save(self, path: PathLike) -> None:
        """Write one .npz file, at exactly this path. A failure leaves any earlier file whole.

        After a solve with `comm`, only rank 0 writes, and on the others `load` waits for it.
        """
        (write if self._saves else expect)(self._record, path)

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
        return "\n".join([head, *(f"  {line}" for line in record.report), record.message])


def _unpickled(record: Record, unknowns: Sequence[Unknown], backend: str, errors: HostArray | None) -> Solution:
    return Solution(record, unknowns, get_backend(backend), None if errors is None else errors.copy)


def load(path: PathLike, problem: Problem | None = None) -> Solution:
    """A saved solution. Without its problem, it evaluates fields and parameters by name."""
    record = read(path)
    if problem is None:
        models = record.chosen.models if record.chosen else ()
        return Solution(record, list(map(_stand_in, record.signature.labels, record.signature.bounds, models)))
    with np.errstate(all="ignore"):
        reason = difference(record.signature, Statement(problem), HOST)
    if reason:
        raise ValueError(
            f"{path} does not match this problem: {reason}. To start from it all the same, "
            "write solve(problem, start=load(path))"
        )
    return Solution(record, problem._unknowns)


def _stand_in(label: str, bounds: Mapping[str, list[float]], model: Model) -> Unknown:
    if isinstance(model, Number):
        return Parameter(1.0, positive=model.positive, name=label)
    return Field(
        Box(**{name: (low, high if low < high else low + 1) for name, (low, high) in bounds.items()}), name=label
    )
