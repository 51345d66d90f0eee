"""The result of a solve."""

import numbers
import pickle
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import isnan, nan
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .._backend import EPS, HOST, Backend, HostArray, get_backend
from .._core import Status
from .._evidence.statistics import Spread
from .._io.files import PathLike, expect, write
from .._io.record import Estimate, Record

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from xarray import Dataset

    from .._language import Constant, Expression, Points, Unknown
    from .._results.evaluation import Fields
    from .._results.scene import Scene

_DOUBTFUL_PEAK = 0.05
"""An extreme whose estimated error is over this share of it gets a warning."""


class Differentiator(Protocol):
    """It gives the values of `solution.derivative`."""

    def __call__(
        self, solution: "Solution", operand: Any, constant: "Constant", points: Any, coordinates: dict[str, Any]
    ) -> Any: ...

    def without_problem(self) -> "Differentiator": ...


class Symbols(NamedTuple):
    """What a solution answers to."""

    unknowns: Sequence["Unknown"] = ()
    constants: Sequence["Constant"] = ()
    """Their values are in the record."""
    derivatives: Differentiator | None = None
    are_stand_ins: bool = False
    """Whether they were made for a file that was loaded without its problem."""

    def portable(self) -> "Symbols":
        """Return them without the problem, if that holds a function that can't be pickled."""
        try:
            pickle.dumps(self.derivatives)
        except Exception:
            return self._replace(derivatives=self.derivatives and self.derivatives.without_problem())
        return self


_NO_SYMBOLS = Symbols()
"""Those of `minimize` and `least_squares`."""


