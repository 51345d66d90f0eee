"""Tangents in an argument that the samples share: the terms of the sum that a reverse rule would take."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .adjoints import Adjoint, NotRowwiseError
from .parts import Outer
from .products import UNIT, Subscripts
from .tape import RecordedCall, units


def arranged(array: Any, labels: str, groups: Sequence[str]) -> Any:
    """Return the array with one axis for each group of labels."""
    sizes = {label: size for label, size in zip(labels, array.shape, strict=True) if label != UNIT}
    order = [list(sizes).index(label) for group in groups for label in group if label in sizes]
    shape = tuple(prod(sizes.get(label, 1) for label in group) for group in groups)
    return array.reshape(tuple(sizes.values())).transpose(tuple(order)).reshape(shape)


def outer_products(
    call: RecordedCall, position: int, labels: Subscripts, adjoint: Adjoint, samples: str, backend: Backend
) -> Iterator[Outer]:
    """Yield each sample's adjoint times the product's other factor. The columns are the argument's entries."""
    argument, result = labels.operands[position], labels.result
    if call.is_elementwise:
        weights = call.unsummed_vjp(position, adjoint.weights)
        factor, of_factor = None, ""
    else:
        weights = adjoint.weights
        (other,) = labels.operands.keys() - {position}
        factor, of_factor = backend.asarray(call.args[other]), labels.operands[other]

    # Each axis has one part: it is looped over, it is an output or an input of the argument, or it is summed.
    owned = [label for label, size in zip(result, adjoint.owners.shape, strict=True) if size > 1]
    axes = [label for label in result if label != UNIT and label not in samples]
    looped = "".join(label for label in axes if label in argument and (label in owned or label in of_factor))
    outputs = "".join(label for label in axes if label in argument and label not in looped)
    summed = "".join(label for label in axes if label not in argument)
    inputs = "".join(label for label in argument if label != UNIT and label not in result)
    has_inner_sum = not set(argument) ^ set(of_factor) <= {UNIT, *result}
    if has_inner_sum or 0 < len(set(looped) & set(of_factor)) < len(looped):
        raise NotRowwiseError

    shape = call.parents[position].shape
    entries = arranged(np.arange(prod(shape)).reshape(shape), argument, [looped, outputs, inputs])
    rows = arranged(np.broadcast_to(adjoint.owners, call.shape), result, [looped, summed + outputs, samples])[:, 0]
    lefts = arranged(weights, result, [looped, summed, outputs, samples])
    if factor is None:
        return map(Outer, rows, entries, lefts.sum(axis=1)[:, None] if summed else lefts)
    rights = arranged(factor, of_factor, [looped, summed, inputs, samples])
    return map(Outer, rows, entries, lefts, [*rights] * (len(entries) // len(rights)))


def by_entries(call: RecordedCall, position: int, adjoint: Adjoint, backend: Backend) -> Outer:
    """Take a forward pass through a call alone, for each entry of the argument. That serves any call."""
    shape = call.parents[position].shape
    weights, owners = adjoint
    others = tuple(axis for axis, length in enumerate(owners.shape) if length == 1)
    changes = (call.jvp({position: unit.reshape(shape)}) for unit in units(prod(shape), backend))
    terms = backend.xp.stack([(weights * change).sum(axis=others).ravel() for change in changes])
    return Outer(owners.ravel(), np.arange(len(terms))[:, None], terms[None])


def merged(terms: list[Outer], backend: Backend) -> Outer:
    """Add up the uses of one argument in one set of rows."""
    lefts, rights = [term.left for term in terms], [term.right for term in terms if term.right is not None]
    if not (rights and terms[1:]):
        return terms[0]._replace(left=sum(lefts[1:], lefts[0]))
    return terms[0]._replace(left=_stacked(lefts, backend), right=_stacked(rights, backend))


def _stacked(factors: list[Array], backend: Backend) -> Array:
    """Unlike `concatenate`, this makes the samples contiguous."""
    total, start = backend.xp.empty((sum(map(len, factors)), *factors[0].shape[1:])), 0
    for factor in factors:
        total[start : start + len(factor)] = factor
        start += len(factor)
    return total
