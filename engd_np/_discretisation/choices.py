"""The models and points with which the library starts."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from .._autodiff import Tape
from .._backend import Backend, HostArray
from .._geometry import Rule
from .._language import Domain, Field, Parameter, Unknown
from .._models import Formula, Model, Number, network, traits_of
from .._settings import Scaling, Sizes
from .statement import Role, Statement

_KEPT_RULES = 32


def frame(field: Field) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The centre and the half-widths of a field's bounding box."""
    bounds = [field.domain._bounds[name] for name in field._names]
    return tuple((low + high) / 2 for low, high in bounds), tuple((high - low) / 2 for low, high in bounds)


def _network(field: Field, offset: float, scale: float) -> Model:
    dimension = len(field._names)
    width = Sizes.widths.get(dimension, min(Sizes.width_per_dimension * dimension, Sizes.most_width))
    return network(field._hidden or (width,), field._activation or "tanh", *frame(field), offset, scale)


FIELD_MODELS: list[Callable[[Field, float, float], Model | None]] = [_network]
"""Each gives a model for a field with this offset and scale, or None if it doesn't suit. The first is taken."""


def model_of(unknown: Unknown, offset: float = 0.0, scale: float = 1.0) -> Model:
    if isinstance(unknown, Parameter):
        return Number(unknown.positive)
    if unknown._formula:
        return Formula(len(unknown._formula[1]))
    return next(model for choose in FIELD_MODELS if (model := choose(unknown, offset, scale)))


def formula_of(field: Field, backend: Backend) -> Formula:
    """A user's own function, with what it shows at its start."""
    assert field._formula
    function, theta = field._formula
    if backend.name not in field._traits:
        points = field.domain._rule(Scaling.most_data, np.random.default_rng(0), "random").points
        coordinates, orders = [backend.asarray(points[name]) for name in field._names], [field._orders]
        record = partial(Tape, function, backend=backend, coordinates=coordinates, orders=orders)
        field._traits[backend.name] = traits_of(record, backend.asarray(theta), backend)
    return Formula(len(theta), function, field._traits[backend.name])


def start_of(unknown: Unknown, model: Model, rng: np.random.Generator) -> HostArray:
    if isinstance(unknown, Parameter):
        return np.array([np.log(unknown.start) if unknown.positive else unknown.start])
    return unknown._formula[1] if unknown._formula else model.draw(rng)


def _default_count(domain: Domain, parameters: int, dimension: int, is_energy: bool) -> int:
    """Some points to a parameter inside a `dimension`-dimensional solid, and its faces' share."""
    wanted = max(Sizes.points_per_parameter[min(dimension, 4)] * parameters, Sizes.least_points[dimension > 1])
    inside = min(wanted, Sizes.most_spare_points + parameters * (parameters < Sizes.most_square))
    inside *= Sizes.energy_factors[dimension > 1] if is_energy else 1
    if domain._dimension >= dimension:
        return round(max(inside, Sizes.points_per_patch * len(domain._patches)))
    faces = len(domain._faces)
    on_faces = Sizes.face_factor * min(faces, 2 * dimension) * inside ** (domain._dimension / dimension)
    return round(max(min(on_faces, inside / 2), Sizes.points_per_face * faces))


def default_counts(statement: Statement, models: Sequence[Model]) -> tuple[int, ...]:
    counts = []
    for term, fields, role in zip(statement.terms, statement.fields, statement.roles, strict=True):
        if term.domain is None or term._given is not None:
            counts.append(len(term._given or [0]))
        elif isinstance(term.points, int):
            counts.append(term.points)
        else:
            parameters = max((models[statement.index[field]].size for field in fields), default=1)
            dimension = max(1, term.domain._dimension, *(len(field._names) for field in fields))
            counts.append(_default_count(term.domain, parameters, dimension, role is Role.ENERGY))
    return tuple(counts)


@lru_cache(_KEPT_RULES)
def plain_rule(domain: Domain, density: float = 1.0) -> Rule:
    """For integrals of smooth functions."""
    count = Sizes.nodes[min(domain._dimension, 3)] * max(1, len(domain._patches) / Sizes.patches_per_rule)
    return domain._rule(round(density * count), np.random.default_rng(0))