class Solution:
    """What `solve`, `minimize`, `least_squares` and `load` return. Print it for a summary."""

    def __init__(
        self,
        record: Record,
        symbols: Symbols = _NO_SYMBOLS,
        backend: Backend = HOST,
        errors: Callable[[], HostArray] | None = None,
        saves: bool = True,
        spread: Callable[[], Spread | None] | None = None,
    ) -> None:
        self._record = record._replace(point=None)
        self._symbols = symbols
        self._unknowns = symbols.unknowns
        values = (value for _, value in record.signature.constants)
        self._constants = dict(zip(symbols.constants, values, strict=True))
        self._backend = backend
        self._find_entry_errors = errors
        self._saves = saves
        self._find_spread = spread

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes without a residual's function, and without a device unless a field's own function is tied to it."""
        errors, spread = None, None
        with suppress(Exception):  # the solution must get through, and `std` says what it lacks
            errors, spread = self._entry_errors, self._spread
        backend = self._backend if self._record.approximation.layout.has_users_functions else HOST
        return _unpickled, (self._settled, self._symbols.portable(), backend.name, errors, spread)

    @cached_property
    def _fields(self) -> "Fields":
        from .._results.evaluation import Fields

        record = self._record
        density = record.discretisation.density if record.discretisation else 1.0
        labels, are_stand_ins = record.signature.labels, self._symbols.are_stand_ins
        return Fields(
            record.approximation, self._unknowns, labels, density, self._backend, self._constants, are_stand_ins
        )

    def __call__(self, expression: Any, points: "Points | None" = None, /, **coordinates: Any) -> Any:
        """Return the values of any expression, as NumPy's. A tensor's axes come last.

        They are NaN outside a field's domain, and so is an integral across a hole. Only a network that you chose
        extrapolates, with a warning, and your own function without.

        Args:
            expression: An expression, or the name of an unknown or of a constant.
            points: A `Points`, in the place of coordinates.
            coordinates: Numbers or arrays, which are broadcast together. With expressions, as in
                `solution(u, x=x)`, the result is an expression too, which may stand in another problem.
        """
        if self._fields.is_symbolic(points, coordinates):
            return self._fields.as_given(expression, coordinates)
        return self._fields.evaluate(expression, points, coordinates)

    def derivative(
        self, expression: Any, constant: "Constant | str", points: "Points | None" = None, /, **coordinates: Any
    ) -> Any:
        """Return the total derivative of an expression in a `Constant`, broadcast as its values are.

        It includes the change of every unknown. The first call for a constant may solve a linear problem, and later
        ones reuse that.

        Examples:
            >>> line, load = engd.Box(x=(0, 1)), engd.Constant(2.0)
            >>> (x,) = line.coordinates
            >>> u = engd.Field(line)
            >>> string = engd.Problem(engd.Residual(u.diff(x, x) + load, line), engd.Residual(u, line.boundary))
            >>> round(engd.solve(string).derivative(u**2, load, x=0.5), 10)
            0.0625
        """
        constant = self._fields.constant(constant)
        if not self._symbols.derivatives:
            raise ValueError("this solution has no fields or parameters; its result is .theta")
        if not self.success:
            warnings.warn("this solution is no success, so its derivative can't be trusted either", stacklevel=2)
        return self._symbols.derivatives(self, self._fields.expression(expression), constant, points, coordinates)

    @property
    def theta(self) -> HostArray:
        """The parameters θ of all unknowns, in order of their first appearance in the terms.

        They are a network's scaled weights, the coefficients of cells, and the logarithm of a positive parameter.
        """
        return self._record.theta.copy()

    @property
    def x(self) -> Any:
        """`theta`, nested as `theta0` was."""
        return self._record.nesting.nested(self.theta) if self._record.nesting else self.theta

    @property
    def energy(self) -> float:
        """The sum of the terms, and of any interface conditions between cells."""
        return self._record.energy

    @property
    def weights(self) -> Mapping[str, float]:
        """The weight of each term in `energy`."""
        discretisation, signature = self._record.discretisation, self._record.signature
        if not discretisation:
            return {}
        groups = signature.groups or {name: [place] for place, name in enumerate(signature.terms)}
        return {name: discretisation.weights[places[0]] for name, places in groups.items()}

    @property
    def iterations(self) -> int:
        """The number of steps, or of windows of time."""
        return len(self._record.history) - 1

    @property
    def history(self) -> Mapping[str, np.ndarray]:
        """`iteration`, `energy` and `seconds`: at the start, and after each iteration.

        The energy jumps where the library changes points, weights or cells.
        """
        energy, seconds = self._record.history.T.copy()
        return {"iteration": np.arange(len(energy)), "energy": energy, "seconds": seconds}

    @property
    def status(self) -> Status:
        """Why the run stopped: "converged", "stalled", "diverged", "max_iterations", "max_time" or "stopped".

        A run that stalls short of `tol` is often a `success` all the same.
        """
        return Status(self._record.status)

    @property
    def success(self) -> bool:
        """Whether the estimated error is at most 1e-3 of each unknown's variation, and any fit is stationary.

        A run whose equations couldn't be checked is no success.
        """
        return self._record.success

    @property
    def message(self) -> str:
        """The verdict in words. For a failure it names the cause, the place and a remedy."""
        return self._record.message

    @property
    def route(self) -> str | None:
        """How steps were assembled: "sparse", "dense", "chunked", "row-space" or "windows".

        It is None for a method of first order.
        """
        return self._record.route

    @cached_property
    def _entry_errors(self) -> HostArray | None:
        return self._find_entry_errors() if self._find_entry_errors else None

    @cached_property
    def _settled(self) -> Record:
        return self._record.settled()

    @cached_property
    def _spread(self) -> Spread | None:
        return self._find_spread() if self._find_spread else None

    def error(self, expression: Any = None, points: "Points | None" = None, /, **coordinates: Any) -> Any:
        """Return the estimated absolute error of an expression, broadcast as its values are; NaN where there is none.

        With no arguments, return the largest estimated relative L2 error of an unknown. It is the distance from the
        problem's exact solution, so it holds no noise of data: see `std`.
        """
        estimate = self._settled.estimate
        if expression is None:
            if points is not None or coordinates:
                raise TypeError("error needs an expression to go with coordinates, as in solution.error(u, x=0.5)")
            return float(estimate.relative) if isinstance(estimate, Estimate) else nan
        values = self._fields.evaluate(expression, points, coordinates)
        if not isinstance(estimate, Estimate):
            return abs(values) * nan
        better = self._fields.richer(estimate).evaluate(expression, points, coordinates, warns=False)
        errors = np.hypot(abs(values - better), EPS * abs(values))
        return errors if np.ndim(errors) else float(errors)

    def std(self, expression: Any, points: "Points | None" = None, /, **coordinates: Any) -> Any:
        """Return the linearised standard error of an expression, broadcast as its values are.

        It is inf if the data don't fix the expression, and NaN if the fit is no success. After `least_squares`,
        give an index into `theta`.
        """
        if isinstance(expression, numbers.Integral) and self._entry_errors is not None:
            return float(self._if_success(self._entry_errors[int(expression)]))
        operand = self._fields.expression(expression)
        errors = [self._std(scalar, points, coordinates) for scalar in operand._scalars]
        return operand._shape.joined(errors, are_errors=True)

    def _if_success(self, errors: HostArray) -> HostArray:
        """Standard errors are those about a minimum. Elsewhere only an infinite one means anything."""
        return np.where(self.success | np.isinf(errors), errors, nan)

    def _std(self, expression: "Expression", points: "Points | None", coordinates: dict[str, Any]) -> Any:
        label = self._fields.label_of_parameter(expression)
        if label in self._record.errors and points is None and not coordinates:
            return float(self._record.errors[label])
        spread = self._spread
        if not spread:
            raise ValueError(
                "std needs a finished fit to data: a Residual on Points and no Energy. "
                "A saved fit keeps those of its parameters; for others, write load(path, problem)"
            )
        fields = replace(self._fields, approximation=spread.at)
        changes = fields.evaluate(expression, points, coordinates, np.vstack([spread.directions, spread.slack]))
        errors = self._if_success(spread.standard_errors(changes))
        return errors if errors.ndim else float(errors)

    def save(self, path: PathLike) -> None:
        """Write one .npz file, at exactly this path. A failure leaves any earlier file whole.

        After a solve with `comm`, only rank 0 writes, and on the others `load` waits for it.
        """
        if self._saves:
            write(self._settled, path)
        else:
            expect(self._record, path)

    def _scene(self, expression: Any, fixed: Mapping[str, Any]) -> "Scene":
        from .._results.scene import Scene

        return Scene(self._fields, [expression], fixed)

    def _warn_if_shapes_are_unknown(self, stacklevel: int) -> None:
        signature = self._record.signature
        has_shape = any(len(bounds) > 1 for bounds in signature.bounds)
        if self._symbols.are_stand_ins and has_shape and not any(signature.solids):
            warnings.warn(
                "this file doesn't hold the shape of the domain, so the box around it is taken; for the true one, "
                "write load(path, problem)",
                stacklevel=stacklevel + 1,
            )

    def maximum(self, expression: Any, /, **fixed: float) -> tuple[float, dict[str, float]]:
        """Return the greatest value of an expression on its fields' domain and boundary, and its place.

        Up to four free coordinates, the search covers the whole domain, with the solution's thinnest layers. In more,
        it climbs from the best of many scattered points. It warns if the solution's estimated error at that place is
        large, as it is where a stress grows without bound at a re-entrant corner.

        Args:
            expression: A real scalar, or the name of one.
            fixed: Values for the coordinates along which not to search, as in `t=1`.

        Returns:
            The value, and a dict of all coordinates at that place, with the fixed ones.

        Examples:
            >>> line = engd.Box(x=(0, 1))
            >>> (x,) = line.coordinates
            >>> u = engd.Field(line)
            >>> string = engd.Problem(engd.Residual(u.diff(x, x) + 6 * x, line), engd.Residual(u, line.boundary))
            >>> value, place = engd.solve(string).maximum(u)
            >>> round(value, 10), round(place["x"], 6)
            (0.3849001795, 0.57735)
        """
        return self._extreme(expression, fixed, 1.0)

    def minimum(self, expression: Any, /, **fixed: float) -> tuple[float, dict[str, float]]:
        """Return the least value of an expression and its place, as `maximum` does the greatest."""
        return self._extreme(expression, fixed, -1.0)

    def _extreme(self, expression: Any, fixed: Mapping[str, float], sign: float) -> tuple[float, dict[str, float]]:
        from .._language import as_expression
        from .._results.extremes import highest

        scene = self._scene(as_expression(self._fields.expression(expression)), fixed)
        scene.widen()
        self._warn_if_shapes_are_unknown(stacklevel=3)
        peak = highest(scene, sign)
        value = sign * peak.height
        place = dict(zip(scene.names, peak.point.tolist(), strict=True)) | scene.fixed
        if scene.names and len(scene.cells):
            error = self.error(expression, **place)
            if error > _DOUBTFUL_PEAK * max(peak.rise, abs(value)):
                warnings.warn(
                    f"the extreme value {value:.6g} has an estimated error of {error:.1g}. A smaller tol may mend "
                    "that, but at a sharp corner or at a jump in the data, the true one may be infinite",
                    stacklevel=3,
                )
        return value, place

    def export(self, path: PathLike, /, **expressions: Any) -> None:
        """Write a mesh of the true domain with values at its points, for ParaView, PyVista or meshio.

        The mesh is one of segments, triangles or tetrahedra. It is fine where the solution has layers, and where the
        boundary is curved. A failure leaves any earlier file whole. It needs the extra `export`.

        Args:
            path: A name that ends in `.vtu`, or in `.xdmf` for a series in time. The numbers of a series go into a
                second file beside it, whose name ends in `.h5`.
            expressions: What to write, under the names that it gets in the file; by default, all fields. A number
                fixes the coordinate of that name, as in `t=1`. For a series, a vector gives the times.

        Examples:
            >>> disk = engd.Ball(1, x=0, y=0)
            >>> x, y = disk.coordinates
            >>> u = engd.Field(disk)
            >>> drum = engd.Problem(engd.Residual(engd.laplacian(u, x, y) + 4, disk), engd.Residual(u, disk.boundary))
            >>> engd.solve(drum).export("drum.vtu", height=u, slope=engd.grad(u, x, y))
        """
        from .._results.export import export

        self._warn_if_shapes_are_unknown(stacklevel=2)
        export(self._fields, path, expressions, self._saves)

    def to_xarray(self, expressions: Any = None, /, **coordinates: Any) -> "Dataset":
        """Return values on a grid, as an `xarray.Dataset`, with NaN outside the domain. It needs the extra `xarray`.

        Args:
            expressions: A dict from names to expressions, or one or more unknowns. By default, all unknowns.
            coordinates: A vector or a number for each. One that is left out gets evenly spaced values over its range.

        Examples:
            >>> line = engd.Box(x=(0, 1))
            >>> (x,) = line.coordinates
            >>> u = engd.Field(line)
            >>> growth = engd.solve(engd.Problem(engd.Residual(u.diff(x) - u, line), engd.Residual(u.at(x=0) - 1)))
            >>> table = growth.to_xarray({"size": u, "square": u**2}, x=[0, 0.5, 1])
            >>> round(float(table["square"].sel(x=0.5)), 8)
            2.71828183
        """
        from .._results.datasets import dataset

        return dataset(self._fields, expressions, coordinates).assign_attrs(message=self.message)

    def plot(
        self, expression: Any, /, *, ax: "Axes | None" = None, cells: bool = False, arrows: bool = False, **fixed: float
    ) -> "Axes":
        """Plot an expression: as a curve over one coordinate, a map over two, or the surface of a solid in three.

        A vector has a curve for each component. Otherwise its length gives the colour, and a map has its streamlines.
        It needs the extra `plot`.

        Args:
            expression: A real scalar or a vector, or the name of one.
            ax: Matplotlib's axes to draw on; by default, those of a new figure. A solid needs `projection="3d"`.
            cells: Whether to outline the cells, on a curve or a map.
            arrows: Whether a map has arrows in the place of streamlines.
            fixed: Values for other coordinates, which give a slice, as in `z=0`.

        Returns:
            The axes.
        """
        from .._results.plots import plot_expression

        return plot_expression(self._scene(expression, fixed), ax, _flag(cells, "cells"), _flag(arrows, "arrows"))

    def animate(
        self, expression: Any, /, *, ax: "Axes | None" = None, arrows: bool = False, **fixed: Any
    ) -> "FuncAnimation":
        """Return a Matplotlib animation with a `plot` for each time, all on one scale.

        Keep it in a variable while it plays. `.save("film.gif")` writes a file, and `.to_jshtml()` suits a notebook.

        Args:
            expression, ax, arrows: As for `plot`.
            fixed: Values for other coordinates. A vector gives the frames, as in `t=np.linspace(0, 1, 20)`, along any
                coordinate. By default they are evenly spaced over all of the time.
        """
        from .._results.plots import animation
        from .._results.scene import Scene

        return animation(Scene.in_time(self._fields, [expression], fixed), ax, _flag(arrows, "arrows"))

    def plot_history(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the energy against the iterations."""
        from .._results.plots import plot_history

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

    def _repr_html_(self) -> str:
        """Return the table that a notebook shows."""
        from .._results.notebook import split_line, table

        record = self._record
        rows = [
            ("status", f"{record.status} after {self.iterations} iterations and {record.history[-1, 1]:.3g} s"),
            ("parameters", f"{len(record.theta):,}"),
            ("energy", f"{record.energy:.6g}"),
            *(split_line(line, record.signature.terms) for line in record.report),
        ]
        if not isnan(self.error()):
            rows.append(("estimated relative L2 error", f"{self.error():.1e}"))
        return table("Solution", record.success, rows, record.message)


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(
            f"{name} must be True or False, not {value!r:.60}; to fix a coordinate of that name, "
            f"write plot(u.at({name}=...))"
        )
    return bool(value)


def _unpickled(
    record: Record, symbols: Symbols, backend: str, errors: HostArray | None, spread: Spread | None
) -> Solution:
    find_errors = None if errors is None else errors.copy
    return Solution(record, symbols, get_backend(backend), find_errors, spread=lambda: spread)
