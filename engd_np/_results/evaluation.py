"""Expressions evaluated at one θ, for solutions and callbacks."""

import dataclasses
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.integrals import for_values, forget_rules
from .._assembly.outside import Strays
from .._assembly.points import FRESH_DENSITY
from .._assembly.program import Program
from .._assembly.sampling import changes, evaluate
from .._assembly.solved import Givens
from .._backend import HOST, Backend, HostArray
from .._checks import real_array
from .._geometry import Bounds, Locations, Mesh, Rule
from .._io.record import Estimate
from .._language import (
    Constant,
    Data,
    Expression,
    Field,
    FieldValue,
    Integral,
    Operand,
    Parameter,
    Points,
    Unknown,
    as_expression,
    as_operand,
    check_data,
    constant_among,
    constants_in,
    free_in,
    rebuilt,
    unknowns_in,
    walk,
    whole_of,
    with_constants,
)
from .._language.truncation import expression_within
from .._models import Approximation, MeshModel, Model

_NO_UNKNOWNS = "this solution has no fields or parameters; its result is .theta"


def _reach_of(meshes: dict[Field, Mesh]) -> Bounds:
    """Return the ranges of the unbounded coordinates, beyond which these fields are zero."""
    return {
        name: (float(ends.min()), float(ends.max()))
        for field, mesh in meshes.items()
        for name, ends in zip(field._names, mesh.boxes.transpose(1, 0, 2), strict=True)
        if name in field.domain._unbounded
    }


def _arrays_of(coordinates: Mapping[str, Any]) -> Locations:
    return {name: real_array(values, name) for name, values in coordinates.items()}


def _broadcast(given: Locations) -> Locations:
    try:
        arrays = np.broadcast_arrays(*given.values())
    except ValueError as error:
        shapes = {name: values.shape for name, values in given.items()}
        raise ValueError(f"the coordinates' shapes don't broadcast together: {shapes}") from error
    return dict(zip(given, arrays, strict=True))


