"""The models that a problem itself states: a number for each `Parameter`, and users' own functions."""

from functools import partial

import numpy as np

from .._autodiff import Tape
from .._backend import Backend
from .._language import Field, Parameter, Unknown
from .._models import Formula, Number, Part, traits_of
from .points import scattered_rule

_POINTS_FOR_TRAITS = 500
"""They are enough to show how a function uses its weights."""


def frame(field: Field) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the centre and the half-widths of a field's bounding box."""
    bounds = [field.domain._bounds[name] for name in field._names]
    return tuple((low + high) / 2 for low, high in bounds), tuple((high - low) / 2 for low, high in bounds)


def number_at(parameter: Parameter, value: float) -> Part:
    return Number(parameter.positive), np.array([np.log(value) if parameter.positive else value])


def stated_part(unknown: Unknown) -> Part:
    """Return the model and the start of a parameter, or of a field that is a user's function."""
    if isinstance(unknown, Parameter):
        return number_at(unknown, unknown.start)
    assert unknown._formula
    _, theta = unknown._formula
    return Formula(len(theta)), theta


def formula_of(field: Field, backend: Backend) -> Formula:
    """Return a user's own function as a model, with the traits that it shows at its start."""
    assert field._formula
    function, theta = field._formula
    if backend.name not in field._traits:
        points = scattered_rule(field.domain, _POINTS_FOR_TRAITS).points
        coordinates = [backend.asarray(points[name]) for name in field._names]
        record = partial(Tape, function, backend=backend, coordinates=coordinates, orders=[field._orders])
        field._traits[backend.name] = traits_of(record, backend.asarray(theta), backend)
    return Formula(len(theta), function, field._traits[backend.name])
