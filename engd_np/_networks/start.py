"""The first networks of a solve."""

from collections.abc import Collection

from .._adaptivity.fitting import fitted_to
from .._assembly.discretisation import Discretisation, Stream
from .._assembly.start import Beginning
from .._assembly.stated_models import frame, stated_part
from .._assembly.statement import Statement
from .._backend import Backend
from .._language import Field, Parameter
from .._models import Approximation
from .network import Network
from .resizing import network

_WIDTHS = {1: 20, 2: 48, 3: 64}
"""By dimension. A first network is cheap, as it can grow."""
_WIDTH_PER_DIMENSION, _MOST_WIDTH = 16, 128
"""In more dimensions ridges need more directions, and steps cost more."""
_COPIES_OF_THETA = 16
"""Even a first-order method holds so many vectors."""


def first_network(field: Field, offset: float, scale: float) -> Network:
    dimension = len(field._names)
    width = _WIDTHS.get(dimension, min(_WIDTH_PER_DIMENSION * dimension, _MOST_WIDTH))
    return network(field._hidden or (width,), field._activation or "tanh", *frame(field), offset, scale)


def on_networks(beginning: Beginning, backend: Backend, kept: Collection[Field] = ()) -> Discretisation:
    """Return the first discretisation with networks, fitted to what is known of their fields.

    The fields that are `kept` carry on with the model of the earlier solution.
    """
    parts = {field: start.part for field, start in beginning.fields.items() if field in kept and start.part}
    new = {
        field: first_network(field, start.offset, start.scale)
        for field, start in beginning.fields.items()
        if field not in parts
    }
    size = sum(model.size for model in new.values())
    backend.require(_COPIES_OF_THETA * size, f"a model with {size:,} parameters", "reduce the widths in hidden=")
    for field, model in new.items():
        parts[field] = model, model.draw(beginning.random(Stream.WEIGHTS, field, 0))
        if function := beginning.fields[field].values:
            parts[field] = fitted_to(field, parts[field], function, beginning.random(Stream.FITTING, field), backend)
    return beginning.discretisation(parts)


def redrawn(statement: Statement, discretisation: Discretisation, attempt: int) -> Discretisation:
    """Return the same models with other starting weights."""
    parts = []
    for index, (unknown, model) in enumerate(zip(statement.unknowns, discretisation.models, strict=True)):
        if isinstance(unknown, Parameter) or unknown._formula:
            parts.append(stated_part(unknown))
        else:
            parts.append((model, model.draw(discretisation.random(Stream.WEIGHTS, index, attempt))))
    return discretisation.of(Approximation.of(parts))