@dataclass(eq=False, repr=False)
class Fields:
    """The unknowns of a problem, with their labels and what stands for them."""

    approximation: Approximation
    unknowns: Sequence[Unknown] = ()
    labels: Sequence[str] = ()
    density: float = 1.0
    backend: Backend = HOST
    constants: Mapping[Constant, float] = dataclasses.field(default_factory=dict)
    are_stand_ins: bool = False
    """Whether the unknowns and the constants were made for a file, so that the user's own are strangers."""
    extrapolates: bool = True
    """Whether a network that the user chose has values outside its domain."""

    @property
    def models(self) -> tuple[Model, ...]:
        return self.approximation.models

    def index(self, unknown: Any) -> int:
        for index, (candidate, label) in enumerate(zip(self.unknowns, self.labels, strict=True)):
            if candidate is unknown or (isinstance(unknown, str) and unknown == label):
                return index
        if not self.unknowns:
            raise ValueError(_NO_UNKNOWNS)
        raise ValueError(
            f"{unknown!r} is not an unknown of this solution, which has {', '.join(map(repr, self.labels))}. "
            "A loaded solution knows your own objects only after load(path, problem)"
        )

    def mesh_model(self, field: Field) -> MeshModel | None:
        """Return a field's model, if that is on a mesh."""
        return self.models[self.index(field)].meshed

    def whole_unknowns(self) -> dict[str, Any]:
        """Return the unknowns as they were written, by their names. A tensor or a complex one counts once."""
        pairs = zip(self.unknowns, self.labels, strict=True)
        found = {label.removesuffix(unknown._suffix): whole_of(unknown) for unknown, label in pairs}
        if not found:
            raise ValueError(_NO_UNKNOWNS)
        return found

    def whole_fields(self) -> dict[str, Any]:
        return {name: whole for name, whole in self.whole_unknowns().items() if isinstance(whole._scalars[0], Field)}

    def label(self, operand: Any) -> str:
        """Return a short name for an expression: its own if it has one, and otherwise "value"."""
        named = [*self.whole_unknowns().items(), *zip(self.labels, self.unknowns, strict=True)]
        for name, unknown in named:
            if unknown is operand:
                return name
        is_leaf = isinstance(operand, FieldValue) or (isinstance(operand, Expression) and not operand._args)
        return repr(operand) if is_leaf else "value"

    def label_of_parameter(self, expression: Expression) -> str:
        """Return an empty one for any other expression."""
        return self.labels[self.index(expression)] if isinstance(expression, Parameter) else ""

    def richer(self, estimate: Estimate) -> "Fields":
        """Return those of a better solution, with other nodes in its integrals."""
        constants = dict(zip(self.constants, estimate.constants or self.constants.values(), strict=True))
        density = FRESH_DENSITY * self.density
        return replace(self, approximation=estimate.reference, density=density, constants=constants)

    def _time_in_integrals(self, expression: Expression, indices: dict[Unknown, int]) -> str | None:
        """Each window has its own cells, so such integrals are taken at one time after another."""
        nodes = list(walk([expression]))
        if any(isinstance(node, Data) for node in nodes):
            return None
        free = {name for node in nodes if isinstance(node, Integral) and node._varies for name in node._free}
        for unknown, index in indices.items():
            model = self.models[index].meshed
            if model and model.time_axis is not None and isinstance(unknown, Field) and len(unknown._names) > 1:
                time = unknown._names[model.time_axis]
                return time if time in free & expression._free else None
        return None

    def _meshes_on_all_of_space(self, indices: dict[Unknown, int]) -> dict[Field, Mesh]:
        models = {one: self.models[at].meshed for one, at in indices.items() if isinstance(one, Field)}
        return {field: model.mesh for field, model in models.items() if model and field.domain._unbounded}

    def expression(self, expression: Any) -> Any:
        """It may be the name of an unknown or of a constant."""
        if not isinstance(expression, str):
            return as_operand(expression)
        if expression not in self.labels and any(constant.name == expression for constant in self.constants):
            return constant_among(self.constants, expression, "the expression")
        for unknown, label in zip(self.unknowns, self.labels, strict=True):
            if unknown._whole is not None and label == expression + unknown._suffix:
                return unknown._whole
        return self.unknowns[self.index(expression)]

    def constant(self, key: Any) -> Constant:
        """Return the one that a derivative is asked in. It may be in the expression alone."""
        if not isinstance(key, Constant):
            return constant_among(self.constants, key, "derivative")
        self._check_known(key)
        return key

    def _check_known(self, constant: Constant) -> None:
        if self.are_stand_ins and self.constants and constant not in self.constants:
            raise ValueError(f"a loaded solution knows your own {constant!r} only after load(path, problem)")

    def _with_constants(self, operand: Any) -> Any:
        constants = constants_in(operand._scalars)
        for constant in constants:
            self._check_known(constant)
        return operand._mapped(partial(with_constants, values=self.constants)) if constants else operand

    @staticmethod
    def is_symbolic(points: Points | None, coordinates: dict[str, Any]) -> bool:
        """Return whether any coordinate is an expression, so that the answer is one too."""
        return points is None and any(isinstance(value, Operand) for value in coordinates.values())

    def as_given(self, expression: Any, coordinates: dict[str, Any]) -> Any:
        """Return an expression with this solution in the places of its unknowns, at these other coordinates."""
        operand = self._with_constants(self.expression(expression))
        self.check_names(free_in(operand._scalars), coordinates, coordinates)
        parts = self.approximation.parts
        givens = Givens({one: parts[self.index(one)] for one in unknowns_in(operand._scalars)}, self.backend)

        def with_numbers(old: Expression, new: Expression) -> Expression:
            is_number = isinstance(old, Integral) and old._varies and not old._free
            return as_expression(self.evaluate(old, None, {})) if is_number else new

        known = operand._mapped(lambda scalar: givens(rebuilt(scalar, with_numbers)))
        moved = {name: coordinates[name] for name in sorted(free_in(known._scalars))}
        return known.at(**moved) if moved else known

    def evaluate(
        self,
        expression: Any,
        points: Points | None,
        coordinates: dict[str, Any],
        directions: HostArray | None = None,
        warns: bool = True,
        checks_names: bool = True,
    ) -> Any:
        """Return an expression's values; or with `directions` in θ, its changes along those, on a first axis."""
        operand = self._with_constants(self.expression(expression))
        if points is not None and (coordinates or not isinstance(points, Points)):
            raise TypeError("give either named coordinates, as in solution(u, x=xs), or one Points")
        for scalar in operand._scalars:
            check_data(scalar, points, "the expression")
        forget_rules(operand._scalars)
        places = _broadcast(_arrays_of(coordinates) if points is None else points._locations)
        if checks_names:
            self.check_names(free_in(operand._scalars), places, coordinates)
        return operand._shape.joined([self._scalar(scalar, places, directions, warns) for scalar in operand._scalars])

    def check_names(self, needed: frozenset[str], given: Collection[str], by_name: Collection[str]) -> None:
        if missing := sorted(needed - set(given)):
            raise ValueError(f"the expression depends on {missing[0]!r}, so give it a value: {missing[0]}=...")
        known = needed.union(*(one.domain._names for one in self.unknowns if isinstance(one, Field)))
        if known and (strange := sorted(set(by_name) - known)):
            raise ValueError(f"the problem has no coordinate {strange[0]!r}")

    def _scalar(self, expression: Expression, places: Locations, directions: HostArray | None, warns: bool) -> Any:
        indices = {unknown: self.index(unknown) for unknown in unknowns_in([expression])}
        shape = next(iter(places.values())).shape if places else ()
        stack = () if directions is None else (len(directions),)
        if 0 in shape:
            return np.empty(stack + shape)
        meshes = self._meshes_on_all_of_space(indices)
        if meshes:
            expression = expression_within(expression, _reach_of(meshes), {})
        if time := self._time_in_integrals(expression, indices):
            values = np.empty(stack + shape)
            for moment in np.unique(places[time]):
                is_then = places[time] == moment
                then = {name: at[is_then] for name, at in places.items()}
                values[..., is_then] = self._scalar(expression.at(**{time: moment}), then, directions, warns)
            return values if values.shape else float(values)
        # Only a user's own function can be tied to the device.
        backend = self.backend if any(self.models[index].is_users_function for index in indices.values()) else HOST
        theta = self.approximation.theta
        context = context_of(indices, self.models, backend, FRESH_DENSITY * self.density)
        rule = Rule.uniform({name: values.ravel() for name, values in places.items()})
        strays = Strays(meshes, self.extrapolates)
        with np.errstate(all="ignore"):
            context = for_values(
                expression, rule, theta, context._replace(blanks=strays), FRESH_DENSITY * self.density, warns
            )
            values = evaluate(Program(expression, 0), rule, theta, context)
            if directions is not None:
                blanks = 0 * values  # NaN where there is no value, so that there is no change either
                values = changes(Program(expression, 1), rule, theta, directions, context) + blanks
        if warns and strays.warning:
            warnings.warn(strays.warning, stacklevel=5)
        return values.reshape(stack + shape) if stack + shape else float(values[0])
